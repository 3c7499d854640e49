# `shuffle` and `output` are bytes per byte of input. `source` is the origin of these ratios.
# Compute rates are per task, and all are assumptions.
- name: dfsio-write
  reads_input: no
  shuffle: 0
  output: 1
  map_rate: 400MB/s
  source: Hadoop's source of TestDFSIO
- name: dfsio-read
  shuffle: 0
  output: 0
  map_rate: 400MB/s
  source: Hadoop's source of TestDFSIO
- name: teragen
  reads_input: no
  shuffle: 0
  output: 1
  map_rate: 100MB/s
  source: by definition, as it only writes
- name: terasort
  shuffle: 1
  output: 1
  replication: 1
  map_rate: 50MB/s
  reduce_rate: 50MB/s
  source: &hibench Huang et al., The HiBench Benchmark Suite, ICDEW 2010, Table III
- name: sort
  shuffle: 1
  output: 1
  map_rate: 50MB/s
  reduce_rate: 50MB/s
  source: *hibench
- name: wordcount
  shuffle: 0.0665
  output: 0.027
  map_rate: 10MB/s
  reduce_rate: 25MB/s
  source: *hibench
- name: pagerank  # one update step
  shuffle: 4.38
  output: 1
  map_rate: 10MB/s
  reduce_rate: 50MB/s
  source: *hibench
- name: self-join
  size: 30GB  # as in the Hadoop-Virt paper
  shuffle: 1
  output: 0.1
  map_rate: 25MB/s
  reduce_rate: 25MB/s
  source: an assumption (every record is shuffled, and few are joined)
- name: cloudburst
  shuffle: 2
  output: 0.05
  map_rate: 10MB/s
  reduce_rate: 10MB/s
  source: an assumption (a read is shuffled once for each seed, and few align)

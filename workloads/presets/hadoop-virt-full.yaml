title: Host-aware Hadoop against the baseline, in every combination
topology: hadoop-virt
repeats: 5
workload: hadoop-virt
settings:
  compare: [placement, reading, scheduling, hadoop-virt]
matrix:
  job: [dfsio-write, teragen, terasort, sort, wordcount, pagerank, self-join, cloudburst]
  mode: [default, distributed]
  locality_delay: [0, 40]

title: The bus bandwidth of collective operations, by message size and rank placement
workload: collective
backend: simulation  # the emulation skips the small sizes
matrix:
  operation: [ring-all-reduce, tree-all-reduce, all-gather, all-to-all]
  placement: [packed, round-robin, random]
  size: [10kB, 100kB, 1MB, 10MB, 100MB, 1GB]

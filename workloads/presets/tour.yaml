title: A short tour of locality and contention
parts:
  - workload: locality
    settings: {size: 16MB}
    matrix:
      pairs: [1, 4]
  - workload: locality-load
    settings: {loads: [0.1, 0.25], step_length: 24}
    matrix:
      oversubscription: [null, 2]
  - workload: contention
    settings: {step_length: 30}
    matrix:
      bottleneck: [loopback, host, rack, core]

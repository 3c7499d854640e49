title: The gap between host-local, rack-local and off-rack traffic
parts:
  - workload: locality
    settings: {size: 16MB}
    matrix:
      pairs: [1, 2, 4, 8]
      loopback: [null, 2]  # null is the topology's own
  - workload: locality-load
    matrix:
      oversubscription: [null, 2, 4]
      pairs: [1, 4]

title: Topology detection, and the cost of a stale topology
topology: hadoop-virt
parts:
  - workload: detection
    matrix:
      nodes: [8, 16, 32, 64]
  - workload: stale-topology
    settings:
      topology: leaf-spine,spines=1,leaves=2,hosts=3,vms=4

title: Points of hadoop-map, emulated and simulated
topology: hadoop-virt
parts:
  - name: sort
    workload: hadoop-virt
    settings: {mode: distributed, job: sort}
    matrix:
      compute_speed: [1, 25]
      host_local_delay: [no, yes]
      backend: [emulation, simulation]
  - name: slow-links
    workload: hadoop-virt
    settings:
      {mode: distributed, job: sort, host_local_delay: yes, topology.rate: 1Gbit, loopback: 3}
    matrix:
      backend: [emulation, simulation]
  - name: write
    workload: hadoop-virt
    settings: {job: dfsio-write, compute_speed: 25, topology.rate: 10Gbit}
    matrix:
      backend: [emulation, simulation]

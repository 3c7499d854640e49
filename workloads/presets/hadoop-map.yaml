title: Hadoop-Virt's gain over compute rate, link rate and loopback rate
topology: hadoop-virt
backend: simulation
parts:
  - name: default-mode
    workload: hadoop-virt
    matrix:
      job: [dfsio-write, terasort, sort, cloudburst, self-join]
      <<: &rates
        compute_speed: [0.2, 1, 5, 25]
        topology.rate: [1Gbit, 10Gbit, 54.5Gbit]
        loopback: [1, 3]
  - name: distributed-mode
    workload: hadoop-virt
    settings: {mode: distributed}
    matrix: &distributed
      job: [wordcount, pagerank, sort, cloudburst, self-join]
      <<: *rates
  - name: host-local-delay
    workload: hadoop-virt
    settings: {mode: distributed, host_local_delay: yes}
    matrix: *distributed

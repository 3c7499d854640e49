title: Host-aware Hadoop against the baseline
topology: hadoop-virt
parts:
  - name: default-mode
    workload: hadoop-virt
    matrix:
      job: [dfsio-write, terasort, sort, cloudburst, self-join]
  - name: distributed-mode
    workload: hadoop-virt
    settings: {mode: distributed}
    matrix:
      job: [wordcount, pagerank, sort, cloudburst, self-join]
  - name: delay-scheduling
    workload: hadoop-virt
    settings: {mode: distributed, host_local_delay: yes}
  - name: ablation
    workload: hadoop-virt
    settings: {mode: distributed, compare: [placement, reading, scheduling, hadoop-virt]}
  - name: compute-rate
    workload: hadoop-virt
    settings: {mode: distributed, job: terasort}
    matrix:
      compute_speed: [1, 10, 100]
  - name: loopback-rate
    workload: hadoop-virt
    settings: {mode: distributed, job: terasort}
    matrix:
      loopback: [0.5, 3]

title: The parts of Hadoop-Virt's gain, and what one configuration key gives
topology: hadoop-virt
backend: simulation
repeats: 5
parts:
  - name: default-mode
    workload: hadoop-virt
    matrix:
      job: [dfsio-write, terasort, sort, cloudburst, self-join]
      compute_rates: [assumed, measured]
      host_local_delay: [no, yes]
  - name: distributed-mode
    workload: hadoop-virt
    settings: {mode: distributed}
    matrix:
      job: &jobs [wordcount, pagerank, sort, cloudburst, self-join]
      compute_rates: [assumed, measured]
      host_local_delay: [no, yes]
  - name: scheduler
    workload: hadoop-virt
    settings: {mode: distributed}
    matrix:
      job: *jobs
      scheduler: [heartbeat-3.5, asynchronous]
  - name: locality-delay
    workload: hadoop-virt
    settings: {mode: distributed}
    matrix:
      job: *jobs
      locality_delay: [40, 0]

title: Contention thresholds
workload: contention
matrix:
  arrivals: [paced, poisson]
  bottleneck: [loopback, host, rack, core]

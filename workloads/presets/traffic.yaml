title: A traffic pattern
workload: traffic

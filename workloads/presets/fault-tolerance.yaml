title: Fault tolerance with and without host-aware block placement
topology: hadoop-virt
workload: fault-tolerance

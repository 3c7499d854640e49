"""What runs on the network. A workload sees the testbed only through `workloads.lab.Lab`."""

# 8 racks of 2 hosts, with 2 VMs on each host.
kind: fat-tree
k: 4
vms: 2
rate: 54.5Gbit

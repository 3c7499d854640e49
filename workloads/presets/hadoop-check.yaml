title: Our model of Hadoop against the real one
topology: leaf-spine,spines=1,leaves=2,hosts=2,vms=2
repeats: 1
parts:
  - name: two-racks
    workload: hadoop-check
    matrix:
      node_groups: [yes, no]
  # On one rack, YARN with hosts as its racks goes by the Hadoop-Virt order.
  - name: scheduler
    workload: hadoop-check
    settings:
      topology: leaf-spine,spines=1,leaves=1,hosts=5,vms=2
      mode: distributed
      steps: [sort]
      replication: 2
      maps: 20
    matrix:
      yarn_racks: [racks, hosts]

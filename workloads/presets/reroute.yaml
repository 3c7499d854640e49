title: Moving large flows off a shared uplink with an OpenFlow app
# Static routes send both flows up the same one of leaf1's two uplinks.
topology: leaf-spine,spines=2,leaves=3,hosts=2,vms=0
switch: ovs
byte_scale: 150
workload: traffic
settings:
  pattern: pairs
  pairs: [[n1, n3], [n2, n5]]
  size: 4GB
matrix:
  app: [null, reroute]

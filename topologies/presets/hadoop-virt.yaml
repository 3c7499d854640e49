# The cluster of Gugnani, Lu and Panda (CloudCom 2016). They give no rack count: one is assumed.
rate: 54.5Gbit
master: master
switches: [leaf1]
hosts:
  - {name: h1, switch: leaf1, vms: 8}
  - {name: h2, switch: leaf1, vms: 8}
  - {name: h3, switch: leaf1, vms: 8}
  - {name: h4, switch: leaf1, vms: 8}
  - {name: h5, switch: leaf1, vms: 8}
  - {name: h6, switch: leaf1, vms: 8}
  - {name: h7, switch: leaf1, vms: 8}
  - {name: h8, switch: leaf1, vms: 8}
  - {name: h9, switch: leaf1, vms: [master]}

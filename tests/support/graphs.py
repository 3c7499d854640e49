"""An explicit graph with every kind of node, a multi-homed host and an explicit port."""

EXAMPLE_GRAPH = """
rate: 10Gbit
switches: [leaf1, leaf2, spine]
hosts:
  - {name: a, switch: leaf1, vms: [a1, a2], loopback: 30Gbit}
  - {name: b, switch: [leaf2, leaf1], vms: 1, rate: 5Gbit}
metal:
  - {name: m, switch: leaf1}
links:
  - [leaf1, spine]
  - {ends: ["leaf2:7", spine], rate: 40Gbit}
"""

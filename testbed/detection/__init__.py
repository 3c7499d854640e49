"""Detect each worker's rack and host by querying the nodes.

A method (`script`, `mapreduce`) gathers each worker's answer to a probe command, one node surveys
the fabric, and a plug-in (`infiniband`) joins the two. None of them reads the emulator's model.
The entry points are `inside.detect` for a testbed and `cluster.detect` for a real cluster.
"""

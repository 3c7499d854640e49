"""Real HDFS and YARN in the workers of a live testbed.

Except for `actions`, this code runs in the master node. There it sees the testbed's private
directory and processes, and reaches the daemons over the emulated network.
"""

"""The commands that start, inspect, change and stop a running testbed."""

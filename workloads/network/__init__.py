"""Workloads that measure the network itself."""

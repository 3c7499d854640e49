"""The `contention` workload: the load at which each bottleneck saturates."""

"""The `hadoop-virt` workload: host-aware policies against the baseline."""

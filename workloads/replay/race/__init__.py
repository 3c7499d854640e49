"""The `replay` workload: both platforms, ramped to contention."""

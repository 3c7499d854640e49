"""The `replay-stream` workload: both platforms at a fixed job rate."""

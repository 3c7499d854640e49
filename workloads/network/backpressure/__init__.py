"""The `backpressure` workload: what flows beside an incast lose as it grows."""

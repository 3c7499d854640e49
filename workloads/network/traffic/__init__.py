"""The `traffic` workload: synthetic patterns and flow tables."""

"""Real Apache Hadoop for workloads: its settings, its distribution, and its control in a lab."""

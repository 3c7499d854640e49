"""The `fault-tolerance` workload: host failures until HDFS loses data."""

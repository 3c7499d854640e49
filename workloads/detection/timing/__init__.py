"""The `detection` workload: detection time by method and cluster size."""

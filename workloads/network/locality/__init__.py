"""The `locality` workload: host-local against rack-local and off-rack transfers."""

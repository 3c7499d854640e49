"""The `command` workload: any program, run in the nodes."""

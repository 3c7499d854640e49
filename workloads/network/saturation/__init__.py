"""The `saturation` workload: the highest load per node that a set of flows can sustain."""

"""The `replay-model` workload: the paper's model, without transfers."""

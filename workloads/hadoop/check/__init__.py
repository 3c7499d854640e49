"""The `hadoop-check` workload: the byte counts of the Hadoop model against real Hadoop's.

`real` and `modelled` run the same `scenario`, `metrics` collects the same metrics from both, and
`report` compares them.
"""

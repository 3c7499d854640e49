"""The `stale-topology` workload: the cost of an outdated view after migrations."""

"""The `locality-load` workload: the locality gap beside other traffic on the fabric."""

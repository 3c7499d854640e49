"""Run groups on many machines, with Dask distributed."""

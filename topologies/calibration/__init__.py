"""Benchmark logs as topology keys, and the provenance of a topology's values."""

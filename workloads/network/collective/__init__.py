"""Collective operations: all-reduce, all-gather and all-to-all."""

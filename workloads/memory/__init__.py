"""The simulator: a lab whose transfers are computed. It needs no privileges."""

lazy from workloads.memory.lab import MemoryLab

__all__ = ["MemoryLab"]

"""Traffic around a ring of workers."""

from workloads.memory.estimates import Pair


def list_ring_pairs(ring: list[str]) -> list[Pair]:
    """Pair each worker of `ring` with the next, and the last with the first."""
    return list(zip(ring, ring[1:] + ring[:1], strict=True))

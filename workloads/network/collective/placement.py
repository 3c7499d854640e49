"""The workers that are the ranks of a collective, in rank order."""

import random
from collections.abc import Callable
from itertools import chain, zip_longest
from typing import Literal

from topologies.model import Topology

Placement = Literal["packed", "round-robin", "random", "listed"]


def order_workers(
    topology: Topology, workers: list[str], placement: Placement, seed: int
) -> list[str]:
    """Return `workers` of `topology` in the order of `placement`. `seed` selects a random one."""
    if placement == "listed":
        return workers
    if placement == "random":
        return random.Random(seed).sample(workers, len(workers))
    workers = list(chain.from_iterable(_group_workers(workers, topology.host_of)))
    racks = _group_workers(workers, topology.rack_of)
    groups = racks if placement == "packed" else zip_longest(*racks)
    return [worker for group in groups for worker in group if worker]


def _group_workers(workers: list[str], get_key: Callable[[str], str]) -> list[list[str]]:
    groups: dict[str, list[str]] = {}
    for worker in workers:
        groups.setdefault(get_key(worker), []).append(worker)
    return list(groups.values())

"""The rack and host of each worker, from a topology or from detection."""

from collections import defaultdict

from msgspec import Struct

from topologies.model import Topology


class WorkerLocation(Struct, frozen=True):
    """A worker's address, rack and host. A bare-metal node is its own host."""

    name: str
    ip: str
    rack: str
    host: str


def get_worker_locations(topology: Topology) -> list[WorkerLocation]:
    """Return the location of each worker of `topology`."""
    return [
        WorkerLocation(
            name, topology.node(name).ip or "", topology.rack_of(name), topology.host_of(name)
        )
        for name in topology.workers
    ]


def find_misplaced_workers(
    detected: list[WorkerLocation], expected: list[WorkerLocation]
) -> list[str]:
    """Return the workers of `expected` that `detected` omits or groups with different workers.

    Only the grouping into racks and hosts is compared, not their names.
    """
    detected_groups = _group_workers(detected)
    expected_groups = _group_workers(
        [worker for worker in expected if worker.name in detected_groups]
    )
    return [
        worker.name
        for worker in expected
        if worker.name not in detected_groups
        or detected_groups[worker.name] != expected_groups[worker.name]
    ]


def _group_workers(locations: list[WorkerLocation]) -> dict[str, tuple[set[str], set[str]]]:
    """Return for each worker the names of the workers in its rack and of those on its host."""
    racks: dict[str, set[str]] = defaultdict(set)
    hosts: dict[str, set[str]] = defaultdict(set)
    for worker in locations:
        racks[worker.rack].add(worker.name)
        hosts[worker.host].add(worker.name)
    return {worker.name: (racks[worker.rack], hosts[worker.host]) for worker in locations}

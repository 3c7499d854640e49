"""The worker locations that Hadoop uses. They may be stale; transfers follow the true topology."""

from collections.abc import Awaitable, Callable, Iterable, Mapping

from topologies.locations import WorkerLocation, get_worker_locations
from topologies.model import Topology
from workloads.lab import Lab

type LocationMap = Mapping[str, WorkerLocation]
"""Locations by worker name. A bare-metal node is its own host."""
type LocationView = Callable[[Lab], Awaitable[LocationMap]]
"""Returns the location of every worker. It is called once per job and per loaded input."""


def get_locations(topology: Topology) -> LocationMap:
    """Return the true location of each worker of `topology`."""
    return {location.name: location for location in get_worker_locations(topology)}


async def get_true_view(lab: Lab) -> LocationMap:
    """Return the true worker locations of `lab`. This is the default `LocationView`."""
    return get_locations(lab.topology)


class DataNodes:
    """The nodes that can store a replica, indexed by rack and by host."""

    def __init__(self, names: Iterable[str], where: LocationMap) -> None:
        self.all = list(names)
        self.where = where
        self.in_rack: dict[str, list[str]] = {}
        self.on_host: dict[str, list[str]] = {}
        for name in self.all:
            self.in_rack.setdefault(where[name].rack, []).append(name)
            self.on_host.setdefault(where[name].host, []).append(name)

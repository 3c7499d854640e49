"""The paths of a topology in the form that the simulator takes."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from topologies.model import Topology
from topologies.routing import routes
from workloads.memory.state import Indices

MAX_CACHED_PATHS = 2**16


class FlowPath(NamedTuple):
    ports: Indices
    """Indices into `Topology.ports`."""
    latency_s: float
    """The topology's `latency`, plus the delay of each link."""


class PathTable:
    def __init__(self, topology: Topology) -> None:
        self.rates_bps = np.array([port.rate_bps for port in topology.ports])
        self.capacities = self.rates_bps / 8 * topology.efficiency
        """In payload bytes per second."""
        self.find_path = lru_cache(MAX_CACHED_PATHS)(self._find_path)
        self._routes, self._latency_s = routes(topology), topology.latency_s
        self.find_table_fault = self._routes.find_table_fault
        self._indices: dict[str, dict[int, int]] = {name: {} for name in topology.ports_of}
        for index, port in enumerate(topology.ports):
            self._indices[port.node][port.number] = index

    def _find_path(self, src: str, dst: str, flow_hash: int) -> FlowPath | None:
        ports = self._routes.path(src, dst, flow_hash)
        if not ports or self.find_table_fault(src, dst, flow_hash):
            return None
        indices, latency_s = [], self._latency_s
        for port in ports:
            indices.append(self._indices[port.node][port.number])
            latency_s += port.delay_s
        return FlowPath(np.array(indices, np.int32), latency_s)


@lru_cache(maxsize=8)
def get_path_table(topology: Topology) -> PathTable:
    """Return the table for `topology`, which the trials on it share."""
    return PathTable(topology)

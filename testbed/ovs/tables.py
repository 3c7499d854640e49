"""The routing tables as OpenFlow rules. The controller only encodes and sends them."""

import zlib
from typing import NamedTuple

from topologies.model import Topology
from topologies.routing import routes

BASE_PRIORITY = 100
"""Plus the prefix length, so that the longest prefix wins. Users' apps override from 1000 up."""


class FlowRule(NamedTuple):
    """Send IPv4 packets for a prefix out of a port, or out of one of a select group's."""

    prefix: str
    ports: tuple[int, ...]

    @property
    def priority(self) -> int:
        """The OpenFlow priority."""
        return BASE_PRIORITY + int(self.prefix.partition("/")[2])

    @property
    def group(self) -> int | None:
        """The select group's ID. It depends only on the ports, so it survives a controller restart."""
        return zlib.crc32(repr(self.ports).encode()) >> 1 if len(self.ports) > 1 else None


def build_rules(topology: Topology) -> dict[str, set[FlowRule]]:
    """Return the rules of each switch in `topology`. Other packets are dropped, not flooded."""
    routing = routes(topology)

    def list_buckets(switch: str, ports: tuple[int, ...]) -> tuple[int, ...]:
        # Open vSwitch selects a bucket by the hash's low digits, which earlier hops have used.
        return tuple(port for port in ports for _ in range(routing.get_repeat_count(switch, ports)))

    return {
        switch: {
            FlowRule(prefix, list_buckets(switch, ports))
            for prefix, ports in routing.tables[switch].items()
        }
        for switch in topology.list_names("switch")
    }


def assign_datapath_ids(topology: Topology) -> dict[str, int]:
    """Return the datapath ID of each switch in `topology`."""
    return topology.datapath_ids

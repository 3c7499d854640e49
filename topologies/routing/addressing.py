"""The prefixes by which a topology is routed, and the adapter to which each one leads."""

from typing import NamedTuple

from topologies.model import Topology
from topologies.routing.tables import get_subnet


class Destination(NamedTuple):
    """Where a prefix leads while all links are up."""

    endpoint: str
    adapter: int | None
    """None is the nearest adapter: the main address of a bare-metal node that has several.

    A subnet manager's tables have no such destination, so with them it is the first adapter.
    """


def assign_prefixes(topology: Topology) -> dict[str, str]:
    """Return the /24 of each endpoint and VM, or a /32 for a node to which that does not lead."""
    prefixes = {
        node.name: f"{node.ip}/32" if node.prefix_length else get_subnet(node.ip)
        for node in map(topology.node, topology.endpoints)
    }
    for node in topology.nodes:
        if node.host:
            subnet = get_subnet(node.ip)
            is_covered = subnet == prefixes[node.host] and not node.adapter
            prefixes[node.name] = subnet if is_covered else f"{node.ip}/32"
    return prefixes


def map_destinations(topology: Topology, prefixes: dict[str, str]) -> dict[str, Destination]:
    """Return the destination of the nodes' `prefixes` and of each adapter address, /24s first."""
    has_nearest = topology.routing == "ecmp" or not topology.tables
    destinations = {
        prefix: Destination(
            topology.host_of(name),
            None
            if has_nearest and name in topology.adapter_ips
            else topology.by_name[name].adapter,
        )
        for name, prefix in prefixes.items()
    }
    for name, ips in topology.adapter_ips.items():
        destinations |= {f"{ip}/32": Destination(name, index) for index, ip in enumerate(ips)}
    return destinations

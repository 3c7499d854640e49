"""The client node, attached to one switch of any topology. Its lines are the bottleneck."""

import random
from itertools import count, islice
from typing import Literal, NamedTuple

from msgspec.structs import replace

from topologies.errors import InputError
from topologies.model import Link, Node, Port, Topology
from topologies.routing import get_subnet, routes

ClientAttachment = Literal["rack", "core"]


class ReplayClient(NamedTuple):
    """The client's lines, and the workers that can send to it."""

    topology: Topology
    """Includes the client's adapters."""
    lines: list[Port]
    """The switch's ports towards the client. Each ends in an adapter with a separate address,
    because destination-based routing would send all traffic for one address over one line."""
    storage_workers: list[str]
    """The workers that store the shards."""

    @property
    def line_bps(self) -> float:
        """The rate of one line."""
        return self.lines[0].rate_bps

    @property
    def capacity_bps(self) -> float:
        """The total rate of all lines."""
        return len(self.lines) * self.line_bps

    def shuffle_storage_workers(self, seed: int) -> list[str]:
        """Return the storage workers in a random order determined by `seed`."""
        return random.Random(seed).sample(self.storage_workers, len(self.storage_workers))


def attach_client(
    topology: Topology, attachment: ClientAttachment, line_count: int, line_bps: float | None
) -> ReplayClient:
    """Add a client with `line_count` lines to `topology`, on the switch that `attachment` selects.

    `line_bps` defaults to the rate of the slowest link, so that any transfer can saturate a line.
    """
    switch = _select_switch(topology, attachment)
    names = [f"replay-client{number}" for number in range(1, line_count + 1)]
    if conflicts := {name.lower() for name in topology.by_name}.intersection(names):
        raise InputError(
            f"the node name {min(conflicts)} is reserved for the Replay client: rename that node"
        )
    addresses = _allocate_addresses(topology, line_count)
    nodes = [
        Node(name, "metal", ip, external=True) for name, ip in zip(names, addresses, strict=True)
    ]

    switch_ports = topology.ports_of[switch]
    rate_bps = float(line_bps or min(link.rate_bps for link in topology.links))
    delay_s = next(iter(switch_ports.values())).delay_s
    port_numbers = [max(switch_ports) + offset for offset in range(1, line_count + 1)]
    links = [
        Link(name, 1, switch, port_number, rate_bps, delay_s=delay_s)
        for name, port_number in zip(names, port_numbers, strict=True)
    ]
    extended = replace(topology, nodes=(*topology.nodes, *nodes), links=(*topology.links, *links))

    routing = routes(extended)
    reachable = [name for name in topology.workers if routing.path(name, names[0], 0)]
    storage_workers = [name for name in reachable if name != topology.master] or reachable
    lines = [extended.ports_of[switch][port_number] for port_number in port_numbers]
    return ReplayClient(extended, lines, storage_workers)


def _select_switch(topology: Topology, attachment: ClientAttachment) -> str:
    """Return the switch of the largest rack, or a switch of the top level."""
    if attachment == "core":
        return max(topology.list_names("switch"), key=lambda switch: topology.levels[switch])
    leaves = [rack for rack in topology.racks if topology.levels[rack] == 1]
    return max(leaves or topology.racks, key=lambda rack: len(topology.racks[rack]))


def _allocate_addresses(topology: Topology, address_count: int) -> list[str]:
    """Return `address_count` addresses, each in a subnet that `topology` does not use."""
    used_subnets = {get_subnet(node.ip) for node in topology.nodes if node.ip}
    used_subnets |= {get_subnet(ip) for ips in topology.adapter_ips.values() for ip in ips}
    candidates = (f"10.{index // 256}.{index % 256}.1" for index in count())
    unused = (ip for ip in candidates if get_subnet(ip) not in used_subnets)
    return list(islice(unused, address_count))

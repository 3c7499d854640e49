"""The addresses, ports and queue of the TCP connection that carries a transfer."""

from functools import lru_cache
from typing import NamedTuple

from testbed.control.messages import Setup
from testbed.kernel.flow_queues import QUEUE_COUNT
from topologies.model import Port, Topology
from topologies.routing import routes
from topologies.routing.paths import FlowPorts
from workloads.lab import TrialError

MAX_CACHED_ROUTES = 2**16


class PortIndices(NamedTuple):
    """One direction of a connection, as indices into `Topology.ports`."""

    required: list[int]
    possible: list[int]
    """More than `required` if ECMP's hash or a user's app selects the path."""


class ConnectionRoute(NamedTuple):
    src: str
    dst: str
    src_ip: str
    dst_ip: str
    data_ports: PortIndices
    ack_ports: PortIndices


class RouteTable:
    """The routes of connections on the topology and the data plane of `setup`."""

    def __init__(self, setup: Setup) -> None:
        topology = setup.topology
        self._routes = routes(topology)
        self._indices = {(port.node, port.number): i for i, port in enumerate(topology.ports)}
        self._app_ports = set(_list_app_ports(topology) if setup.app or setup.controller else ())
        self.find_route = lru_cache(MAX_CACHED_ROUTES)(self._find_route)
        self.find_table_fault = self._routes.find_table_fault

    def _find_route(self, src: str, dst: str, flow_hash: int) -> ConnectionRoute | None:
        data_ports = self._routes.get_flow_ports(src, dst, flow_hash)
        ack_ports = self._routes.get_flow_ports(src, dst, flow_hash, reverse=True)
        if not (data_ports and ack_ports):
            return None
        ips = self._routes.get_flow_addresses(src, dst, flow_hash)
        return ConnectionRoute(
            src, dst, *ips, self._to_indices(data_ports), self._to_indices(ack_ports)
        )

    def _to_indices(self, ports: FlowPorts) -> PortIndices:
        required, possible = ports
        if self._app_ports and required[:1] != possible[-1:]:  # not only a loopback
            required = [port for port in required if port not in self._app_ports]
            possible = [*{*possible, *self._app_ports}]
        return PortIndices(
            *([self._indices[port.node, port.number] for port in p] for p in (required, possible))
        )


def _list_app_ports(topology: Topology) -> list[Port]:
    """Return the ports whose traffic an OpenFlow app decides: all but the only link of a machine."""
    single_homed = {
        name for name in topology.endpoints if sum(map(bool, topology.ports_of[name])) == 1
    }
    return [
        port
        for port in topology.ports
        if port.tier != "loopback" and single_homed.isdisjoint((port.node, port.peer))
    ]


class QueueAllocator:
    """Numbers queues so that no two running transfers share one on any of `port_count` ports."""

    def __init__(self, port_count: int) -> None:
        self._masks = [0] * port_count

    def allocate(self, port_indices: list[int]) -> int:
        """Take the lowest number that is free on all of `port_indices`."""
        used = 0
        for index in port_indices:
            used |= self._masks[index]
        number = (~used & used + 1).bit_length() - 1
        if number >= QUEUE_COUNT:
            raise TrialError(f"more than {QUEUE_COUNT:,} transfers run on one path")
        self.toggle(port_indices, number)
        return number

    def toggle(self, port_indices: list[int], number: int) -> None:
        """Mark queue `number` on `port_indices` as used if it is free, and as free if it is used."""
        for index in port_indices:
            self._masks[index] ^= 1 << number

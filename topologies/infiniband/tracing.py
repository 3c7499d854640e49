"""Trace the route between two nodes or adapters through a topology's forwarding tables."""

from itertools import product
from typing import NamedTuple

from msgspec.structs import replace

from topologies.errors import InputError
from topologies.infiniband.emulated import Subnet
from topologies.model import Port, Topology
from topologies.routing import routes
from topologies.routing.port_tables import NO_ROUTE, get_port_tables


class RouteEnd(NamedTuple):
    """A machine or VM, and one of its adapters if the user has selected it."""

    node: str
    adapter: Port | None = None


def parse_route_end(subnet: Subnet, text: str) -> RouteEnd:
    """Resolve `text` in `subnet`: a node's name, `MACHINE:PORT`, or the LID of an adapter."""
    topology = subnet.topology
    if text.isascii() and text.isdigit():
        ports = [port for port, end in subnet.ends.items() if str(end.lid) == text]
        adapters = [port for port in ports if port.node in topology.adapters_of]
        if len(adapters) != 1:
            raise InputError(f"{len(adapters)} adapters of hosts have LID {text}; expected one")
        return RouteEnd(adapters[0].node, adapters[0])
    name, has_port, number = text.partition(":")
    node = topology.node(name)
    if node.kind == "switch":
        raise InputError(f"{name} is a switch; expected a host, a VM or a bare-metal node")
    if not has_port:
        return RouteEnd(name)
    if node.host:
        raise InputError(f"{name} is a VM and has no ports: name its host, {node.host}")
    ports_by_number = {str(port.number): port for port in topology.adapters_of[name]}
    if number not in ports_by_number:
        raise InputError(f"{name} has no port {number!r}; it has {', '.join(ports_by_number)}")
    return RouteEnd(name, ports_by_number[number])


def trace_route(topology: Topology, source: RouteEnd, destination: RouteEnd) -> list[Port]:
    """Return the egress ports from `source` to `destination`, or raise InputError if there is no route.

    Under ECMP they are those of one of the equal-cost paths. If only one end has an adapter, a
    bare-metal node at the other end uses the adapter with the shortest route.
    """
    has_adapter = source.adapter or destination.adapter
    if not has_adapter:
        flow_hash = 0 if topology.routing == "ecmp" else None
        path = routes(topology).path(source.node, destination.node, flow_hash)
        if path is not None:
            return path
    paths, errors = [], []
    for first, last in product(*(_list_adapters(topology, end) for end in (source, destination))):
        try:
            paths.append(
                [] if first == last else [first, *follow_tables(topology, first.peer, last)]
            )
        except InputError as error:
            errors.append(error)
    if not paths or not has_adapter:
        raise errors[0] if errors else InputError("a link of one of the nodes is down")
    return min(paths, key=len)


def _list_adapters(topology: Topology, end: RouteEnd) -> list[Port]:
    if end.adapter:
        return [end.adapter]
    if topology.by_name[end.node].kind == "metal":
        return topology.adapters_of[end.node]
    return [topology.get_host_link(end.node)]


def follow_tables(topology: Topology, switch: str, adapter: Port) -> list[Port]:
    """Return the egress ports from `switch` to `adapter`. Raise InputError where the route ends."""
    tables = get_port_tables(topology)
    column, path = tables.columns[adapter.node, adapter.number], []
    while switch != adapter.node:
        number = tables.egress_ports[switch][column]
        if number == NO_ROUTE:
            raise InputError(_describe_missing_route(topology, switch, adapter))
        path.append(topology.ports_of[switch][number])
        switch = path[-1].peer
    return path


def _describe_missing_route(topology: Topology, switch: str, adapter: Port) -> str:
    if tables := topology.tables:
        column = tables.ports.columns.get((adapter.node, adapter.number), -1)
        for fault in tables.faults:
            if fault.switch == switch and column in fault.columns:
                return tables.describe_fault(replace(fault, columns=(column,)))
    return f"switch {switch} has no route to port {adapter.number} of {adapter.node}"

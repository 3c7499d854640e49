"""`ibroute` and `ibtracert`: show the tables that the switches currently forward by.

The testbed carries no traffic to switches, SHARP nodes and routers, so no table has routes to them.
"""

from argparse import Namespace
from itertools import chain

from testbed.errors import TestbedError
from testbed.tools.node import LocalNode, find_port
from testbed.tools.options import ToolArgumentParser, parse_number
from topologies.errors import InputError
from topologies.infiniband.inventory import MAX_UNICAST_LID, CableEnd, Inventory
from topologies.infiniband.tracing import follow_tables
from topologies.infiniband.writing import replace_unprintable
from topologies.model import Port
from topologies.routing.port_tables import NO_ROUTE, get_port_tables

INVALID_PORT = 255


class _RoutedSubnet:
    """The part of the subnet that the local port in `args` reaches, with its forwarding tables."""

    def __init__(self, args: Namespace) -> None:
        node = LocalNode()
        self.local_port = node.select_port(args.Ca, args.Port)
        self.inventory = node.sweep_subnet(self.local_port)
        if node.setup.app or node.setup.controller:
            raise InputError("an OpenFlow app controls the switches, so their tables are unknown")
        self.subnet = node.subnet
        self.tables = get_port_tables(node.setup.topology)
        self._is_guid = args.Guid

    def resolve(self, address: int) -> CableEnd:
        """Return a port with the LID or port GUID `address`."""
        end = find_port(self.inventory, address, self._is_guid)
        if not end:
            name = f"GUID {address:#018x}" if self._is_guid else f"LID {address}"
            raise TestbedError(f"iberror: failed: no reachable port has {name}")
        return end

    def get_port(self, end: CableEnd) -> Port:
        """Return the topology's port for `end`. For a switch, return any of its ports."""
        is_switch = self.inventory.is_switch(end.guid)
        for (guid, number), port in self.subnet.ports.items():
            if guid == end.guid and (is_switch or number == end.port):
                return port
        raise InputError(f"{self.describe(end)!r} carries no emulated traffic, so it has no routes")

    def describe(self, end: CableEnd) -> str:
        """Return the description of the device of `end`."""
        return replace_unprintable(self.subnet.inventory.by_guid[end.guid].description)


def run_ibroute(arguments: list[str]) -> str:
    """Return the output of `ibroute` for the command-line `arguments`."""
    parser = ToolArgumentParser("ibroute", has_address_options=True)
    parser.add_flag("a", "all", "also show the LIDs that have no route")
    parser.add_flag("n", "no_dests", "do not show the destinations")
    parser.add_flag("D", "Direct", "the address is a directed route, such as 0,1")
    parser.add_argument("address", type=_parse_address, help="of a switch")
    parser.add_argument("startlid", nargs="?", type=parse_number, default=0)
    parser.add_argument("endlid", nargs="?", type=parse_number, default=0)
    args = parser.parse_supported_args(arguments)
    hops = args.address
    if len(hops) > 1 and not args.Direct:
        parser.error("the address is a directed route, which needs -D")
    routed = _RoutedSubnet(args)
    if args.Direct:
        switch = _follow_directed_route(routed.inventory, routed.local_port, hops)
        address = f"DR path slid 65535; dlid 65535; {','.join(map(str, hops))}"
    else:
        switch = routed.resolve(hops[0])
        address = f"Lid {switch.lid}"
    if not routed.inventory.is_switch(switch.guid):
        raise TestbedError("iberror: failed: dump tables: not a switch")
    return _format_table(routed, switch, address, args)


def _parse_address(text: str) -> list[int]:
    return [parse_number(part) for part in text.split(",")]


def _follow_directed_route(inventory: Inventory, start: CableEnd, hops: list[int]) -> CableEnd:
    """Return the port at which the egress port numbers `hops[1:]` from `start` arrive."""
    end = start
    for index, number in enumerate(hops[1:]):
        peers = {near.port: far for near, far in inventory.cables_of[end.guid]}
        if number not in peers or (index and not inventory.is_switch(end.guid)):
            raise TestbedError(f"iberror: failed: the directed route ends before hop {index + 1}")
        end = peers[number]
    return end


def _format_table(routed: _RoutedSubnet, switch: CableEnd, address: str, args: Namespace) -> str:
    ports_of, ends = routed.subnet.topology.ports_of, routed.subnet.ends
    row = routed.tables.egress_ports[routed.get_port(switch).node]
    entries = {switch.lid: (0, switch)}
    for (name, adapter_number), number in zip(routed.tables.adapters, row, strict=True):
        end = ends[ports_of[name][adapter_number]]
        if number != NO_ROUTE and 0 < end.lid <= MAX_UNICAST_LID:
            entries[end.lid] = number, end
    lids = {end.lid for end in chain(ends.values(), *routed.inventory.cables)}
    top_lid = max((lid for lid in lids if lid <= MAX_UNICAST_LID), default=0)
    end_lid = min(args.endlid or top_lid, top_lid)
    lines = []
    for lid in range(args.startlid, end_lid + 1):
        if lid in entries:
            number, end = entries[lid]
            kind = "Channel Adapter" if number else "Switch"
            destination = f"{kind} portguid {end.port_guid:#018x}: '{routed.describe(end)}'"
        elif args.all:
            number, destination = INVALID_PORT, "illegal port" if lid else "path #0 - illegal port"
        else:
            continue
        lines.append(f"{lid:#06x} {number:03} " + ("" if args.no_dests else f": ({destination})"))
    header = (
        f"Unicast lids [{args.startlid:#x}-{end_lid:#x}] of switch {address}"
        f" guid {switch.guid:#018x} ({routed.describe(switch)}):\n"
        "  Lid  Out   Destination\n"
        "       Port     Info "
    )
    trailer = f"{len(lines)} {'' if args.all else 'valid '}lids dumped \n"
    return "\n".join([header, *lines, trailer])


def run_ibtracert(arguments: list[str]) -> str:
    """Return the output of `ibtracert` for the command-line `arguments`."""
    parser = ToolArgumentParser("ibtracert", has_address_options=True)
    parser.add_flag("n", "no_info", "show only GUIDs and port numbers")
    parser.add_argument("source", type=parse_number, help="a switch or an adapter")
    parser.add_argument("destination", type=parse_number, help="an adapter")
    args = parser.parse_supported_args(arguments)
    routed = _RoutedSubnet(args)
    source, destination = routed.resolve(args.source), routed.resolve(args.destination)

    lines = [f"From {_format_port(routed, source, False, args.no_info)}"]
    ends, ports_of = routed.subnet.ends, routed.subnet.topology.ports_of
    for port in _trace_route(routed, source, destination):
        arrival = ends[ports_of[port.peer][port.peer_number]]
        lines.append(f"[{ends[port].port}] -> {_format_port(routed, arrival, True, args.no_info)}")
    return "\n".join([*lines, f"To {_format_port(routed, destination, False, args.no_info)}\n"])


def _format_port(routed: _RoutedSubnet, end: CableEnd, is_hop: bool, is_brief: bool) -> str:
    """Format `end` as the port at which a hop arrives, or else as an end of the route."""
    is_switch = routed.inventory.is_switch(end.guid)
    guid = f"{{{end.port_guid if is_hop else end.guid:#018x}}}"
    number = 0 if is_switch and not is_hop else end.port
    if is_brief:
        return f"{guid}[{number}]"
    port = f"port {guid}[{number}]" if is_hop else f"{guid} portnum {number}"
    lids = f"{end.lid}-{end.lid + 2**end.lmc - 1}"
    return f'{"switch" if is_switch else "ca"} {port} lid {lids} "{routed.describe(end)}"'


def _trace_route(routed: _RoutedSubnet, source: CableEnd, destination: CableEnd) -> list[Port]:
    """Return the egress ports from `source` to `destination`."""
    first, last, topology = (
        routed.get_port(source),
        routed.get_port(destination),
        routed.subnet.topology,
    )
    if source == destination:
        return []
    if routed.inventory.is_switch(destination.guid):
        raise InputError("routes to a switch are not emulated; expected an adapter as destination")
    try:
        if routed.inventory.is_switch(source.guid):
            return follow_tables(topology, first.node, last)
        return [first, *follow_tables(topology, first.peer, last)]
    except InputError as error:
        raise TestbedError(f"iberror: failed: can't dump route: {error}") from None

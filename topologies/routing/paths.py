"""The path of a flow, found by following forwarding tables hop by hop."""

from dataclasses import dataclass
from typing import NamedTuple

from topologies.model import LOOPBACK_PORT, Port, Topology
from topologies.routing.adapters import AdapterGraph, list_receivers
from topologies.routing.tables import ForwardingState, ForwardingTable, match_prefix


class FlowPorts(NamedTuple):
    """The ports of one direction of a flow, whatever ECMP selects. Without ECMP, both are its path."""

    required: list[Port]
    """Those on every path."""
    possible: list[Port]
    """Those on any path."""


type _FlowEnd = tuple[str, int | None]
"""A node, and the index of one of its `Topology.adapter_ips` or None for its main address."""


@dataclass(frozen=True, eq=False)
class Routes(ForwardingState):
    """Forwarding tables with the topology that they apply to. `routes(topology)` computes them.

    A `flow_hash` comes from `FlowHasher`. None stands for a flow between the main addresses.
    """

    topology: Topology
    adapter_graph: AdapterGraph

    def path(
        self, source: str, destination: str, flow_hash: int | None = None
    ) -> list[Port] | None:
        """Return the egress ports from `source` to `destination`, or None if it is unreachable.

        Under ECMP, `flow_hash` selects one whole path. Without it, the list has only the ports that
        every such flow must cross.
        """
        if flow_hash is None and self.topology.routing == "ecmp":
            ports = self.get_flow_ports(source, destination, None)
            return ports.required if ports else None
        return self._follow_tables(*self._decode_hash(source, destination, flow_hash))

    def get_reverse_path(self, source: str, destination: str, flow_hash: int) -> list[Port] | None:
        """Return the egress ports of the acknowledgements of the flow that `path` describes."""
        sender, receiver, ecmp_hash = self._decode_hash(source, destination, flow_hash)
        return self._follow_tables(receiver, sender, ecmp_hash)

    def get_flow_addresses(self, source: str, destination: str, flow_hash: int) -> tuple[str, str]:
        """Return the addresses to bind and to connect to for the flow that `path` describes.

        No link change or migration affects them.
        """
        sender, receiver, _ = self._decode_hash(source, destination, flow_hash)
        return self._get_ip(*sender), self._get_ip(*receiver)

    def get_flow_ports(
        self, source: str, destination: str, flow_hash: int | None, reverse: bool = False
    ) -> FlowPorts | None:
        """Return the ports that a connection with the addresses of `flow_hash` must and may cross.

        With `reverse`, return those of its acknowledgements. Return None if there is no route.
        """
        sender, receiver, _ = self._decode_hash(source, destination, flow_hash)
        if self._is_disconnected(source, destination):
            return None
        if reverse:
            sender, receiver = receiver, sender
        node, last_node = self.topology.host_of(sender[0]), self.topology.host_of(receiver[0])
        if node == last_node:
            path = self._get_local_path(source, destination)
            return FlowPorts(path, path)
        prefix, result = self._get_prefix(*receiver), FlowPorts([], [])
        frontier = {node: self._get_source_table(*sender)}
        while last_node not in frontier:
            ports = [
                self.topology.ports_of[node][number]
                for node, table in frontier.items()
                for number in match_prefix(table, prefix)
            ]
            if not ports:
                return None
            if len(ports) == 1:
                result.required.extend(ports)
            result.possible.extend(ports)
            frontier = {port.peer: self.tables[port.peer] for port in ports}
        return result

    def is_next_hop(self, port: Port, destination: str) -> bool:
        """Return whether the node of `port` may send on it to an address of `destination`."""
        adapters = (None, *range(len(self.topology.adapter_ips.get(destination, ()))))
        return any(
            port.number in match_prefix(table, self._get_prefix(destination, adapter))
            for table in (self.tables[port.node], *self.adapter_tables.get(port.node, ()))
            for adapter in adapters
        )

    def find_table_fault(self, source: str, destination: str, flow_hash: int) -> str:
        """Describe the fault of a subnet manager's tables that stops a flow, or return "".

        A connection also needs the route of its acknowledgements.
        """
        tables = self.topology.tables
        if not (tables and tables.faults):
            return ""
        sender, receiver, _ = self._decode_hash(source, destination, flow_hash)
        for start, end in ((sender, receiver), (receiver, sender)):
            path, has_arrived = self._walk_tables(start, end, 0)
            if path and not has_arrived:
                host = self.topology.host_of(end[0])
                adapter = self.topology.by_name[end[0]].adapter if end[1] is None else end[1]
                for uplink in list_receivers(self.adapter_graph.uplinks_of[host], adapter):
                    if text := tables.describe_entry(path[-1].peer, (host, uplink.port_number)):
                        return text if end is receiver else f"for the acknowledgements, {text}"
        return ""

    def _decode_hash(
        self, source: str, destination: str, flow_hash: int | None
    ) -> tuple[_FlowEnd, _FlowEnd, int]:
        """Return the ends that `flow_hash` selects, and its remaining digits."""
        source_adapter = destination_adapter = None
        if flow_hash is not None and self.adapter_tables:
            if ips := self.topology.adapter_ips.get(source):
                flow_hash, source_adapter = divmod(flow_hash, len(ips))
            if ips := self.topology.adapter_ips.get(destination):
                flow_hash, destination_adapter = divmod(flow_hash, len(ips))
        return (source, source_adapter), (destination, destination_adapter), flow_hash or 0

    def _follow_tables(
        self, sender: _FlowEnd, receiver: _FlowEnd, ecmp_hash: int
    ) -> list[Port] | None:
        path, has_arrived = self._walk_tables(sender, receiver, ecmp_hash)
        return path if has_arrived else None

    def _walk_tables(
        self, sender: _FlowEnd, receiver: _FlowEnd, ecmp_hash: int
    ) -> tuple[list[Port], bool]:
        """Return the egress ports as far as there are routes, and whether they reach `receiver`."""
        if self._is_disconnected(sender[0], receiver[0]):
            return [], False
        topology = self.topology
        node, last_node = topology.host_of(sender[0]), topology.host_of(receiver[0])
        if node == last_node:
            return self._get_local_path(sender[0], receiver[0]), True
        table, prefix = self._get_source_table(*sender), self._get_prefix(*receiver)
        path: list[Port] = []
        ports_of = topology.ports_of
        while node != last_node:
            numbers = table.get(prefix) or match_prefix(table, prefix)
            if not numbers:
                return path, False
            ecmp_hash, index = divmod(ecmp_hash, len(numbers))
            port = ports_of[node][numbers[index]]
            path.append(port)
            node = port.peer
            table = self.tables[node]
        return path, True

    def _is_disconnected(self, source: str, destination: str) -> bool:
        nodes = self.topology.by_name
        return (
            not (nodes[source].connected and nodes[destination].connected) and source != destination
        )

    def _get_local_path(self, source: str, destination: str) -> list[Port]:
        if source == destination:
            return []
        return [self.topology.ports_of[self.topology.host_of(source)][LOOPBACK_PORT]]

    def _get_ip(self, name: str, adapter: int | None) -> str:
        if adapter is None:
            return self.topology.by_name[name].ip or ""
        return self.topology.adapter_ips[name][adapter]

    def _get_prefix(self, name: str, adapter: int | None) -> str:
        return self.prefixes[name] if adapter is None else f"{self._get_ip(name, adapter)}/32"

    def _get_source_table(self, name: str, adapter: int | None) -> ForwardingTable:
        node = self.topology.by_name[name]
        if node.host in self.adapter_tables:
            return self.adapter_tables[node.host][node.adapter]
        if adapter is None:
            return self.tables[node.host or name]
        return self.adapter_tables[name][adapter]

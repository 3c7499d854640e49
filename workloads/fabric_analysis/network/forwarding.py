"""The next hops of a fabric as arrays: from destination-based tables, or from ECMP."""

from collections.abc import Callable
from copy import copy
from functools import cache
from typing import Any, Protocol

import numpy as np
from scipy.sparse.csgraph import shortest_path

from topologies.model import Link
from topologies.routing.port_tables import PortTables, get_port_tables
from topologies.routing.repair import RouteRepairer
from workloads.fabric_analysis.network.ports import Mask, PortGraph
from workloads.memory.state import NONE, Indices
lazy from workloads.memory.compilation import compile_entry_point


@cache
def _compile_once(function: Callable[..., Any]) -> Callable[..., Any]:
    return compile_entry_point(function)


class Forwarding(Protocol):
    graph: PortGraph

    def list_next_ports(self, switches: Indices, destinations: Indices) -> Indices:
        """Return a row of egress ports, padded with `NONE`, for each switch and adapter."""

    def repair_routes(self, down_ports: Indices) -> Forwarding:
        """Return the forwarding after the cables of `down_ports` have failed."""


def build_forwarding(graph: PortGraph) -> Forwarding:
    """Return the forwarding that the topology of `graph` uses."""
    if graph.topology.routing == "ecmp":
        return EcmpForwarding(graph, graph.is_up)
    return TableForwarding(graph, get_port_tables(graph.topology))


class TableForwarding:
    """One egress port for each switch and destination, from `tables`."""

    def __init__(self, graph: PortGraph, tables: PortTables) -> None:
        self.graph = graph
        ports = [graph.ports[port] for port in graph.adapter_ports]
        self._columns = np.array([tables.columns[port.node, port.number] for port in ports])
        # Port `number` of a switch is `_port_indices[_offsets[switch] + number]`.
        port_counts = [max(graph.topology.ports_of[name]) + 1 for name in graph.switches]
        self._offsets = np.cumsum(port_counts) - port_counts
        self._port_indices = np.full(sum(port_counts), NONE, np.int32)
        for port in np.flatnonzero(graph.senders != NONE):
            self._port_indices[self._offsets[graph.senders[port]] + graph.ports[port].number] = port
        self._port_numbers = np.array(
            [
                np.frombuffer(row, np.uint8) if isinstance(row, bytes) else row
                for row in tables.rows
            ],
            np.min_scalar_type(max(port_counts)),
        )
        self._get_repairer = cache(lambda: RouteRepairer(graph.topology, tables, _compile_once))

    def list_next_ports(self, switches: Indices, destinations: Indices) -> Indices:
        """Return a row with the egress port, or `NONE`, for each switch and adapter."""
        numbers = self._port_numbers[switches, self._columns[destinations]]
        ports: Indices = self._port_indices[self._offsets[switches] + numbers, np.newaxis]
        return ports

    def repair_routes(self, down_ports: Indices) -> Forwarding:
        """Return the forwarding in which only the routes over `down_ports` are recomputed."""
        ports = [self.graph.ports[port] for port in down_ports]
        links = [Link(port.node, port.number, port.peer, port.peer_number, 0) for port in ports]
        changes = self._get_repairer().repair(links)
        repaired = copy(self)
        repaired._port_numbers = self._port_numbers.copy()
        repaired._port_numbers[changes.rows, changes.columns] = changes.port_numbers
        return repaired


class EcmpForwarding:
    """Every port in `is_up` that is on a shortest path."""

    def __init__(self, graph: PortGraph, is_up: Mask) -> None:
        self.graph = graph
        self._last_ports = graph.reverse_ports[graph.adapter_ports]
        self._last_ports[~is_up[graph.adapter_ports]] = NONE
        leaves, self._leaf_indices = np.unique(graph.adapter_switches, return_inverse=True)
        adjacency = graph.build_adjacency(is_up).tocsr()
        self._distances = shortest_path(adjacency, unweighted=True, indices=leaves)
        ports = np.flatnonzero(is_up & graph.is_between_switches)
        senders = graph.senders[ports]  # ascending, as the ports of a node are consecutive
        columns = np.arange(len(ports)) - np.searchsorted(senders, senders)
        self._ports = np.full((len(graph.switches), columns.max(initial=0) + 1), NONE, np.int32)
        self._ports[senders, columns] = ports

    def list_next_ports(self, switches: Indices, destinations: Indices) -> Indices:
        """Return a row of egress ports, padded with `NONE`, for each switch and adapter."""
        leaves, ports = self._leaf_indices[destinations], self._ports[switches]
        distances = self._distances[leaves, switches]
        peer_distances = self._distances[leaves[:, np.newaxis], self.graph.receivers[ports]]
        ports[peer_distances >= distances[:, np.newaxis]] = NONE
        ports[distances == 0, 0] = self._last_ports[destinations[distances == 0]]
        return ports

    def repair_routes(self, down_ports: Indices) -> Forwarding:
        """Return the forwarding over the shortest paths without the cables of `down_ports`."""
        return EcmpForwarding(self.graph, self.graph.select_ports_without(down_ports))

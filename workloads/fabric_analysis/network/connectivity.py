"""The adapters and nodes that the failure of a switch or a cable cuts off."""

from collections import Counter

import numpy as np
from scipy.sparse.csgraph import minimum_spanning_tree

from workloads.fabric_analysis.network.ports import PortGraph
from workloads.memory.state import NONE, Indices

FOREST_COUNT = 12


class CutOffFinder:
    """An adapter is cut off unless it is in the largest remaining part of its plane.

    Only a cable that is in every spanning forest can split a plane, and only a switch that is an
    inner node of every one. A few random forests thus spare most searches. They affect no result.
    """

    def __init__(self, graph: PortGraph) -> None:
        self._graph, rng = graph, np.random.default_rng(0)
        self._adapter_counts = np.bincount(graph.adapter_nodes)
        self._is_inner_switch = np.ones(len(graph.switches), bool)
        adjacency, edge_sets = graph.build_adjacency(graph.is_up).tocsr().tocoo(), []
        for _ in range(FOREST_COUNT):
            # These weights give forests of stars, which have few inner nodes.
            ranks = 1.0 + rng.permutation(len(graph.switches))
            adjacency.data = np.minimum(ranks[adjacency.row], ranks[adjacency.col])
            edges = np.transpose(minimum_spanning_tree(adjacency).nonzero())
            self._is_inner_switch &= np.bincount(edges.ravel(), minlength=len(ranks)) > 1
            edge_sets.append(set(map(frozenset, edges.tolist())))
        self._common_edges = set.intersection(*edge_sets)

    def find_adapters_behind_switch(self, ports: Indices) -> Indices:
        """Return the adapters that are cut off if the switch with `ports` fails."""
        return self._find_adapters(ports, self._is_inner_switch[self._graph.senders[ports[0]]])

    def find_adapters_behind_cable(self, port: int) -> Indices:
        """Return the adapters that are cut off if the cable of `port`, an adapter's if any, fails."""
        graph = self._graph
        if graph.senders[port] == NONE:
            return np.searchsorted(graph.adapter_ports, [port]).astype(np.int32)
        if {graph.senders[port], graph.receivers[port]} not in self._common_edges:
            return np.zeros(0, np.int32)
        return self._find_adapters(np.array([port]), True)

    def list_nodes(self, adapters: Indices) -> list[str]:
        """Return the nodes that have no other adapters than `adapters`."""
        counts = Counter(self._graph.adapter_nodes[adapters].tolist())
        names = self._graph.topology.endpoints
        return [
            names[node] for node, count in counts.items() if count == self._adapter_counts[node]
        ]

    def _find_adapters(self, down_ports: Indices, may_split: bool) -> Indices:
        graph = self._graph
        is_up = graph.select_ports_without(down_ports)
        is_connected = is_up[graph.adapter_ports]
        if may_split:
            components = graph.label_components(is_up)[graph.adapter_switches]
            for plane in graph.adapters_by_plane:
                sizes = np.bincount(components[plane], is_connected[plane])
                is_connected[plane] &= components[plane] == sizes.argmax()
        return np.flatnonzero(~is_connected).astype(np.int32)

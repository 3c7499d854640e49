"""The cabling of a topology as arrays.

A *port* is an index into `Topology.ports`, and stands for the link on which it sends. A *switch* is
an index into `PortGraph.switches`, and an *adapter* one into `PortGraph.adapter_ports`.
"""

from functools import cached_property
from statistics import multimode

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from topologies.model import Topology
from workloads.memory.state import NONE, Indices

type Mask = NDArray[np.bool]


class DirectedLink(Struct, frozen=True):
    """One direction of a cable, from `port` of `node`."""

    node: str
    port: int
    peer: str
    peer_port: int
    rate_bps: float

    def __str__(self) -> str:
        return f"{self.node} port {self.port} to {self.peer} port {self.peer_port}"


class PortGraph:
    """The ports, switches and adapters of `topology`. Adapters whose link is down are left out."""

    def __init__(self, topology: Topology) -> None:
        self.topology, self.ports = topology, topology.ports
        self.switches = topology.list_names("switch")
        self.port_indices = {(port.node, port.number): i for i, port in enumerate(self.ports)}
        switch_indices = {name: index for index, name in enumerate(self.switches)}
        self.rates_bps = np.array([port.rate_bps for port in self.ports], float)
        self.is_up = np.array([port.up and port.tier != "loopback" for port in self.ports])
        self.senders, self.receivers, self.reverse_ports = np.array(
            [
                (
                    switch_indices.get(port.node, NONE),
                    switch_indices.get(port.peer, NONE),
                    self.port_indices[port.peer, port.peer_number],
                )
                for port in self.ports
            ],
            np.int32,
        ).T.copy()
        """By port: the switch at each end, or `NONE` for an endpoint; and the opposite direction."""
        self.is_between_switches: Mask = (self.senders != NONE) & (self.receivers != NONE)
        self.adapter_ports = np.flatnonzero(self.is_up & (self.senders == NONE)).astype(np.int32)
        self.adapter_switches: Indices = self.receivers[self.adapter_ports]
        node_indices = {name: index for index, name in enumerate(topology.endpoints)}
        self.adapter_nodes = np.array(
            [node_indices[self.ports[port].node] for port in self.adapter_ports], np.int32
        )
        """Indices into `Topology.endpoints`."""

    @cached_property
    def nominal_rate_bps(self) -> float:
        """The most common rate of the adapters' links."""
        return float(max(multimode(self.rates_bps[self.adapter_ports].tolist())))

    @cached_property
    def switch_planes(self) -> Indices:
        """The plane of each switch: its connected component. Endpoints do not forward."""
        return self.label_components(self.is_up)

    @cached_property
    def adapter_planes(self) -> Indices:
        """The plane of each adapter."""
        return self.switch_planes[self.adapter_switches]

    @cached_property
    def adapters_by_plane(self) -> list[Indices]:
        """The adapters of each plane."""
        return self.group_by_plane(np.arange(len(self.adapter_ports), dtype=np.int32))

    @cached_property
    def destination_counts(self) -> NDArray[np.int64]:
        """For each port, the number of destinations that an adapter of its plane has."""
        sizes = np.bincount(self.adapter_planes, minlength=len(self.switches))
        planes: Indices = self.switch_planes[np.maximum(self.senders, self.receivers)]
        return sizes[planes] - 1

    def describe_link(self, port: int) -> DirectedLink:
        """Return the link on which `port` sends."""
        node, number, peer, peer_number, rate_bps = self.ports[port][:5]
        return DirectedLink(node, number, peer, peer_number, rate_bps)

    def select_ports_without(self, down_ports: Indices) -> Mask:
        """Return which ports are up after the cables of `down_ports` have failed."""
        is_up: Mask = self.is_up.copy()
        is_up[down_ports] = is_up[self.reverse_ports[down_ports]] = False
        return is_up

    def build_adjacency(self, is_up: Mask) -> coo_array:
        """Return the adjacency matrix of the switches, over the ports in `is_up`."""
        ports = np.flatnonzero(is_up & self.is_between_switches)
        entries = np.ones(len(ports)), (self.senders[ports], self.receivers[ports])
        return coo_array(entries, shape=(len(self.switches), len(self.switches)))

    def label_components(self, is_up: Mask) -> Indices:
        """Return the connected component of each switch, over the ports in `is_up`."""
        return connected_components(self.build_adjacency(is_up), directed=False)[1]

    def group_by_plane(self, adapters: Indices) -> list[Indices]:
        """Split the positions in `adapters` by plane."""
        planes = self.adapter_planes[adapters]
        return [np.flatnonzero(planes == plane).astype(np.int32) for plane in np.unique(planes)]

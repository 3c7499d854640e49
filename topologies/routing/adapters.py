"""Which adapters of two endpoints carry their traffic, given the links that are up.

An adapter is identified by its index in `Topology.adapters_of`. A *plane* is a connected component
of the switches, whether the cabling or a fault has separated it.
"""

from collections.abc import Sequence
from functools import cache, cached_property
from itertools import product
from typing import NamedTuple

from topologies.model import Topology
from topologies.routing.search import compute_distances


class Uplink(NamedTuple):
    """An adapter whose link is up. Endpoints that are cabled alike have equal uplinks."""

    adapter: int
    port_number: int
    leaf: str
    plane: str
    rate_bps: float


type Uplinks = tuple[Uplink, ...]
type Rail = tuple[Uplink, Uplink]
"""The adapters by which a flow leaves its source and enters its destination."""
type AdapterPair = tuple[int, int]
"""The indexes of those two."""


def select_uplink(uplinks: Sequence[Uplink], adapter: int) -> Uplink:
    """Return `adapter` if it is in `uplinks`. The missing adapters fail over to those in turn."""
    for uplink in uplinks:
        if uplink.adapter == adapter:
            return uplink
    missing_count = adapter - sum(uplink.adapter < adapter for uplink in uplinks)
    return uplinks[missing_count % len(uplinks)]


def list_receivers(uplinks: Uplinks, adapter: int | None) -> list[Uplink]:
    """Return the one of `uplinks` that receives for `adapter` on each plane; for None, all."""
    if adapter is None:
        return list(uplinks)
    return [
        select_uplink([uplink for uplink in uplinks if uplink.plane == plane], adapter)
        for plane in dict.fromkeys(uplink.plane for uplink in uplinks)
    ]


def list_senders(source: Uplinks, destination: Uplinks, adapter: int | None) -> list[Uplink]:
    """Return the uplinks of `source` that reach `adapter` of `destination`, or else any of it."""
    plane = next((uplink.plane for uplink in destination if uplink.adapter == adapter), None)
    planes = {uplink.plane for uplink in destination}
    return [uplink for uplink in source if uplink.plane == plane] or [
        uplink for uplink in source if uplink.plane in planes
    ]


def allocate_rail_rates(rails: Sequence[Rail]) -> dict[Rail, float]:
    """Give each of `rails` in turn the rate that both its adapters have left. Omit those with none."""
    unused_tx_bps = {sender: sender.rate_bps for sender, _ in rails}
    unused_rx_bps = {receiver: receiver.rate_bps for _, receiver in rails}
    rates_bps = {}
    for sender, receiver in rails:
        if rate_bps := min(unused_tx_bps[sender], unused_rx_bps[receiver]):
            unused_tx_bps[sender] -= rate_bps
            unused_rx_bps[receiver] -= rate_bps
            rates_bps[sender, receiver] = rate_bps
    return rates_bps


class AdapterGraph:
    """The endpoints' uplinks and the distances between them, computed on demand."""

    def __init__(self, topology: Topology) -> None:
        self._topology = topology
        switches = set(topology.list_names("switch"))
        self.neighbors = {
            name: [port.peer for port in ports.values() if port.up and port.peer in switches]
            for name, ports in topology.ports_of.items()
            if name in switches
        }
        """The switches that are adjacent to each switch. Endpoints do not forward."""
        self._get_distances = cache(
            lambda leaf: compute_distances([leaf], self.neighbors.__getitem__)
        )
        self.list_nearest_senders = cache(self._list_nearest_senders)
        self._list_rails = cache(self._match_uplinks)

    @cached_property
    def uplinks_of(self) -> dict[str, Uplinks]:
        """The uplinks of each endpoint."""
        planes: dict[str, str] = {}
        for switch in self.neighbors:
            if switch not in planes:
                planes |= dict.fromkeys(self._get_distances(switch), switch)
        return {
            name: tuple(
                Uplink(adapter, port.number, port.peer, planes[port.peer], port.rate_bps)
                for adapter, port in enumerate(ports)
                if port.up
            )
            for name, ports in self._topology.adapters_of.items()
        }

    def list_rails(self, source: str, destination: str) -> list[Rail]:
        """Return the rails for flows from node `source` to `destination`, the shortest first."""
        return self._list_rails(self._get_own_uplinks(source), self._get_own_uplinks(destination))

    def _get_own_uplinks(self, name: str) -> Uplinks:
        node, uplinks = self._topology.by_name[name], self.uplinks_of[self._topology.host_of(name)]
        if node.kind == "metal" or not uplinks:
            return uplinks
        return (select_uplink(uplinks, node.adapter),)

    def _list_nearest_senders(
        self, source: Uplinks, destination: Uplinks, adapter: int | None
    ) -> list[Uplink]:
        """Return those of `list_senders` that have the shortest path."""
        receivers = list_receivers(destination, adapter)
        distances = {
            sender: min(
                self._get_distance(sender, receiver)
                for receiver in receivers
                if receiver.plane == sender.plane
            )
            for sender in list_senders(source, destination, adapter)
        }
        return [sender for sender in distances if distances[sender] == min(distances.values())]

    def _match_uplinks(self, source: Uplinks, destination: Uplinks) -> list[Rail]:
        """Pair the nearest uplinks first, and among those equal indexes, until their rates are used.

        An uplink that is left over is paired with all that are nearest to it.
        """
        pairs = list(product(source, destination))
        distances = {
            pair: self._get_distance(*pair) for pair in pairs if pair[0].plane == pair[1].plane
        }
        if not distances:  # a VM's adapter is on another plane, so the tables select a substitute
            return pairs
        pairs = sorted(
            distances, key=lambda pair: (distances[pair], pair[0].adapter != pair[1].adapter)
        )
        matched = allocate_rail_rates(pairs)
        rails = set(matched)
        for side, uplinks in enumerate((source, destination)):
            for uplink in set(uplinks) - {rail[side] for rail in matched}:
                options = [pair for pair in pairs if pair[side] == uplink]
                rails.update(pair for pair in options if distances[pair] == distances[options[0]])
        return [pair for pair in pairs if pair in rails]

    def _get_distance(self, sender: Uplink, receiver: Uplink) -> int:
        return self._get_distances(receiver.leaf)[sender.leaf]

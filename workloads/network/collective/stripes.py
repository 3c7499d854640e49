"""The division of a message among the rails between two workers."""

from functools import cache, lru_cache
from typing import NamedTuple

from topologies.model import LOOPBACK_PORT, Topology
from topologies.routing import routes
from topologies.routing.adapters import AdapterPair, Rail, allocate_rail_rates


class Stripes(NamedTuple):
    """The rails from one worker to another."""

    shares: tuple[tuple[AdapterPair, float], ...]
    """For each rail, the two adapters and its fraction of a message."""
    rate_bps: float
    """Of all rails together, as the adapters limit it."""


class StripeTable:
    """The stripes between the workers of `topology`, computed on demand."""

    def __init__(self, topology: Topology) -> None:
        self.topology = topology
        self._graph = routes(topology).adapter_graph
        self._divide_rates = cache(_divide_rates)
        self.find_stripes = cache(self._find_stripes)

    def _find_stripes(self, src: str, dst: str) -> Stripes:
        topology = self.topology
        if (host := topology.host_of(src)) == topology.host_of(dst):
            return Stripes((((0, 0), 1.0),), topology.ports_of[host][LOOPBACK_PORT].rate_bps)
        if rails := self._graph.list_rails(src, dst):
            return self._divide_rates(tuple(rails))
        # Every link of one of them is down, so the message waits for a route.
        return Stripes((((0, 0), 1.0),), 0.0)


@lru_cache(maxsize=4)
def get_stripe_table(topology: Topology) -> StripeTable:
    """Return the table for `topology`, which the trials on it share."""
    return StripeTable(topology)


def _divide_rates(rails: tuple[Rail, ...]) -> Stripes:
    """Return the stripes over `rails`, in proportion to the rate that each gets."""
    rates_bps = allocate_rail_rates(rails)
    total_bps = sum(rates_bps.values())
    shares = tuple(
        ((sender.adapter, receiver.adapter), rate_bps / total_bps)
        for (sender, receiver), rate_bps in rates_bps.items()
    )
    return Stripes(shares, total_bps)

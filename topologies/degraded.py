"""Detect links that are slower than comparable links."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from typing import TypedDict

from topologies.model import Topology
from topologies.units import Rate


class DegradedLink(TypedDict):
    """An entry of `degraded` in a topology summary."""

    ends: list[str]
    rate_bps: float
    reason: str


def compute_expected_rates(
    group_keys: Sequence[Sequence[Hashable]], rates: Sequence[float]
) -> list[float]:
    """Return for each link the highest modal rate of its groups. Ties go to the higher rate.

    `group_keys` and `rates` have one item per link. Each end of a link gives it one group key.
    """
    rate_counts: dict[Hashable, Counter[float]] = defaultdict(Counter)
    for keys, rate in zip(group_keys, rates, strict=True):
        for key in keys:
            rate_counts[key][rate] += 1
    modal_rates = {key: _find_modal_rate(counts) for key, counts in rate_counts.items()}
    return [max(modal_rates[key] for key in keys) for keys in group_keys]


def find_degraded_links(topology: Topology) -> list[DegradedLink]:
    """Return the links of `topology` that are slower than most from the same node to the same level."""
    links, levels = topology.links, topology.levels
    group_keys = [[(link.a, levels[link.b]), (link.b, levels[link.a])] for link in links]
    expected_rates = compute_expected_rates(group_keys, [link.rate_bps for link in links])
    return [
        {
            "ends": [f"{link.a}:{link.a_port}", f"{link.b}:{link.b_port}"],
            "rate_bps": link.rate_bps,
            "reason": f"{Rate(link.rate_bps)}; comparable links have {Rate(expected_bps)}",
        }
        for link, expected_bps in zip(links, expected_rates, strict=True)
        if link.rate_bps < expected_bps
    ]


def _find_modal_rate(counts: Counter[float]) -> float:
    return max(counts, key=lambda rate: (counts[rate], rate))

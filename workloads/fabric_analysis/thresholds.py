"""The load per adapter at which a traffic pattern saturates its first link.

Every adapter offers the same steady load. Below the threshold no queue grows, and above it one grows
without bound. That is the threshold which the `contention` workload finds with paced arrivals.
"""

from collections import Counter
from statistics import median_low
from typing import Literal, NamedTuple

import numpy as np
from msgspec import Struct

from workloads.fabric_analysis.network.forwarding import Forwarding
from workloads.fabric_analysis.network.paths import trace_paths
from workloads.fabric_analysis.network.patterns import (
    Patterns,
    build_shifts,
    draw_permutations,
    list_shift_distances,
)
from workloads.fabric_analysis.network.ports import DirectedLink, PortGraph
from workloads.memory.state import NONE, Floats

PERMUTATION_COUNT = 101
MAX_SHIFT_FLOWS = 250_000
"""Above this many flows in all shifts, they are sampled."""

type PatternName = Literal["all-to-all", "permutation", "shift"]


class Threshold(Struct, frozen=True):
    """Loads are payload bits per second from each adapter."""

    pattern: PatternName
    load_bps: float
    """For `permutation` the median one's, and for `shift` the worst one's."""
    link: DirectedLink
    """The link that saturates at that load."""
    is_between_switches: bool
    """Otherwise `link` is an adapter's, and the fabric does not contend."""
    flow_count: float
    """The flows that cross `link`."""
    load_range_bps: tuple[float, float]
    """The lowest and the highest over the patterns."""
    pattern_count: int
    shift_distance: int | None = None


class Saturation(NamedTuple):
    """A threshold with what reproduces it."""

    threshold: Threshold
    port: int
    pattern: Patterns | None
    """None for all-to-all."""


def compute_all_to_all_loads(graph: PortGraph, route_counts: Floats) -> Floats:
    """Return for each port the load per adapter at which all-to-all traffic saturates it."""
    return _compute_saturating_loads(graph, route_counts / graph.destination_counts.clip(1))


def find_all_to_all_saturation(graph: PortGraph, route_counts: Floats) -> Saturation:
    """Return the threshold at which each adapter sends equally to all others."""
    loads_bps = compute_all_to_all_loads(graph, route_counts)
    port = _find_first_port(graph, loads_bps)
    load_bps, link = float(loads_bps[port]), graph.describe_link(port)
    is_between_switches, flow_count = (
        bool(graph.is_between_switches[port]),
        float(route_counts[port]),
    )
    threshold = Threshold(
        "all-to-all", load_bps, link, is_between_switches, flow_count, (load_bps, load_bps), 1
    )
    return Saturation(threshold, port, None)


def find_permutation_saturation(forwarding: Forwarding, rng: np.random.Generator) -> Saturation:
    """Return the median threshold of random permutations, with its most frequent link."""
    patterns = draw_permutations(forwarding.graph, PERMUTATION_COUNT, rng)
    limits = _find_limits(forwarding, patterns)
    load_bps = median_low(limit.load_bps for limit in limits)
    index = _select_typical_limit(limits, load_bps)
    return _build_saturation("permutation", forwarding.graph, patterns, limits, index)


def find_shift_saturation(forwarding: Forwarding, rng: np.random.Generator) -> Saturation:
    """Return the lowest threshold of the shifts, with its most frequent link."""
    graph = forwarding.graph
    max_count = MAX_SHIFT_FLOWS // len(graph.adapter_ports)
    distances = np.sort(rng.permutation(list_shift_distances(graph))[:max_count])
    patterns = build_shifts(graph, distances, rng)
    limits = _find_limits(forwarding, patterns)
    index = _select_typical_limit(limits, min(limit.load_bps for limit in limits))
    return _build_saturation("shift", graph, patterns, limits, index, int(distances[index]))


class _Limit(NamedTuple):
    """The first link that one pattern saturates."""

    load_bps: float
    port: int
    flow_count: int


def _find_limits(forwarding: Forwarding, patterns: Patterns) -> list[_Limit]:
    graph, limits = forwarding.graph, []
    for batch in patterns.iterate_batches():
        for paths in trace_paths(forwarding, batch):
            flow_counts = np.bincount(paths[paths != NONE], minlength=len(graph.ports))
            loads_bps = _compute_saturating_loads(graph, flow_counts.astype(float))
            port = _find_first_port(graph, loads_bps)
            limits.append(_Limit(float(loads_bps[port]), port, int(flow_counts[port])))
    return limits


def _compute_saturating_loads(graph: PortGraph, relative_loads: Floats) -> Floats:
    """Return the load that saturates each port, if it carries `relative_loads` times that load."""
    with np.errstate(divide="ignore"):
        loads_bps: Floats = graph.rates_bps * graph.topology.efficiency / relative_loads
    return loads_bps


def _find_first_port(graph: PortGraph, loads_bps: Floats) -> int:
    """Return the port with the lowest of `loads_bps`. An adapter's link wins a tie."""
    ports = np.flatnonzero(loads_bps <= loads_bps.min() * (1 + 1e-9))
    return int(ports[graph.is_between_switches[ports].argmin()])


def _select_typical_limit(limits: list[_Limit], load_bps: float) -> int:
    """Return the index of a limit with `load_bps`, and with the most frequent port among those."""
    ((limit, _),) = Counter(limit for limit in limits if limit.load_bps == load_bps).most_common(1)
    return limits.index(limit)


def _build_saturation(
    name: PatternName,
    graph: PortGraph,
    patterns: Patterns,
    limits: list[_Limit],
    index: int,
    shift_distance: int | None = None,
) -> Saturation:
    load_bps, port, flow_count = limits[index]
    loads_bps = [limit.load_bps for limit in limits if limit.flow_count]
    threshold = Threshold(
        name,
        load_bps,
        graph.describe_link(port),
        bool(graph.is_between_switches[port]),
        flow_count,
        (min(loads_bps, default=load_bps), max(loads_bps, default=load_bps)),
        len(limits),
        shift_distance,
    )
    return Saturation(threshold, port, patterns.select(slice(index, index + 1)))

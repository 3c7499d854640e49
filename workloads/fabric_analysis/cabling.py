"""Defects of the cabling: trunks with too few cables, and degraded links.

A *trunk* is the set of cables between two switches.
"""

import math
from collections import Counter
from collections.abc import Iterator
from statistics import multimode

import numpy as np
from msgspec import Struct

from topologies.summary import summarize_topology
from workloads.fabric_analysis.network.ports import PortGraph
from workloads.memory.state import Floats

MIN_SIMILARITY = 0.5
"""Two switches are comparable if they share more than this fraction of their upper neighbors."""

type _Trunks = dict[str, Counter[str]]
"""By switch, the number of cables to each other switch."""


class ShortTrunk(Struct, frozen=True):
    """`switch` has fewer cables to `peer`, which is not below it, than comparable switches have."""

    switch: str
    peer: str
    cable_count: int
    expected_cable_count: int
    all_to_all_load_bps: float | None
    """The load per adapter that saturates a link between `switch` and its level or those above."""
    is_limiting: bool
    """Whether no other link of the fabric saturates at a lower load."""


class DegradedCable(Struct, frozen=True):
    """An entry of `degraded` in `topology show`."""

    ends: list[str]
    reason: str
    all_to_all_load_bps: float | None
    """The load per adapter that saturates it, or None if it carries no route."""
    is_limiting: bool


def find_short_trunks(graph: PortGraph, loads_bps: Floats) -> list[ShortTrunk]:
    """Return the short and the missing trunks, by ascending all-to-all `loads_bps`."""
    levels = graph.topology.levels
    trunks: _Trunks = {name: Counter() for name in graph.switches}
    uplinks: dict[str, list[int]] = {name: [] for name in graph.switches}
    for index in np.flatnonzero(graph.is_up & graph.is_between_switches).tolist():
        port = graph.ports[index]
        if port.node != port.peer:
            trunks[port.node][port.peer] += 1
            if levels[port.peer] >= levels[port.node]:
                uplinks[port.node] += index, graph.reverse_ports[index]
    expected_counts = dict(_compare_with_own_trunks(trunks, levels))
    expected_counts |= _compare_with_similar_switches(trunks, levels)
    short_trunks = [
        ShortTrunk(name, peer, trunks[name][peer], count, *_find_min_load(loads_bps, uplinks[name]))
        for (name, peer), count in expected_counts.items()
    ]
    return sorted(short_trunks, key=_get_sort_key)


def _compare_with_own_trunks(
    trunks: _Trunks, levels: dict[str, int]
) -> Iterator[tuple[tuple[str, str], int]]:
    """Yield the trunks that are thinner than the mode at both their ends, with that count."""
    modal_counts = {
        (name, level): max(multimode(n for peer, n in counts.items() if levels[peer] == level))
        for name, counts in trunks.items()
        for level in {levels[peer] for peer in counts}
    }
    for name, counts in trunks.items():
        for peer, count in counts.items():
            expected = min(modal_counts[name, levels[peer]], modal_counts[peer, levels[name]])
            if count < expected and (levels[name], name) < (levels[peer], peer):
                yield (name, peer), expected


def _compare_with_similar_switches(
    trunks: _Trunks, levels: dict[str, int]
) -> Iterator[tuple[tuple[str, str], int]]:
    """Yield the upward trunks on which most comparable switches have more cables, with that count."""
    uppers = {
        name: [peer for peer in counts if levels[peer] > levels[name]]
        for name, counts in trunks.items()
    }
    for name in trunks:
        shared_counts = Counter(
            other
            for peer in uppers[name]
            for other in trunks[peer]
            if levels[other] == levels[name]
        )
        similar = [
            other
            for other, count in shared_counts.items()
            if count > MIN_SIMILARITY * (len(uppers[name]) + len(uppers[other]) - count)
        ]
        votes = Counter((peer, trunks[other][peer]) for other in similar for peer in uppers[other])
        for (peer, count), vote_count in votes.items():
            if 2 * vote_count > len(similar) and count > trunks[name][peer]:
                yield (name, peer), count


def find_degraded_cables(graph: PortGraph, loads_bps: Floats) -> list[DegradedCable]:
    """Return the degraded cables of the topology, by ascending all-to-all `loads_bps`."""
    switch_ports = {
        f"{port.node}:{port.number}": index
        for index, port in enumerate(graph.ports)
        if graph.topology.levels[port.node]
    }
    cables = []
    for link in summarize_topology(graph.topology)["degraded"]:
        ports = [switch_ports[end] for end in link["ends"] if end in switch_ports]
        load = _find_min_load(loads_bps, [*ports, *graph.reverse_ports[ports]])
        cables.append(DegradedCable(link["ends"], link["reason"], *load))
    return sorted(cables, key=_get_sort_key)


def _find_min_load(loads_bps: Floats, ports: list[int]) -> tuple[float | None, bool]:
    """Return the lowest load of `ports`, and whether it is that of the fabric."""
    load_bps = float(loads_bps[ports].min(initial=np.inf))
    return load_bps if load_bps < np.inf else None, math.isclose(load_bps, loads_bps.min())


def _get_sort_key(defect: ShortTrunk | DegradedCable) -> float:
    return defect.all_to_all_load_bps or np.inf

"""Follow the forwarding for many flows at once: their paths, and the routes on each link."""

from collections import Counter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from workloads.fabric_analysis.network.forwarding import Forwarding
from workloads.fabric_analysis.network.patterns import Patterns
from workloads.memory.state import NONE, Floats, Indices

MAX_BATCH_ENTRIES = 2**16
"""The table entries that `count_routes` follows at a time."""
HASH_MULTIPLIERS = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xBF58476D1CE4E5B9)


class RouteCounts(NamedTuple):
    """Counts of the ordered pairs of adapters in one plane. Under ECMP they are expected values."""

    by_port: Floats
    """The pairs whose route crosses each port and arrives."""
    unrouted: Counter[tuple[int, int]]
    """The pairs whose route ends early, by the switch where it does and the destination."""


def trace_paths(forwarding: Forwarding, patterns: Patterns) -> Indices:
    """Return the ports of `patterns` by pattern, flow and hop, padded with `NONE`.

    A flow that is idle or has no route has no hops.
    """
    graph = forwarding.graph
    sources, destinations, flow_hashes = (array.ravel() for array in patterns)
    flows = np.flatnonzero(sources != destinations)
    ports = graph.adapter_ports[sources[flows]]
    hops, unrouted = [(flows, ports)], [flows[:0]]
    while len(flows):
        switches = graph.receivers[ports]
        flows, switches = flows[switches != NONE], switches[switches != NONE]
        ports = _select_ports(
            forwarding.list_next_ports(switches, destinations[flows]), flow_hashes[flows]
        )
        unrouted.append(flows[ports == NONE])
        flows, ports = flows[ports != NONE], ports[ports != NONE]
        hops.append((flows, ports))
    paths = np.full((len(sources), max(1, len(hops) - 1)), NONE, np.int32)
    for hop, (flows, ports) in enumerate(hops[:-1]):
        paths[flows, hop] = ports
    paths[np.concatenate(unrouted)] = NONE
    return paths.reshape(*patterns.sources.shape, paths.shape[1])


def _select_ports(choices: Indices, flow_hashes: NDArray[np.uint64]) -> Indices:
    """Select a port in each row by rendezvous hashing, so that a failure moves no other flow."""
    if choices.shape[1] == 1:
        return choices[:, 0]
    scores = flow_hashes[:, np.newaxis] + choices.astype(np.uint64)
    for multiplier in HASH_MULTIPLIERS:
        scores *= multiplier
        scores ^= scores >> np.uint64(32)
    scores[choices == NONE] = 0
    return choices[np.arange(len(choices)), scores.argmax(axis=1)]


def find_path_minima(paths: Indices, port_values: Floats) -> Floats:
    """Return the lowest of `port_values` on each of `paths`, or infinity if it has no hops."""
    minima: Floats = np.append(port_values, np.inf)[paths].min(axis=-1)  # `NONE` indexes the last
    return minima


def count_routes(forwarding: Forwarding) -> RouteCounts:
    """Count the routes between all adapters of `forwarding`."""
    graph = forwarding.graph
    counts = RouteCounts(np.zeros(len(graph.ports)), Counter())
    adapters = np.arange(len(graph.adapter_ports), dtype=np.int32)
    batch_size = max(1, MAX_BATCH_ENTRIES // len(graph.switches))
    for start in range(0, len(adapters), batch_size):
        _add_routes(counts, forwarding, adapters[start : start + batch_size])
    return counts


def _add_routes(counts: RouteCounts, forwarding: Forwarding, destinations: Indices) -> None:
    """Add the routes to `destinations` to `counts`.

    Pairs that are at the same switch and have the same destination move together, so the arrays are
    indexed by destination and switch.
    """
    graph = forwarding.graph
    rows, switch_count = np.arange(len(destinations)), len(graph.switches)
    is_in_plane = graph.adapter_planes[destinations, np.newaxis] == graph.switch_planes
    pair_counts = is_in_plane * np.bincount(graph.adapter_switches, minlength=switch_count)
    pair_counts[rows, graph.adapter_switches[destinations]] -= 1
    pair_counts, steps = pair_counts.ravel().astype(float), []
    while len(entries := np.flatnonzero(pair_counts).astype(np.int32)):
        entry_rows, switches = np.divmod(entries, switch_count)
        choices = forwarding.list_next_ports(switches, destinations[entry_rows])
        choice_counts = (choices != NONE).sum(axis=1)
        for index in np.flatnonzero(choice_counts == 0):
            key = int(switches[index]), int(destinations[entry_rows[index]])
            counts.unrouted[key] += round(pair_counts[entries[index]])
        indices, columns = np.nonzero(choices != NONE)
        ports = choices[indices, columns]
        weights = pair_counts[entries[indices]] / choice_counts[indices]
        is_last = graph.receivers[ports] == NONE
        next_entries = entry_rows[indices] * switch_count + graph.receivers[ports].clip(0)
        pair_counts = np.bincount(next_entries, weights * ~is_last, len(pair_counts))
        steps.append((entries[indices], ports, weights, next_entries, is_last))

    # Backwards, so that a route counts only if it arrives.
    arrives = np.zeros(len(pair_counts), bool)
    for entries, ports, weights, next_entries, is_last in reversed(steps):
        arrives[entries] = is_last | arrives[next_entries]
        counts.by_port[:] += np.bincount(ports, weights * arrives[entries], len(graph.ports))
    arrives_by_source = arrives.reshape(-1, switch_count)[:, graph.adapter_switches]
    arrives_by_source[rows, destinations] = False
    counts.by_port[graph.adapter_ports] += arrives_by_source.sum(axis=0)

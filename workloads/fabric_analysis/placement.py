"""Search for the nodes that give a job the most bandwidth in random pairings of their adapters."""

from collections.abc import Iterator
from itertools import cycle, islice

import numpy as np
from msgspec import Struct
from scipy.sparse.csgraph import shortest_path

from analysis.intervals import Estimate, estimate
from topologies.parsing.host_lists import compress_host_list
from workloads.fabric_analysis.bisection import solve_patterns
from workloads.fabric_analysis.network.forwarding import Forwarding
from workloads.fabric_analysis.network.patterns import draw_pairings
from workloads.fabric_analysis.network.ports import PortGraph
from workloads.memory.state import Floats

SEARCH_FLOWS, CANDIDATE_FLOWS = 1_000_000, 4_000
"""The targets for the flows that the search solves in all, and for each candidate."""
MIN_PATTERNS, MAX_PATTERNS, MIN_CANDIDATES, MAX_CANDIDATES = 8, 64, 24, 400
RACK_FRACTIONS = (1, 1 / 2, 1 / 4)
"""Candidates take these fractions of each rack. Fewer nodes in a rack have more of its uplinks."""
MIN_GAIN_STANDARD_ERRORS = 2
"""A move with a smaller gain would mostly fit the search's own pairings."""
RANDOM_CHOICE_COUNT, PATTERNS_PER_CHOICE = 64, 4

type Nodes = tuple[int, ...]
"""Ascending indices into `Topology.endpoints`."""


class Placement(Struct, frozen=True):
    """Bandwidths are the mean payload rate that a node sends, with the fabric otherwise idle."""

    node_count: int
    host_list: str
    bandwidth_bps: float
    bandwidth_interval_bps: tuple[float, float]
    random_bandwidth_bps: float
    """For nodes that are chosen at random."""
    random_bandwidth_interval_bps: tuple[float, float]
    gain: float
    """`bandwidth_bps` over `random_bandwidth_bps`, less 1."""


def find_placement(forwarding: Forwarding, node_count: int, rng: np.random.Generator) -> Placement:
    """Return the best `node_count` nodes that the search finds, evaluated on other patterns."""
    graph = forwarding.graph
    nodes = _Search(forwarding, node_count, rng).find_best_nodes()
    pattern_count = RANDOM_CHOICE_COUNT * PATTERNS_PER_CHOICE
    best = estimate(_compute_bandwidths(forwarding, nodes, pattern_count, rng).mean(axis=1))
    choices = [_draw_nodes(graph, node_count, rng) for _ in range(RANDOM_CHOICE_COUNT)]
    random = estimate(
        _compute_bandwidths(forwarding, choice, PATTERNS_PER_CHOICE, rng).mean()
        for choice in choices
    )
    host_list = compress_host_list(graph.topology.endpoints[node] for node in nodes)
    gain = round(best.mean / random.mean - 1, 9) if random.mean else 0.0
    return Placement(node_count, host_list, *_split_estimate(best), *_split_estimate(random), gain)


def _split_estimate(mean: Estimate) -> tuple[float, tuple[float, float]]:
    return mean.mean, (max(mean.low, 0.0), mean.high)


def _compute_bandwidths(
    forwarding: Forwarding, nodes: Nodes, pattern_count: int, rng: np.random.Generator
) -> Floats:
    """Return the payload rates of `nodes` in `pattern_count` random pairings, by pattern and node."""
    graph = forwarding.graph
    adapters = np.flatnonzero(np.isin(graph.adapter_nodes, nodes)).astype(np.int32)
    rates = solve_patterns(forwarding, draw_pairings(graph, adapters, pattern_count, rng))
    first_adapters = np.unique(graph.adapter_nodes[adapters], return_index=True)[1]
    return np.add.reduceat(rates.shared_bps, first_adapters, axis=1) * graph.topology.efficiency


def _draw_nodes(graph: PortGraph, count: int, rng: np.random.Generator) -> Nodes:
    return tuple(sorted(rng.choice(np.unique(graph.adapter_nodes), count, replace=False).tolist()))


class _Search:
    """Fills neighboring racks in several ways, then moves nodes of the best by hill climbing."""

    def __init__(self, forwarding: Forwarding, node_count: int, rng: np.random.Generator) -> None:
        self._forwarding, self._node_count, self._rng = forwarding, node_count, rng
        graph = forwarding.graph
        self._node_rates_bps = np.bincount(
            graph.adapter_nodes, graph.rates_bps[graph.adapter_ports]
        )
        nodes, first_adapters = np.unique(graph.adapter_nodes, return_index=True)
        self._racks: dict[int, list[int]] = {}
        for index in np.argsort(-self._node_rates_bps[nodes], kind="stable"):
            switch = int(graph.adapter_switches[first_adapters[index]])
            self._racks.setdefault(switch, []).append(int(nodes[index]))
        flow_count = node_count * len(graph.adapter_ports) // len(nodes)
        self._pattern_count = int(
            np.clip(CANDIDATE_FLOWS // flow_count, MIN_PATTERNS, MAX_PATTERNS)
        )
        candidate_count = SEARCH_FLOWS // (flow_count * self._pattern_count)
        self._candidate_count = int(np.clip(candidate_count, MIN_CANDIDATES, MAX_CANDIDATES))
        self._pattern_seed = rng.integers(2**63)
        self._bandwidths: dict[Nodes, Floats] = {}

    def find_best_nodes(self) -> Nodes:
        fillings = islice(self._iterate_fillings(), self._candidate_count // 2)
        best = max(fillings, key=lambda nodes: self._evaluate(nodes).mean())
        moves = cycle([self._move_between_racks, self._replace_slowest_nodes])
        for move in islice(moves, self._candidate_count - len(self._bandwidths)):
            candidate = move(best)
            gains = (self._evaluate(candidate) - self._evaluate(best)).mean(axis=1)
            if gains.mean() > MIN_GAIN_STANDARD_ERRORS * gains.std(ddof=1) / len(gains) ** 0.5:
                best = candidate
        return best

    def _evaluate(self, nodes: Nodes) -> Floats:
        """Return the bandwidths of `nodes`, rounded so that equal ones tie."""
        if nodes not in self._bandwidths:
            rng = np.random.default_rng(self._pattern_seed)  # the same pairings for each candidate
            bandwidths = _compute_bandwidths(self._forwarding, nodes, self._pattern_count, rng)
            self._bandwidths[nodes] = bandwidths.round()
        return self._bandwidths[nodes]

    def _iterate_fillings(self) -> Iterator[Nodes]:
        """Yield nodes from the racks nearest to each rack, the fastest rack first, and random ones."""
        graph = self._forwarding.graph
        adjacency = graph.build_adjacency(graph.is_up).tocsr()
        rates_bps = {
            switch: self._node_rates_bps[nodes[: self._node_count]].sum()
            for switch, nodes in self._racks.items()
        }
        switches = sorted(self._racks, key=rates_bps.__getitem__, reverse=True)
        for start in switches:
            distances = shortest_path(adjacency, unweighted=True, indices=start)
            racks = [self._racks[switch] for switch in sorted(switches, key=distances.__getitem__)]
            for fraction in RACK_FRACTIONS:
                order = [node for rack in racks for node in rack[: round(fraction * len(rack))]]
                order += [node for rack in racks for node in rack[round(fraction * len(rack)) :]]
                fastest_first = sorted(order, key=self._node_rates_bps.__getitem__, reverse=True)
                for nodes in (order, fastest_first):
                    yield tuple(sorted(nodes[: self._node_count]))
            yield _draw_nodes(graph, self._node_count, self._rng)  # scattered nodes share few links

    def _replace_slowest_nodes(self, nodes: Nodes) -> Nodes:
        """Return `nodes` with up to a quarter, the slowest, replaced by random free nodes."""
        free = np.setdiff1d(self._forwarding.graph.adapter_nodes, nodes)
        count = min(int(self._rng.integers(len(nodes) // 4 + 1)) + 1, len(free))
        kept = np.array(nodes)[self._evaluate(nodes).mean(axis=0).argsort(kind="stable")[count:]]
        return tuple(np.union1d(kept, self._rng.choice(free, count, replace=False)).tolist())

    def _move_between_racks(self, nodes: Nodes) -> Nodes:
        """Return `nodes` with some of one rack replaced by free nodes of a random rack."""
        selected, rng = set(nodes), self._rng
        used = [rack for nodes in self._racks.values() if (rack := sorted(selected & set(nodes)))]
        free = [rack for nodes in self._racks.values() if (rack := sorted(set(nodes) - selected))]
        if not free:
            return nodes
        source, target = used[rng.integers(len(used))], free[rng.integers(len(free))]
        count = rng.integers(1, min(len(source), len(target)) + 1)
        selected ^= {
            *rng.choice(source, count, False).tolist(),
            *rng.choice(target, count, False).tolist(),
        }
        return tuple(sorted(selected))

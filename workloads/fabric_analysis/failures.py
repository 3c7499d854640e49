"""Fail each switch and each cable in turn: the bandwidth that is lost, and the nodes cut off."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from analysis.intervals import estimate
from workloads.fabric_analysis.network.connectivity import CutOffFinder
from workloads.fabric_analysis.network.forwarding import Forwarding
from workloads.fabric_analysis.network.paths import find_path_minima, trace_paths
from workloads.fabric_analysis.network.patterns import Patterns
from workloads.fabric_analysis.network.ports import DirectedLink
from workloads.memory.flow_sets import (
    PathChanges,
    compute_max_min_differences,
    compute_max_min_rates,
)
from workloads.memory.state import NONE, Floats, Indices


class Effort(NamedTuple):
    """Limits on the work for one kind of failure. They depend on the fabric's size alone."""

    min_patterns: int
    max_patterns: int
    pattern_flows: int
    """The target for patterns times adapters."""
    min_failures: int
    failure_adapters: int
    """The target for failures times adapters."""

    def count_patterns(self, adapter_count: int) -> int:
        return min(max(self.pattern_flows // adapter_count, self.min_patterns), self.max_patterns)

    def count_failures(self, adapter_count: int) -> int:
        return max(self.failure_adapters // adapter_count, self.min_failures)


SWITCH_EFFORT = Effort(8, 64, 10_000, 48, 60_000)
CABLE_EFFORT = Effort(48, 128, 80_000, 96, 120_000)
"""A cable carries few flows of a pattern, so it needs more patterns. Each is cheaper to solve."""


class Failure(Struct, frozen=True, omit_defaults=True):
    """The effect of one failure, after the broken routes are recomputed."""

    bandwidth_loss: float
    """As a fraction of the effective bisection bandwidth. It is negative for a gain."""
    bandwidth_loss_interval: tuple[float, float]
    cut_off_nodes: list[str]
    route_count: float
    """The routes through it before the failure. Those of a cable count in both directions."""
    switch: str | None = None
    cable: DirectedLink | None = None


class FailureRanking(Struct, frozen=True):
    """The failures of one kind that were computed, by descending loss."""

    failures: list[Failure]
    candidate_count: int
    """If it exceeds their number, they are the most loaded, those that cut off most, and a sample."""
    pattern_count: int


def rank_switch_failures(
    forwarding: Forwarding, pairings: Patterns, route_counts: Floats, rng: np.random.Generator
) -> FailureRanking:
    """Rank the switches, by the first patterns of `pairings`. `rng` draws a sample of many."""
    graph = forwarding.graph
    ports = np.flatnonzero(graph.is_up & (graph.senders != NONE)).astype(np.int32)
    switches, starts = np.unique(graph.senders[ports], return_index=True)
    down_ports, finder = np.split(ports, starts[1:]), CutOffFinder(graph)
    adapters = [finder.find_adapters_behind_switch(ports) for ports in down_ports]
    candidates = _Candidates(
        down_ports,
        np.add.reduceat(route_counts[ports], starts),
        adapters,
        list(map(finder.list_nodes, adapters)),
        lambda index: (graph.switches[switches[index]], None),
    )
    return _rank_failures(forwarding, pairings, candidates, SWITCH_EFFORT, rng)


def rank_cable_failures(
    forwarding: Forwarding, pairings: Patterns, route_counts: Floats, rng: np.random.Generator
) -> FailureRanking:
    """Rank the cables, by the first patterns of `pairings`. `rng` draws a sample of many."""
    graph = forwarding.graph
    is_first_end = np.where(
        graph.is_between_switches,
        np.arange(len(graph.ports)) < graph.reverse_ports,
        graph.senders == NONE,
    )
    ports = np.flatnonzero(graph.is_up & is_first_end).astype(np.int32)
    finder = CutOffFinder(graph)
    adapters = [finder.find_adapters_behind_cable(port) for port in ports.tolist()]
    candidates = _Candidates(
        list(ports[:, np.newaxis]),
        route_counts[ports] + route_counts[graph.reverse_ports[ports]],
        adapters,
        list(map(finder.list_nodes, adapters)),
        lambda index: (None, graph.describe_link(ports[index])),
    )
    return _rank_failures(forwarding, pairings, candidates, CABLE_EFFORT, rng)


class _Candidates(NamedTuple):
    """The failures of one kind. Each field is indexed by failure."""

    down_ports: list[Indices]
    route_counts: Floats
    cut_off_adapters: list[Indices]
    cut_off_nodes: list[list[str]]
    get_subject: Callable[[int], tuple[str | None, DirectedLink | None]]
    """The fields `switch` and `cable` of its `Failure`."""

    def select(self, count: int, rng: np.random.Generator) -> list[int]:
        """Return `count` failures, of which `rng` draws a third.

        The others carry the most routes, or (up to a third) cut off several nodes.
        """
        node_counts = np.array([len(nodes) for nodes in self.cut_off_nodes])
        by_nodes = np.argsort(-node_counts, kind="stable")[: count // 3]
        by_routes = np.argsort(-self.route_counts, kind="stable")
        ranked = [*by_nodes[node_counts[by_nodes] > 1], *by_routes]
        selected = [*dict.fromkeys(ranked)][: count - count // 3]
        return sorted([*dict.fromkeys([*selected, *rng.permutation(len(by_routes))])][:count])


def _rank_failures(
    forwarding: Forwarding,
    pairings: Patterns,
    candidates: _Candidates,
    effort: Effort,
    rng: np.random.Generator,
) -> FailureRanking:
    adapter_count = len(forwarding.graph.adapter_ports)
    pairings = pairings.select(slice(effort.count_patterns(adapter_count)))
    selected = candidates.select(effort.count_failures(adapter_count), rng)
    # Cut-off adapters count as lost, or the local traffic of a split fabric could make it a gain.
    adapter_ports = forwarding.graph.adapter_ports
    down_ports = [
        np.union1d(candidates.down_ports[index], adapter_ports[candidates.cut_off_adapters[index]])
        for index in selected
    ]
    losses = _compute_losses(forwarding, pairings, down_ports)
    failures = []
    for index, loss in zip(selected, map(estimate, losses.round(12)), strict=True):
        interval, nodes = (loss.low, min(loss.high, 1.0)), candidates.cut_off_nodes[index]
        route_count, subject = float(candidates.route_counts[index]), candidates.get_subject(index)
        failures.append(Failure(loss.mean, interval, nodes, route_count, *subject))
    failures.sort(key=lambda failure: (-failure.bandwidth_loss, -len(failure.cut_off_nodes)))
    return FailureRanking(failures, len(candidates.down_ports), len(pairings.sources))


def _compute_losses(forwarding: Forwarding, pairings: Patterns, failures: list[Indices]) -> Floats:
    """Return the fraction of the effective bisection bandwidth lost, by failure and pattern.

    Each of `failures` lists a port of each cable that is down. All of them get the same `pairings`,
    and only the flows that they affect are solved again.
    """
    rates_bps = forwarding.graph.rates_bps
    paths = trace_paths(forwarding, pairings)
    weights = 1 / find_path_minima(paths, rates_bps)
    mean_total = (compute_max_min_rates(paths, rates_bps) * weights).sum(axis=1).mean()
    changes = _reroute_flows(forwarding, pairings, paths, failures)
    rows, flows = np.divmod(changes.flows, paths.shape[1])
    differences = []
    for row in range(len(paths)):
        indices = np.flatnonzero(rows == row)
        row_changes = PathChanges(
            changes.scenarios[indices], flows[indices], changes.paths[indices]
        )
        differences.append(
            compute_max_min_differences(
                paths[row], rates_bps, weights[row], row_changes, len(failures)
            )
        )
    losses: Floats = 0.0 - np.transpose(differences) / (mean_total or 1)
    return losses


def _reroute_flows(
    forwarding: Forwarding, pairings: Patterns, paths: Indices, failures: list[Indices]
) -> PathChanges:
    """Return the new paths of the flows that cross each of `failures`, over all `pairings`."""
    graph = forwarding.graph
    hop_order = np.argsort(paths.ravel(), kind="stable")
    first_hops = np.searchsorted(paths.ravel()[hop_order], np.arange(len(graph.ports) + 1))
    scenarios, flows, new_paths = [], [], []
    for scenario, down_ports in enumerate(failures):
        ports = np.concatenate([down_ports, graph.reverse_ports[down_ports]])
        hops = np.concatenate([hop_order[first_hops[p] : first_hops[p + 1]] for p in ports])
        crossing = np.unique(hops // paths.shape[2]).astype(np.int32)
        crossing_flows = pairings.select_flows(crossing)
        (rerouted,) = trace_paths(forwarding.repair_routes(down_ports), crossing_flows)
        rerouted[np.isin(rerouted[:, 0], ports)] = NONE  # the source's own cable is down
        scenarios.append(np.full(len(crossing), scenario, np.int32))
        flows.append(crossing)
        new_paths.append(rerouted)
    max_hops = max(rerouted.shape[1] for rerouted in new_paths)
    padded = [
        np.pad(p, ((0, 0), (0, max_hops - p.shape[1])), constant_values=NONE) for p in new_paths
    ]
    return PathChanges(np.concatenate(scenarios), np.concatenate(flows), np.concatenate(padded))

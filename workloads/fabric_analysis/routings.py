"""What one set of routes gives on a fabric, and the same under each of OpenSM's engines."""

from typing import NamedTuple

import numpy as np
from msgspec import Struct

from analysis.intervals import Estimate
from workloads.fabric_analysis.bisection import (
    FlowRates,
    estimate_credit_bisection,
    estimate_max_min_bisection,
    solve_patterns,
)
from workloads.fabric_analysis.network.forwarding import Forwarding
from workloads.fabric_analysis.network.paths import RouteCounts, count_routes
from workloads.fabric_analysis.network.patterns import Patterns
from workloads.fabric_analysis.thresholds import (
    Saturation,
    Threshold,
    find_all_to_all_saturation,
    find_permutation_saturation,
    find_shift_saturation,
)

CREDIT_FLOWS, MIN_CREDIT_PATTERNS, MAX_CREDIT_PATTERNS = 10_000, 8, 64


class Bisection(Struct, frozen=True):
    """An effective bisection bandwidth, with its 95% interval."""

    mean: float
    interval: tuple[float, float]
    pattern_count: int

    @classmethod
    def from_estimate(cls, estimate: Estimate) -> Bisection:
        return cls(estimate.mean, (estimate.low, estimate.high), estimate.repeats)


class RoutingResult(Struct, frozen=True):
    """The figures of one set of routes."""

    max_min: Bisection
    credit: Bisection | None
    """Over the patterns for which the solver converges. None if too few do."""
    credit_pattern_count: int
    """Those that were to be solved."""
    thresholds: list[Threshold]
    """By ascending load."""
    unrouted_pair_count: int


class RoutingEvaluation(NamedTuple):
    """A result, with the arrays that it was computed from."""

    result: RoutingResult
    route_counts: RouteCounts
    rates: FlowRates
    saturations: list[Saturation]
    """In the order of the result's thresholds."""


def evaluate_routing(forwarding: Forwarding, pairings: Patterns, seed: int) -> RoutingEvaluation:
    """Evaluate `forwarding` on `pairings`. The same `seed` gives the same other patterns."""
    graph, rng = forwarding.graph, np.random.default_rng(seed)
    route_counts, rates = count_routes(forwarding), solve_patterns(forwarding, pairings)
    saturations = [
        find_all_to_all_saturation(graph, route_counts.by_port),
        find_shift_saturation(forwarding, rng),
        find_permutation_saturation(forwarding, rng),
    ]
    saturations = [item for item in saturations if item.threshold.flow_count]  # some are routed
    saturations.sort(key=lambda item: float(f"{item.threshold.load_bps:.9g}"))
    credit_count = CREDIT_FLOWS // len(graph.adapter_ports)
    credit_pairings = pairings.select(
        slice(np.clip(credit_count, MIN_CREDIT_PATTERNS, MAX_CREDIT_PATTERNS))
    )
    credit = estimate_credit_bisection(forwarding, credit_pairings)
    result = RoutingResult(
        Bisection.from_estimate(estimate_max_min_bisection(pairings, rates)),
        Bisection.from_estimate(credit) if credit else None,
        len(credit_pairings.sources),
        [item.threshold for item in saturations],
        route_counts.unrouted.total(),
    )
    return RoutingEvaluation(result, route_counts, rates, saturations)

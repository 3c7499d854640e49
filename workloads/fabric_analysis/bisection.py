"""Effective bisection bandwidth: the mean of a flow's rate over its rate alone, in random pairings."""

from typing import NamedTuple

import numpy as np

from analysis.intervals import Estimate, estimate
from workloads.fabric_analysis.network.forwarding import Forwarding
from workloads.fabric_analysis.network.paths import find_path_minima, trace_paths
from workloads.fabric_analysis.network.patterns import Patterns
from workloads.memory.flow_sets import compute_credit_rates, compute_max_min_rates
from workloads.memory.state import Floats

CREDIT_LIMITS = 1000, 1e9
"""The credit solver's `max_steps` and `max_elimination_work`. They bound a pattern to about 1 s."""
MIN_CONVERGED_FRACTION = 0.75
"""With fewer converged patterns, their mean could be far from that of all."""


class FlowRates(NamedTuple):
    """Rates on the wire, by pattern and flow."""

    shared_bps: Floats
    """0 for a flow that is idle or has no route."""
    alone_bps: Floats
    """Infinite for such a flow."""

    @property
    def shares(self) -> Floats:
        return self.shared_bps / self.alone_bps


def solve_patterns(forwarding: Forwarding, patterns: Patterns) -> FlowRates:
    """Return the max-min rates of `patterns`."""
    rates_bps, shared, alone = forwarding.graph.rates_bps, [], []
    for batch in patterns.iterate_batches():
        paths = trace_paths(forwarding, batch)
        shared.append(compute_max_min_rates(paths, rates_bps))
        alone.append(find_path_minima(paths, rates_bps))
    return FlowRates(np.concatenate(shared), np.concatenate(alone))


def compute_pattern_means(patterns: Patterns, values: Floats) -> Floats:
    """Return each pattern's mean of `values`, which are 0 for the idle adapters of `patterns`."""
    flow_counts = (patterns.sources != patterns.destinations).sum(axis=1)
    means: Floats = values.sum(axis=1) / flow_counts
    return means


def estimate_fraction(values: Floats) -> Estimate:
    """Return the mean of `values`, which lie between 0 and 1, as its interval does."""
    mean = estimate(values)
    return mean._replace(low=max(mean.low, 0.0), high=min(mean.high, 1.0))


def estimate_max_min_bisection(patterns: Patterns, rates: FlowRates) -> Estimate:
    """Return the effective bisection bandwidth of the pairings `patterns`, which have `rates`."""
    return estimate_fraction(compute_pattern_means(patterns, rates.shares))


def estimate_credit_bisection(forwarding: Forwarding, patterns: Patterns) -> Estimate | None:
    """Return the effective bisection bandwidth under credits, over the `patterns` that converge.

    Return None if fewer than `MIN_CONVERGED_FRACTION` of them do.
    """
    rates_bps, means = forwarding.graph.rates_bps, []
    pattern_count = len(patterns.sources)
    for index in range(pattern_count):
        pattern = patterns.select(slice(index, index + 1))
        paths = trace_paths(forwarding, pattern)
        shared_bps = compute_credit_rates(paths[0], rates_bps, CREDIT_LIMITS)
        if shared_bps is not None:
            shares = shared_bps / find_path_minima(paths, rates_bps)
            means.append(compute_pattern_means(pattern, shares)[0])
        elif index + 1 - len(means) > (1 - MIN_CONVERGED_FRACTION) * pattern_count:
            return None
    return estimate_fraction(np.array(means))

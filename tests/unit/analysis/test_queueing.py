"""Processor sharing and contention thresholds."""

import math
import random
from itertools import accumulate
from statistics import fmean

import pytest
from hypothesis import given
from hypothesis import strategies as st

from analysis.queueing import (
    RampThreshold,
    compute_poisson_slowdown,
    compute_poisson_threshold,
    estimate_threshold,
    find_threshold,
    simulate_processor_sharing,
)


def test_processor_sharing_response_times():
    assert simulate_processor_sharing([0, 0.5, 10], 1) == pytest.approx([1.5, 1.5, 1])
    assert simulate_processor_sharing([0, 0], 1, width=2) == pytest.approx([2, 2])


@pytest.mark.parametrize("width", [1, 2, 2.5])
def test_poisson_slowdown_matches_simulation(width):
    rng = random.Random(1)
    arrivals = list(accumulate(rng.expovariate(0.6) for _ in range(100_000)))
    simulated = fmean(simulate_processor_sharing(arrivals, 1, width)) / width
    assert simulated == pytest.approx(compute_poisson_slowdown(0.6, width), rel=0.03)


def test_threshold_is_interpolated_between_close_steps():
    loads = [0.2, 0.45, 0.7]
    threshold = find_threshold(loads, [1 / (1 - load) for load in loads], 2, max_load=1)
    assert threshold[:3] == pytest.approx((0.5, 0.45, 0.7))
    assert compute_poisson_threshold(2) == pytest.approx(0.5)


def test_interval_is_separate_from_bracket():
    repeats = [RampThreshold(load, 0.4, 0.6, max_load=1) for load in (0.49, 0.5, 0.51)]
    threshold = estimate_threshold(repeats)
    half_width = 4.303 * 0.01 / math.sqrt(3)  # Student's t for 2 degrees of freedom
    assert threshold.estimate[:3] == pytest.approx((0.5, 0.5 - half_width, 0.5 + half_width), 1e-4)
    assert threshold.describe_bracket("{:.0%}") == "The steps bracket it between 40% and 60%."


def test_interval_ends_at_max_load():
    repeats = [RampThreshold(load, 0.9, 0.98, max_load=0.98) for load in (0.94, 0.98)]
    assert estimate_threshold(repeats).estimate.high == 0.98


@pytest.mark.parametrize(
    ("loads", "slowdowns", "bracket", "reason"),
    [
        ([0.5, 0.7], [1, 1.5], (0.7, 0.98), "the limit is not reached"),
        ([0.5, 0.7], [3, 9], (0, 0.5), "the first step exceeds the limit"),
        ([0.1, 0.6], [1, 9], (0.1, 0.6), "the steps are too far apart"),
        ([0.9, 2], [1, 9], (0.9, 0.98), "the steps are too far apart"),
    ],
)
def test_unresolved_threshold_has_only_a_bracket(loads, slowdowns, bracket, reason):
    threshold = estimate_threshold([find_threshold(loads, slowdowns, 2, max_load=0.98)])
    assert threshold.estimate is None
    assert (threshold.low, threshold.high) == bracket
    assert threshold.format_cell("{}") == f"unresolved: {reason}"


def test_short_overloaded_step_does_not_raise_threshold():
    assert find_threshold([0.9, 1.03, 1.1], [1, 4, 9], 5, max_load=0.98).load == 0.98


@given(
    st.dictionaries(st.floats(0.01, 2), st.floats(1, 50), min_size=1, max_size=9),
    st.floats(1.01, 20),
    st.floats(0.1, 1),
)
def test_threshold_is_within_bracket_and_max_load(steps, factor, max_load):
    threshold = find_threshold(list(steps), list(steps.values()), factor, max_load)
    assert 0 <= threshold.low <= threshold.high <= max_load
    if threshold.unresolved_reason:
        assert math.isnan(threshold.load)
    else:
        assert threshold.low <= threshold.load <= threshold.high <= threshold.low + 0.261

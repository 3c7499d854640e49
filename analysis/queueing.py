"""Contention thresholds: from a load ramp, and from queueing theory."""

import heapq
import math
from collections import Counter
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

lazy from scipy.optimize import brentq

from analysis.intervals import Estimate, NumberStyle, estimate, get_formatter

MAX_INTERPOLATION_GAP = 0.26
"""No threshold is interpolated between steps that differ by more than this fraction of capacity."""


class RampThreshold(NamedTuple):
    """The load at which one ramp crosses the slowdown limit, and the bracket that contains it."""

    load: float
    """NaN if the steps do not resolve it."""
    low: float
    """The highest step within the limit, or 0."""
    high: float
    """The next step, or `max_load` if that is lower or the ramp has ended."""
    max_load: float
    """The highest load that the bottleneck can sustain."""
    unresolved_reason: str = ""

    def scale(self, factor: float) -> RampThreshold:
        """Return a copy with all loads multiplied by `factor`, which converts their unit."""
        loads = (self.load, self.low, self.high, self.max_load)
        load, low, high, max_load = (factor * value for value in loads)
        return RampThreshold(load, low, high, max_load, self.unresolved_reason)


def find_threshold(
    loads: Sequence[float], slowdowns: Sequence[float], factor: float, max_load: float
) -> RampThreshold:
    """Return the highest load, up to `max_load`, at which the slowdown is at most `factor`.

    `loads` (fractions of capacity) and `slowdowns` hold a value for each step. Between two close
    steps, 1/slowdown is interpolated, since it is linear in the load under processor sharing. Above
    `max_load` the queue grows without bound, even if a step is too short to show that.
    """
    steps = sorted(zip(loads, slowdowns, strict=True))
    indices_within = [index for index, (_, slowdown) in enumerate(steps) if slowdown <= factor]
    if not indices_within:
        high = min(steps[0][0], max_load)
        if high == 0:
            return RampThreshold(0.0, 0.0, 0.0, max_load)
        return RampThreshold(math.nan, 0.0, high, max_load, "the first step exceeds the limit")
    index = indices_within[-1]
    low, low_slowdown = steps[index]
    if low >= max_load:
        return RampThreshold(max_load, max_load, max_load, max_load)
    if index == len(steps) - 1:
        return RampThreshold(math.nan, low, max_load, max_load, "the limit is not reached")
    next_load, next_slowdown = steps[index + 1]
    high = min(next_load, max_load)
    if next_load - low > MAX_INTERPOLATION_GAP:
        return RampThreshold(math.nan, low, high, max_load, "the steps are too far apart")
    fraction = (1 / low_slowdown - 1 / factor) / (1 / low_slowdown - 1 / next_slowdown)
    return RampThreshold(min(low + fraction * (next_load - low), high), low, high, max_load)


class Threshold(NamedTuple):
    """The mean threshold of a ramp's repeats."""

    estimate: Estimate | None
    """None unless every repeat resolves it. Its interval covers the repeats, and not the steps."""
    low: float
    high: float
    """`low` and `high` are the means of the repeats' brackets, so they bracket the mean."""
    is_at_max_load: bool
    """The bottleneck's throughput, and not the slowdown, determines it in every repeat."""
    unresolved_reason: str

    def is_below(self, other: Threshold) -> bool:
        """Return whether the bracket lies entirely below that of `other`."""
        return self.high < other.low

    def format_bracket(self, style: NumberStyle) -> str:
        """Format the bracket for a table cell, each number in `style`."""
        format_number = get_formatter(style)
        return f"{format_number(self.low)!s} to {format_number(self.high)!s}"

    def format_cell(self, style: NumberStyle) -> str:
        """Format the estimate in `style` for a table cell, or else the reason why there is none."""
        if self.estimate:
            return self.estimate.format_cell(style)
        return f"unresolved: {self.unresolved_reason}"

    def describe_bracket(self, style: NumberStyle) -> str:
        """Return a sentence on what the steps resolve, each number in `style`."""
        format_number = get_formatter(style)
        low, high = str(format_number(self.low)), str(format_number(self.high))
        if not self.estimate:
            return (
                f"It lies between {low} and {high}; {self.unresolved_reason}, so add `loads` there."
            )
        if low == high:
            return f"The slowdown stays within the limit up to {high}."
        return f"The steps bracket it between {low} and {high}."


def estimate_threshold(repeats: Sequence[RampThreshold]) -> Threshold:
    """Return the mean of `repeats`. Its interval ends at 0 and at their highest `max_load`."""
    low, high = fmean(ramp.low for ramp in repeats), fmean(ramp.high for ramp in repeats)
    if reasons := [ramp.unresolved_reason for ramp in repeats if ramp.unresolved_reason]:
        reason, count = Counter(reasons).most_common(1)[0]
        if count < len(repeats):
            reason += f" in {count} of {len(repeats)} repeats"
        return Threshold(None, low, high, False, reason)
    load = estimate(ramp.load for ramp in repeats)
    if load.repeats > 1:
        max_load = max(ramp.max_load for ramp in repeats)
        load = load._replace(low=max(load.low, 0.0), high=min(load.high, max_load))
    return Threshold(load, low, high, all(ramp.load == ramp.max_load for ramp in repeats), "")


def simulate_processor_sharing(
    arrivals: Sequence[float], service_s: float, width: float = 1
) -> list[float]:
    """Return the exact response times of equal jobs on an ideally shared link.

    `arrivals` are ascending times. `service_s` is a job's time at the link's full rate. One job can
    use at most 1/`width` of the link.
    """
    responses_s = [0.0] * len(arrivals)
    # Virtual time is the service that a job would have received if it had always been active.
    active_jobs: list[tuple[float, int]] = []  # a heap of (virtual finish time, job index)
    now_s = virtual_time_s = 0.0
    for job_index, arrival_s in enumerate([*arrivals, math.inf]):
        while active_jobs:
            share = 1 / max(len(active_jobs), width)
            finish_s = now_s + (active_jobs[0][0] - virtual_time_s) / share
            if finish_s > arrival_s:
                virtual_time_s += (arrival_s - now_s) * share
                break
            now_s = finish_s
            virtual_time_s, finished_index = heapq.heappop(active_jobs)
            responses_s[finished_index] = now_s - arrivals[finished_index]
        now_s = arrival_s
        heapq.heappush(active_jobs, (virtual_time_s + service_s, job_index))
    return responses_s


def compute_poisson_slowdown(utilization: float, width: float = 1) -> float:
    """Return the steady-state mean slowdown of Poisson arrivals on a shared link.

    With `width` 1 this is 1 / (1 - `utilization`). Otherwise n jobs are served at a total rate of
    min(n / `width`, 1).
    """
    if utilization >= 1:
        return math.inf
    weights = [1.0]  # unnormalized state probabilities, by job count; a geometric tail follows
    for job_count in range(1, math.ceil(width) + 1):
        weights.append(weights[-1] * utilization / min(job_count / width, 1))
    tail_weight = weights[-1] * (utilization / (1 - utilization))
    weighted_jobs = sum(job_count * weight for job_count, weight in enumerate(weights))
    weighted_jobs += tail_weight * (len(weights) - 1 + 1 / (1 - utilization))
    return weighted_jobs / (sum(weights) + tail_weight) / (utilization * width)


def compute_poisson_threshold(factor: float, width: float = 1) -> float:
    """Return the utilization at which `compute_poisson_slowdown` for `width` equals `factor`."""

    def compute_excess(utilization: float) -> float:
        return compute_poisson_slowdown(utilization, width) - factor

    return float(brentq(compute_excess, 1e-9, 1 - 1e-9))

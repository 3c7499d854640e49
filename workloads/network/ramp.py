"""The open-loop load ramp with which workloads find their contention threshold.

Each step is a trial of fixed length with a `load`. The step with load 0 gives the unloaded response
time.
"""

import math
import random
from collections.abc import Sequence
from typing import Annotated, Literal

import numpy as np
import pandas as pd
from msgspec import Meta

from analysis.queueing import RampThreshold, find_threshold

Arrivals = Literal["paced", "poisson"]
Slowdown = Annotated[float, Meta(gt=1, le=1000)]
"""The largest multiple of the unloaded response time that counts as free of contention."""
Load = Annotated[float, Meta(ge=0.01, le=10)]
"""Offered load, as a fraction of the capacity."""


def generate_arrival_times(kind: Arrivals, count: int, mean_gap_s: float, seed: int) -> list[float]:
    """Return `count` ascending arrival times of the process `kind`, `mean_gap_s` apart on average.

    Poisson arrivals are drawn with `seed`, conditioned on `count` so that the offered load is exact.
    """
    if kind == "paced":
        return [index * mean_gap_s for index in range(count)]
    rng = random.Random(seed)
    return sorted(rng.uniform(0, count * mean_gap_s) for _ in range(count))


def shorten_step(step_length: int) -> int:
    """Return the length that replaces `step_length` in a step whose arrivals cannot queue.

    Such a step is in its steady state from the first arrival.
    """
    return math.ceil(step_length / 3)


def compute_response_metrics(responses_s: Sequence[float]) -> dict[str, float]:
    """Return the mean and the 99th percentile of `responses_s`, as the metrics of a step."""
    return {
        "mean_response_s": float(np.mean(responses_s)),
        "p99_response_s": float(np.percentile(responses_s, 99)),
    }


def select_loaded_steps(trials: pd.DataFrame) -> pd.DataFrame:
    """Return the `trials` above load 0, with the columns `slowdown` and `p99_slowdown` added.

    Both are relative to the mean unloaded response time of the same group.
    """
    unloaded_by_group = trials[trials["load"] == 0].set_index("group")["mean_response_s"]
    steps = trials[trials["load"] > 0]
    unloaded_s = steps["group"].map(unloaded_by_group)
    return steps.assign(
        slowdown=steps["mean_response_s"] / unloaded_s,
        p99_slowdown=steps["p99_response_s"] / unloaded_s,
    )


def compute_max_loads(
    steps: pd.DataFrame, goodput_loads: pd.Series[float], carried_loads: pd.Series[float]
) -> pd.Series[float]:
    """Return, for each of `steps`, the highest load that the bottleneck of its ramp can sustain.

    That is `goodput_loads`, or the highest of the overloaded steps' `carried_loads` if it is lower.
    """
    overloaded_loads = carried_loads.where(steps["load"] > 1)
    return goodput_loads.clip(upper=overloaded_loads.groupby(steps["group"]).transform("max"))


def find_thresholds(
    steps: pd.DataFrame, factor: float, slowdown_column: str = "slowdown"
) -> list[RampThreshold]:
    """Return, for each group in `steps`, the load at which `slowdown_column` reaches `factor`.

    The column `max_load` limits it.
    """
    return [
        find_threshold(
            list(ramp["load"]), list(ramp[slowdown_column]), factor, float(ramp["max_load"].iloc[0])
        )
        for _, ramp in steps.groupby("group")
    ]

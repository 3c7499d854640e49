"""The metrics among the columns of `trials.csv`, and their samples."""

import math
from collections.abc import Container
from typing import Literal

import numpy as np
import pandas as pd

from analysis.storage.schema import RUNNER_COLUMNS
from topologies.model import TIERS

Direction = Literal["lower", "higher"]

PORT_METRICS = frozenset({*(f"{tier}_tier_bytes" for tier in TIERS), "background_bps"})
NON_METRIC_COLUMNS = RUNNER_COLUMNS - PORT_METRICS
"""The runner's columns that identify a trial, or check its validity."""
DIRECTION_BY_SUFFIX: dict[str, Direction] = {"_s": "lower", "_bps": "higher", "_hz": "higher"}
DIRECTION_BY_NAME: dict[str, Direction | None] = {
    **dict.fromkeys(("fairness", "maps_on_host", "tolerance_level"), "higher"),
    **dict.fromkeys(("chance_of_loss", "blocks_sharing_a_host", "ideal_slowdown"), "lower"),
    **dict.fromkeys(("off_host_bytes", "retries", "stale_jobs"), "lower"),
    **dict.fromkeys(("background_bps", "offered_bps", "job_rate_hz"), None),  # loads
}


def get_direction(metric: str) -> Direction | None:
    """Return the direction in which `metric` improves, or None if it has none."""
    by_suffix = (value for suffix, value in DIRECTION_BY_SUFFIX.items() if metric.endswith(suffix))
    return DIRECTION_BY_NAME.get(metric, next(by_suffix, None))


def list_metrics(trials: pd.DataFrame, excluded_columns: Container[str]) -> list[str]:
    """Return the numeric columns of `trials` that hold results, except `excluded_columns`."""
    return [
        column
        for column in trials.select_dtypes("number").columns
        if column not in excluded_columns and column not in NON_METRIC_COLUMNS
    ]


def select_valid_rows(trials: pd.DataFrame, metric: str) -> pd.DataFrame:
    """Return the `trials` with a finite `metric`, without times and rates from overloaded CPUs."""
    if "times_valid" in trials and metric.endswith(("_s", "_bps")):
        trials = trials[trials["times_valid"].ne(False)]
    return trials[np.isfinite(trials[metric].astype(float))]


def select_sample(trials: pd.DataFrame, metric: str) -> pd.Series[float]:
    """Return the valid values of `metric` in `trials`, by seed."""
    rows = select_valid_rows(trials.filter(["seed", "times_valid", metric]), metric)
    return rows.set_index("seed")[metric].astype(float).sort_index()


def compute_relative_change(before: float, after: float) -> float:
    """Return the change from `before` to `after`, relative to the magnitude of `before`."""
    if before:
        return (after - before) / abs(before)
    return math.copysign(math.inf, after) if after else 0.0

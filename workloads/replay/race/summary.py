"""Thresholds, sustained rates and rate ratios, from the trials of a `replay` run."""

from typing import Literal

import numpy as np
import pandas as pd

from analysis.intervals import Estimate, estimate, estimate_ratio
from analysis.queueing import Threshold, estimate_threshold
from analysis.results import get_provenance
from workloads.network.ramp import compute_max_loads, find_thresholds, select_loaded_steps
from workloads.replay.model import PAPER_R_VALUES

MIN_WINNING_MARGIN = 0.03
"""The shaper's burst and the emulator's latency change a transfer's time by up to this fraction."""
RAMP_COLUMNS = ["hotspots", "platform", "r", "repeat", "model_rate_hz", "model_limit"]

type Verdict = Literal["hadoop", "replay", "undecided"]


class RaceSummary:
    """The ramps in `trials`, which are those of one case of the matrix."""

    def __init__(self, trials: pd.DataFrame) -> None:
        self.trials = trials.sort_values("hotness", kind="stable")
        self.provenance = get_provenance(trials)
        self.factor = float(trials["factor"].iloc[0])
        self.steps = select_loaded_steps(self.trials)
        self.curves = self.trials.groupby("hotspots", sort=False)[["hotness", "break_even"]].first()
        self.ramps = self._summarize_ramps()
        """By group. `threshold` is in jobs per second; `sustained_hz` is its value, or NaN."""
        self.hadoop_ramps = self.ramps[self.ramps["platform"] == "hadoop"]
        self.replay_ramps = self.ramps[self.ramps["platform"] == "replay"]

        pairs = self.hadoop_ramps.merge(
            self.replay_ramps, on=["hotspots", "repeat"], suffixes=("", "_replay")
        )
        pairs["log_ratio"] = np.log(pairs["sustained_hz_replay"] / pairs["sustained_hz"])
        self._pairs = pairs
        cells = pairs.groupby(["hotspots", "r"])
        log_ratios = cells["log_ratio"].mean(skipna=False).unstack().reindex(self.curves.index)
        self.rate_ratios = log_ratios.map(np.exp)
        """Replay's sustained rate divided by Hadoop's: a row for each curve, a column for each r.
        NaN unless all their thresholds are resolved."""
        self.verdicts = log_ratios.astype(object)
        """The `Verdict` for each cell of `rate_ratios`, or NaN if it has no valid pair of ramps."""
        for (curve_name, r), cell in cells:
            self.verdicts.loc[curve_name, r] = _decide_winner(cell)

    def _summarize_ramps(self) -> pd.DataFrame:
        steps = self.steps.assign(capacity_hz=self.steps["job_rate_hz"] / self.steps["load"])
        steps["max_load"] = compute_max_loads(
            steps,
            steps["model_rate_hz"] / steps["capacity_hz"],
            steps["carried_hz"] / steps["capacity_hz"],
        )
        ramps = steps.groupby("group")[[*RAMP_COLUMNS, "capacity_hz"]].first()
        loads = zip(find_thresholds(steps, self.factor), ramps["capacity_hz"], strict=True)
        thresholds = [threshold.scale(capacity_hz) for threshold, capacity_hz in loads]
        ramps["threshold"] = pd.Series(thresholds, ramps.index, object)
        ramps["sustained_hz"] = [threshold.load for threshold in thresholds]
        return ramps

    @property
    def paper_verdicts(self) -> list[Verdict]:
        """The verdicts for all curves at the paper's values of r."""
        verdicts = self.verdicts.loc[:, self.verdicts.columns.isin(PAPER_R_VALUES)]
        return list(pd.Series(verdicts.to_numpy().ravel()).dropna())

    @property
    def last_uncontended_steps(self) -> pd.DataFrame:
        """The highest step of each ramp with a slowdown within `factor` and a load below 1."""
        is_uncontended = (self.steps["slowdown"] <= self.factor) & (self.steps["load"] < 1)
        return self.steps[is_uncontended].groupby("group", sort=False).tail(1)

    def estimate_break_even(self, curve_name: str) -> Estimate | None:
        """Interpolate, on log scales, the r at which the two rates cross for `curve_name`.

        Hadoop's rate is proportional to 1 / r, so this holds between distant values of r too. Return
        None unless the rates are resolved and cross in every repeat.
        """
        crossings = []
        for _, pairs in self._pairs[self._pairs["hotspots"] == curve_name].groupby("repeat"):
            log_ratios = pairs.groupby("r")["log_ratio"].mean().dropna()
            if log_ratios.empty or log_ratios.min() > 0 or log_ratios.max() < 0:
                return None
            log_r_values = np.log(log_ratios.index.to_numpy())
            crossings.append(np.exp(np.interp(0, log_ratios.cummax(), log_r_values)))
        return estimate(crossings) if crossings else None


def estimate_sustained_rate(ramps: pd.DataFrame) -> Threshold:
    """Return the mean threshold, in jobs per second, of rows of `RaceSummary.ramps`."""
    return estimate_threshold(list(ramps["threshold"]))


def _decide_winner(pairs: pd.DataFrame) -> Verdict:
    """Return the platform with the higher rate in `pairs`, which has a row for each repeat.

    The brackets must be disjoint, and the margin must be significant and `MIN_WINNING_MARGIN`.
    """
    hadoop, replay = list(pairs["threshold"]), list(pairs["threshold_replay"])
    winner: Verdict
    if estimate_threshold(hadoop).is_below(estimate_threshold(replay)):
        winner, ramps = "replay", zip(hadoop, replay, strict=True)
    elif estimate_threshold(replay).is_below(estimate_threshold(hadoop)):
        winner, ramps = "hadoop", zip(replay, hadoop, strict=True)
    else:
        return "undecided"
    # An unresolved threshold counts with the end of its bracket that favors the other platform.
    ratios = [
        np.fmax(faster.load, faster.low) / np.fmin(slower.load, slower.high)
        for slower, faster in ramps
    ]
    if not all(ratios):
        return "undecided"
    ratio = estimate_ratio(ratios)
    return "undecided" if ratio.mean < 1 + MIN_WINNING_MARGIN or ratio.low <= 1 else winner

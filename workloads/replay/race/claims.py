"""The paper's claims, checked against the trials of a `replay` run."""

import math
from collections.abc import Iterator

import numpy as np
import pandas as pd

from analysis.queueing import Threshold
from workloads.replay.race.summary import RaceSummary, Verdict, estimate_sustained_rate
from workloads.replay.report_helpers import build_claim_row, format_curve_name

INDIFFERENCE_TOLERANCE = 0.1
"""Rates that differ by at most this fraction count as independent of the curve."""
UNRESOLVED_EVIDENCE = "Some thresholds are unresolved: see their brackets."


def check_claims(summary: RaceSummary) -> list[dict[str, str]]:
    """Return a table row for each claim that `summary` has the data to check."""
    return [
        *_check_replay_wins(summary),
        *_check_hotspot_sensitivity(summary),
        *_check_contention_onset(summary),
    ]


def format_replay_wins(verdicts: list[Verdict]) -> str:
    """Format the number of `verdicts` for Replay, and the number of undecided ones."""
    text = f"{verdicts.count('replay')} of {len(verdicts)} cases"
    undecided_count = verdicts.count("undecided")
    return f"{text}, with {undecided_count} undecided" if undecided_count else text


def _check_replay_wins(summary: RaceSummary) -> Iterator[dict[str, str]]:
    if verdicts := summary.paper_verdicts:
        is_undecided = "undecided" in verdicts and "hadoop" not in verdicts
        yield build_claim_row(
            "Replay outperforms Hadoop for r from 0.001 to 0.5",
            None if is_undecided else "hadoop" not in verdicts,
            f"Replay sustained more jobs in {format_replay_wins(verdicts)}.",
        )


def _check_hotspot_sensitivity(summary: RaceSummary) -> Iterator[dict[str, str]]:
    replay_rates = _estimate_rates_by_curve(summary.replay_ramps)
    hadoop_rates = [_estimate_rates_by_curve(rows) for _, rows in summary.hadoop_ramps.groupby("r")]
    if len(replay_rates) < 2 or not hadoop_rates:
        return
    differences = [_check_rates_differ(rates) for rates in hadoop_rates]
    is_undecided = None in differences and not any(differences)
    spreads = [_compute_spread(rates) for rates in hadoop_rates]
    evidence = UNRESOLVED_EVIDENCE
    if not any(map(math.isnan, spreads)):
        evidence = (
            f"At equal r its rate differed by at most {max(spreads):.1%} between the curves"
            f" (tolerance: {INDIFFERENCE_TOLERANCE:.0%})."
        )
    yield build_claim_row(
        "Hadoop is indifferent to hotspots",
        None if is_undecided else not any(differences),
        f"{evidence} As in the paper, its jobs never wait for a CPU or disk.",
    )
    evidence = UNRESOLVED_EVIDENCE
    if not math.isnan(spread := _compute_spread(replay_rates)):
        names = sorted(replay_rates, key=lambda name: _get_mean(replay_rates[name]))
        evidence = (
            f"It sustained {spread:.0%} more jobs with {format_curve_name(names[-1])} than with"
            f" {format_curve_name(names[0])}."
        )
    yield build_claim_row(
        "Replay's performance depends on the class", _check_rates_differ(replay_rates), evidence
    )


def _estimate_rates_by_curve(ramps: pd.DataFrame) -> dict[str, Threshold]:
    return {str(name): estimate_sustained_rate(rows) for name, rows in ramps.groupby("hotspots")}


def _get_mean(rate: Threshold) -> float:
    return rate.estimate.mean if rate.estimate else math.nan


def _compute_spread(rates: dict[str, Threshold]) -> float:
    """Return by how much the highest of `rates` exceeds the lowest, or NaN if one is unresolved."""
    means = np.array([_get_mean(rate) for rate in rates.values()])
    return float(means.max() / means.min() - 1)


def _check_rates_differ(rates: dict[str, Threshold]) -> bool | None:
    """Return whether `rates` differ beyond the tolerance, or None if their brackets allow both."""
    lows, highs = [rate.low for rate in rates.values()], [rate.high for rate in rates.values()]
    if max(lows) > (1 + INDIFFERENCE_TOLERANCE) * min(highs):
        return True
    return False if max(highs) <= (1 + INDIFFERENCE_TOLERANCE) * min(lows) else None


def _check_contention_onset(summary: RaceSummary) -> Iterator[dict[str, str]]:
    slowdowns = summary.steps.groupby("load")["slowdown"].mean()
    below, above = slowdowns[slowdowns.index < 1], slowdowns[slowdowns.index > 1]
    if below.empty or above.empty or below.index[-1] < 0.9:
        return
    yield build_claim_row(
        "There is no contention up to a threshold, and it then rises sharply",
        bool(below.iloc[-1] <= summary.factor < above.iloc[-1]),
        f"With {summary.trials['arrivals'].iloc[0]} arrivals, the response time was"
        f" {below.iloc[-1]:.2f} times the unloaded one at {below.index[-1]:.0%} load, and"
        f" {above.iloc[-1]:.2f} times at {above.index[-1]:.0%}.",
    )

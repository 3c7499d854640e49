"""The paper's claims, checked against its model."""

import pandas as pd

from workloads.replay.analytic.summary import (
    ModelSummary,
    compute_run_mean,
    compute_win_fraction,
    select_threshold,
)
from workloads.replay.model import READINGS
from workloads.replay.report_helpers import build_claim_row, format_number

CLAIMED_MIN_REPLAY_R = 0.0001
CLAIMED_MIN_HADOOP_R = 0.05


def check_claims(summary: ModelSummary) -> list[dict[str, str]]:
    """Return a table row for each claim that `summary` has the data to check."""
    rows = [_check_large_threshold(summary)]
    if summary.r_values[0] < CLAIMED_MIN_HADOOP_R:
        rows.append(_check_hadoop_at_low_r(summary))
    return [
        *rows,
        _check_replay_at_low_r(summary.curves),
        _check_scatter(summary),
        _check_class_order(summary.curves),
        _check_cache_saving(summary.curves),
    ]


def _check_large_threshold(summary: ModelSummary) -> dict[str, str]:
    threshold = summary.max_threshold
    burst_wins = compute_win_fraction(select_threshold(summary.burst_cells, threshold), "replay")
    stream_wins = compute_win_fraction(select_threshold(summary.stream_cells, threshold), "replay")
    return build_claim_row(
        "At large C, Replay always does better",
        min(burst_wins, stream_wins) == 1,
        f"At C = {threshold:g} it wins {burst_wins:.0%} of the runs in bursts, and"
        f" {stream_wins:.0%} in a stream.",
    )


def _check_hadoop_at_low_r(summary: ModelSummary) -> dict[str, str]:
    cells = summary.burst_cells[summary.burst_cells["r"] < CLAIMED_MIN_HADOOP_R]
    hadoop_wins = compute_win_fraction(cells, "hadoop")
    overshoot = compute_run_mean(select_threshold(cells, summary.min_threshold), "overshoot")
    return build_claim_row(
        f"Hadoop is ahead only for r of {CLAIMED_MIN_HADOOP_R} and more, by overshooting",
        hadoop_wins == 0,
        f"Below that r it wins {hadoop_wins:.0%} of the runs in bursts, and it overshoots there too:"
        f" {format_number(overshoot)} times at C = {summary.min_threshold:g}.",
    )


def _check_replay_at_low_r(curves: pd.DataFrame) -> dict[str, str]:
    break_evens = curves[list(READINGS)].min(axis=1)
    win_count = int((break_evens < CLAIMED_MIN_REPLAY_R).sum())
    return build_claim_row(
        f"Replay wins even at r = {CLAIMED_MIN_REPLAY_R}",
        win_count > len(curves) / 2,
        f"It sends fewer bytes on {win_count:,} of {len(curves):,} curves, under either reading."
        f" The lowest break-even is {format_number(break_evens.min())}.",
    )


def _check_scatter(summary: ModelSummary) -> dict[str, str]:
    def compute_scatter(platform: str, threshold: float) -> float:
        cells = select_threshold(summary.burst_cells, threshold)
        return float((cells[f"{platform}_most"] / cells[f"{platform}_least"]).median())

    thresholds = (summary.min_threshold, summary.max_threshold)
    hadoop_first, hadoop_last = (compute_scatter("hadoop", threshold) for threshold in thresholds)
    replay_first, replay_last = (compute_scatter("replay", threshold) for threshold in thresholds)
    return build_claim_row(
        "Replay's results scatter more, and Hadoop's less as C grows",
        replay_last > hadoop_last and hadoop_last <= hadoop_first,
        f"In bursts, the ratio of maximum to minimum TTC goes from {format_number(hadoop_first)} at"
        f" C = {summary.min_threshold:g} to {format_number(hadoop_last)} at"
        f" C = {summary.max_threshold:g} for Hadoop, and from {format_number(replay_first)} to"
        f" {format_number(replay_last)} for Replay.",
    )


def _check_class_order(curves: pd.DataFrame) -> dict[str, str]:
    hot_shard_counts = curves.groupby("hotspots")["hot_shards"].mean()
    listing = ", ".join(f"{name} {count:.1f}" for name, count in hot_shard_counts.items())
    return build_claim_row(
        "A higher letter has more hotspots",
        hot_shard_counts.is_monotonic_increasing,
        f"Shards with 100 requests or more, on average: {listing}.",
    )


def _check_cache_saving(curves: pd.DataFrame) -> dict[str, str]:
    saving = 1 - (curves["stream_with_cache"] / curves["stream_without_cache"]).median()
    return build_claim_row(
        "A cache of hot shards would lower Replay's traffic further",
        saving > 0,
        f"Caching the hottest 5% saves {saving:.0%} of the transfers of the median curve's stream.",
    )

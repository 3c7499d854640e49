"""The figures of the `replay-model` report."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from analysis.findings import Chart, Figure, Heatmap, Series
from workloads.replay.analytic.summary import READING_LABELS, ModelSummary
from workloads.replay.model import HIGH_R_VALUES, READINGS, ModelReading
from workloads.replay.report_helpers import build_winner_map


class HotnessAxis(NamedTuple):
    """The y axis of a winner map: a column of `replay_curves`, divided into bins."""

    column: str
    label: str
    bin_edges: list[float]
    format_spec: str


HOTNESS_AXES = {
    "bursts": HotnessAxis(
        "mean_requests", "Mean requests per shard", [1, 10, 30, 100, 200, 1000], "g"
    ),
    "stream": HotnessAxis(
        "hotness", "Jobs on the hottest 5% of shards", [0, 0.2, 0.4, 0.6, 0.8, 1], ".0%"
    ),
}
THRESHOLD_LABEL = "Threshold C (shards)"


def build_figures(summary: ModelSummary) -> list[Figure]:
    """Build the figures for `summary`, including the paper's Figures 4 and 5."""
    return [
        *(_build_traffic_map(summary, reading) for reading in READINGS),
        _build_ttc_map(summary),
        _build_example_chart(summary),
        *(
            _build_ttc_chart(f"TTC in bursts, class {name} (the paper's Figure 5)", cells)
            for name, cells in summary.burst_cells.groupby("hotspots")
        ),
        _build_ttc_chart("TTC in a stream, all classes", summary.stream_cells),
        _build_overshoot_chart(summary),
    ]


def _build_traffic_map(summary: ModelSummary, reading: ModelReading) -> Heatmap:
    axis = HOTNESS_AXES[reading]
    bins = pd.cut(summary.curves[axis.column], axis.bin_edges)
    break_evens = summary.curves.groupby(bins, observed=True)[reading].median()
    break_evens = break_evens[break_evens > 0]
    bin_labels = [
        f"{interval.left:{axis.format_spec}} to {interval.right:{axis.format_spec}}"
        for interval in break_evens.index
    ]
    r_values = sorted({*summary.r_values, *HIGH_R_VALUES})
    return build_winner_map(
        f"Which platform sends fewer bytes {READING_LABELS[reading]}, computed",
        axis.label,
        pd.DataFrame(np.outer(1 / break_evens, r_values), bin_labels, r_values),
        list(break_evens),
        "For the median curve of each bin.",
    )


def _build_ttc_map(summary: ModelSummary) -> Heatmap:
    totals = summary.burst_cells.groupby(["threshold", "r"])[["replay_wins", "runs"]].sum()
    percentages = (100 * totals["replay_wins"] / totals["runs"]).unstack()
    percentages = percentages.rename(index="{:g}".format, columns="{:g}".format)
    return Heatmap(
        "Which platform reaches contention later in bursts, computed",
        "r",
        THRESHOLD_LABEL,
        "Runs that Replay wins (%)",
        percentages,
        center=50,
        labels=percentages.map("{:.0f}%".format, na_action="ignore"),
        caption="At small C, Hadoop wins by overshooting, even where it sends more bytes.",
    )


def _build_example_chart(summary: ModelSummary) -> Chart:
    examples = summary.example_curves
    examples = examples[examples["trial"] == summary.first_trial["trial"]]
    series = [
        Series(f"class {name}", list(curve["rank"]), list(curve["requests"]), computed=True)
        for name, curve in examples.groupby("hotspots")
    ]
    title = "A curve of each class (the paper's Figure 4)"
    return Chart(title, "Shards, the hottest first", "Requests", series, log_y=True)


def _build_ttc_chart(title: str, cells: pd.DataFrame) -> Chart:
    series = [_build_ttc_series("Replay", cells, "replay")]
    for r, r_cells in cells.groupby("r"):
        series.append(_build_ttc_series(f"Hadoop, r = {r:g}", r_cells, "hadoop"))
    caption = "Time till contention: higher is better. Lines are means, and areas cover all runs."
    return Chart(
        title, THRESHOLD_LABEL, "Jobs admitted", series, log_x=True, log_y=True, caption=caption
    )


def _build_ttc_series(label: str, cells: pd.DataFrame, platform: str) -> Series:
    means = _compute_means_by_threshold(cells, f"{platform}_mean")
    by_threshold = cells.groupby("threshold")
    minima = list(by_threshold[f"{platform}_least"].min())
    maxima = list(by_threshold[f"{platform}_most"].max())
    return Series(label, list(means.index), list(means), minima, maxima, computed=True, band=True)


def _build_overshoot_chart(summary: ModelSummary) -> Chart:
    series = []
    for r, cells in summary.burst_cells.groupby("r"):
        means = _compute_means_by_threshold(cells, "overshoot")
        series.append(Series(f"r = {r:g}", list(means.index), list(means), computed=True))
    return Chart(
        "Hadoop's overshoot in bursts",
        THRESHOLD_LABEL,
        "Jobs admitted / minimum TTC",
        series,
        log_x=True,
        log_y=True,
    )


def _compute_means_by_threshold(cells: pd.DataFrame, column: str) -> pd.Series[float]:
    """Return the mean of `column` in `cells`, weighted by each row's number of runs."""
    totals = (cells[column] * cells["runs"]).groupby(cells["threshold"]).sum()
    return totals / cells["runs"].groupby(cells["threshold"]).sum()

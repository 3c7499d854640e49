"""The figures of the `replay` report."""

import pandas as pd

from analysis.findings import Chart, Figure, Heatmap, Series
from workloads.replay.race.summary import MIN_WINNING_MARGIN, RaceSummary
from workloads.replay.report_helpers import JOB_TIME_LABELS, PLATFORM_LABELS, build_winner_map


def build_figures(summary: RaceSummary) -> list[Figure]:
    """Build the figures for `summary`. Those of sustained rates need at least one rate ratio."""
    figures: list[Figure] = []
    if summary.rate_ratios.notna().any(axis=None):
        figures += [_build_rate_ratio_map(summary), _build_sustained_rate_chart(summary)]
    return [*figures, _build_slowdown_chart(summary), _build_job_time_chart(summary)]


def _build_rate_ratio_map(summary: RaceSummary) -> Heatmap:
    labels = {
        name: f"{name} ({hotness:.0%})" for name, hotness in summary.curves["hotness"].items()
    }
    return build_winner_map(
        f"Which platform sustains more jobs, {summary.provenance}",
        "Class (jobs on the hottest 5% of shards)",
        summary.rate_ratios.rename(index=labels),
        list(summary.curves["break_even"]),
        "Each cell is the ratio of the two job rates, as the geometric mean of the repeats."
        " A question mark is an undecided cell: the brackets of the two rates overlap, the ratio is"
        f" within {MIN_WINNING_MARGIN:.0%} of 1, or its interval contains 1. A winner without a ratio"
        " follows from the brackets alone.",
        summary.verdicts,
    )


def _build_sustained_rate_chart(summary: RaceSummary) -> Chart:
    hadoop = summary.hadoop_ramps.sort_values("r")
    replay = summary.replay_ramps.sort_values("hotspots")
    hadoop["label"] = hadoop["r"].map("Hadoop\n{:g}".format)
    replay["label"] = "Replay\n" + replay["hotspots"]
    ramps = pd.concat([hadoop, replay])
    ramps["percent"] = 100 * ramps["sustained_hz"] / ramps["model_rate_hz"]
    return Chart(
        "Sustained job rate, relative to the model",
        "Hadoop by r, over all classes; Replay by class, for any r",
        "Share of the model's rate (%)",
        [Series.from_rows(f"trials, {summary.provenance}", ramps, "label", "percent")],
        "bars",
        levels={"model": 100},
    )


def _build_slowdown_chart(summary: RaceSummary) -> Chart:
    steps = summary.steps.assign(percent=100 * summary.steps["load"])
    series = [
        Series.from_rows(label, steps[steps["platform"] == platform], "percent", "slowdown")
        for platform, label in PLATFORM_LABELS.items()
    ]
    return Chart(
        "Slowdown by load, over all classes and r",
        "Offered load (% of the bottleneck's capacity)",
        "Response time / unloaded response time",
        series,
        levels={"limit": summary.factor},
    )


def _build_job_time_chart(summary: RaceSummary) -> Chart:
    steps = summary.last_uncontended_steps
    max_r = steps["r"].max()
    steps = steps[(steps["platform"] == "replay") | (steps["r"] == max_r)]
    replay_labels = "Replay\n" + steps["hotspots"]
    bar_labels = replay_labels.where(steps["platform"] == "replay", f"Hadoop\nr = {max_r:g}")
    means_ms = 1000 * steps.groupby(bar_labels)[list(JOB_TIME_LABELS)].mean()
    series = [
        Series(label, list(means_ms.index), list(means_ms[column]))
        for column, label in JOB_TIME_LABELS.items()
    ]
    title = "Time per job, at the last step before contention"
    return Chart(title, "", "Mean (ms)", series, "stacked-bars")

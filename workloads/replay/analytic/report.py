"""The report section of the `replay-model` workload. Every figure in it is computed."""

from collections.abc import Callable, Iterator
from typing import Any

import pandas as pd

from analysis.findings import Section, Table
from analysis.results import Part
from topologies.units import Duration, Size, format_count
from workloads.replay.analytic.claims import check_claims
from workloads.replay.analytic.figures import build_figures
from workloads.replay.analytic.summary import (
    READING_LABELS,
    ModelSummary,
    compute_run_mean,
    compute_win_fraction,
    select_threshold,
)
from workloads.replay.model import ModelReading
from workloads.replay.report_helpers import (
    append_case_to_titles,
    format_case_sentence,
    format_number,
)

METHOD = (
    "Nothing here is measured. The paper omits its hotspot generator and its values of C, so both are"
    " ours. Each run takes a curve (the classes in equal shares), an r and a threshold C, and counts"
    " the jobs admitted when traffic first exceeds C shards: the time till contention (TTC).",
    "The paper allows two readings. In bursts, all jobs of a uniformly chosen shard arrive at once, as"
    " in equations 1 and 2. In a stream, single jobs choose shards in proportion to popularity, and"
    " Replay sends each shard once per window. Under either, Replay sends fewer bytes exactly when r"
    " exceeds its transfers per job: the break-even. A cap and a cache change the break-even; the runs"
    " are the paper's, which have neither.",
)


def build_section(part: Part) -> Section:
    """Report the break-evens, the TTC and the paper's claims, for each case of `part`."""
    sentences, figures, tables = [], [], []
    for case_label, trials in part.split_by_case():
        summary = ModelSummary(part, trials)
        sentences += [format_case_sentence(text, case_label) for text in _iter_sentences(summary)]
        figures += append_case_to_titles(build_figures(summary), case_label)
        tables += append_case_to_titles(_build_tables(summary), case_label)
    title = "Replay against Hadoop, in the paper's model"
    return Section(title, sentences, figures, tables, METHOD)


def _iter_sentences(summary: ModelSummary) -> Iterator[str]:
    trial = summary.first_trial
    if pd.notna(trial.get("trace_name")):
        yield _describe_trace(trial)
    yield (
        "Replay sends fewer bytes only when r exceeds the break-even. Its median ranges from"
        f" {_format_median_range(summary.curves, 'bursts')} in bursts, and from"
        f" {_format_median_range(summary.curves, 'stream')} in a stream with windows of"
        f" {format_count(trial['window'], 'job')} (computed)."
    )
    has_cap_or_cache = trial["cache"] or pd.notna(trial["cap"])
    qualifier = ", with neither cap nor cache" if has_cap_or_cache else ""
    bursts = summary.burst_cells
    overshoot = compute_run_mean(select_threshold(bursts, summary.min_threshold), "overshoot")
    yield (
        f"By time till contention{qualifier}, Replay wins {compute_win_fraction(bursts, 'replay'):.0%}"
        f" of {bursts['runs'].sum():,} runs in bursts, and"
        f" {compute_win_fraction(summary.stream_cells, 'replay'):.0%} in a stream (computed). A burst"
        f" is admitted in full, so at C = {summary.min_threshold:g} Hadoop is credited with"
        f" {format_number(overshoot)} times the jobs that fit, on average."
    )


def _format_median_range(curves: pd.DataFrame, reading: ModelReading) -> str:
    medians = curves.groupby("hotspots")[reading].median()
    return (
        f"{format_number(medians.min())} (class {medians.idxmin()}) to"
        f" {format_number(medians.max())} (class {medians.idxmax()})"
    )


def _describe_trace(trial: pd.Series[Any]) -> str:
    hadoop_bytes, replay_bytes = trial["trace_hadoop_bytes"], trial["trace_replay_bytes"]
    input_bytes = trial["trace_input_bytes"]
    winner = "Replay" if replay_bytes < hadoop_bytes else "Hadoop"
    relation = f"{format_number(replay_bytes / hadoop_bytes)} times" if hadoop_bytes else "against"
    window = Duration(trial["window_time_s"]) or format_count(trial["window"], "job")
    return (
        f"On {trial['trace_name']} ({trial['trace_jobs']:,.0f} jobs on {trial['trace_paths']:,.0f}"
        f" paths), {winner} wins: with windows of {window}, Replay would move {Size(replay_bytes)} in"
        f" {trial['trace_transfers']:,.0f} transfers, {relation} Hadoop's {Size(hadoop_bytes)} of"
        f" shuffle, as the trace's r is {format_number(hadoop_bytes / input_bytes)} and its break-even"
        f" {format_number(replay_bytes / input_bytes)} (computed)."
    )


def _build_tables(summary: ModelSummary) -> list[Table]:
    return [
        Table("The paper's claims, in its own model", check_claims(summary), "All computed."),
        _build_class_table(summary),
        _build_win_table(summary),
    ]


def _build_class_table(summary: ModelSummary) -> Table:
    rows = []
    for name, curves in summary.curves.groupby("hotspots"):
        hotness = _format_percentiles(curves["hotness"], "{:.0%}".format)
        row = {"Class": str(name), "Jobs on the hottest 5%": hotness}
        for reading, label in READING_LABELS.items():
            row[f"Break-even {label}"] = _format_percentiles(curves[reading], format_number)
        rows.append(row)
    return Table("The classes", rows, "The median curve, and the 5th to 95th percentile.")


def _build_win_table(summary: ModelSummary) -> Table:
    rows = []
    for (name, r), cells in summary.burst_cells.groupby(["hotspots", "r"]):
        row = {"Class": str(name), "r": f"{r:g}"}
        for threshold, threshold_cells in cells.groupby("threshold"):
            row[f"C = {threshold:g}"] = f"{compute_win_fraction(threshold_cells, 'replay'):.0%}"
        rows.append(row)
    return Table("Runs that Replay wins by time till contention, in bursts", rows)


def _format_percentiles(values: pd.Series[float], format_value: Callable[[float], str]) -> str:
    low, median, high = map(format_value, values.quantile([0.05, 0.5, 0.95]))
    return f"{median} ({low} to {high})"

"""The findings of the `traffic` workload."""

import numpy as np
import pandas as pd

from analysis.findings import Chart, Section, Series, Table
from analysis.intervals import estimate
from analysis.report.sweeps import MAX_CURVES, list_numeric_axes
from analysis.results import Part
from topologies.units import Duration, Rate, Size, format_count

METHOD = (
    "Each flow is one transfer, timed from its scheduled start to its last byte at the receiver."
    " Fairness is Jain's index over the flows' throughputs.",
)
SWEEP_METRICS = {
    "makespan_s": "makespan",
    "throughput_bps": "total throughput",
    "mean_completion_s": "mean completion time",
    "p99_completion_s": "p99 completion time",
    "fairness": "Jain's fairness",
}


def build_section(part: Part) -> Section:
    """Build the section on the makespan, completion times and fairness of the flows in `part`."""
    transfers = part.table("transfers").query("purpose == 'traffic'")
    sentences, rows, series = [], [], []
    for label, trials in part.split_by_case():
        case_name = label or trials["pattern"].iloc[0]
        sentences.append(_describe_makespan(case_name, trials, part.provenance))
        rows.append(_build_row(case_name, trials))
        case_transfers = transfers[transfers["trial"].isin(trials["trial"])]
        series.append(_build_cdf(label or "all flows", case_transfers))
    chart = Chart("Completion times", "Completion time (s)", "Completed flows (%)", series)
    table = Table(f"Flows, {part.provenance}", rows, "Means over repeats, with 95% intervals.")
    charts = [] if len(series) > MAX_CURVES and list_numeric_axes(part) else [chart]
    return Section("Traffic", sentences, charts, [table], METHOD, SWEEP_METRICS)


def _describe_makespan(case_name: str, trials: pd.DataFrame, provenance: str) -> str:
    first_trial, makespan = trials.iloc[0], estimate(trials["makespan_s"])
    return (
        f"{format_count(first_trial['flows'], 'flow')} ({case_name}) moved"
        f" {Size(first_trial['payload_bytes'])} in a {provenance} {makespan.text(Duration)}. On the"
        " default routes, the busiest link alone needs"
        f" {Duration(trials['ideal_makespan_s'].mean())} (computed). Busiest port in the first"
        f" repeat: {first_trial['busiest_port']}."
    )


def _build_row(case_name: str, trials: pd.DataFrame) -> dict[str, str]:
    return {
        "Case": case_name,
        "Throughput": estimate(trials["throughput_bps"]).format_cell(Rate),
        "Mean completion": estimate(trials["mean_completion_s"]).format_cell(Duration),
        "p99 completion": estimate(trials["p99_completion_s"]).format_cell(Duration),
        "Jain's fairness": estimate(trials["fairness"]).format_cell("{:.3f}"),
    }


def _build_cdf(label: str, transfers: pd.DataFrame) -> Series:
    quantiles = np.linspace(0, 1, 101)
    durations_s = (transfers["end_s"] - transfers["start_s"]).quantile(quantiles)
    return Series(label, list(durations_s), list(100 * quantiles))

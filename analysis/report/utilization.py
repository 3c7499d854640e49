"""Link utilization in one trial, from its port counters: on the topology, and over time."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from analysis.busy_time import Floats, compute_busy_time_of_samples
from analysis.findings import Chart, Series
from analysis.report.fabric import FabricFigure, build_fabric_figure
from analysis.results import Part, Results, format_setting
from topologies.model import TIER_NAMES

MAX_CHART_POINTS = 100


class UtilizationFigures(NamedTuple):
    """The two figures of a trial's link utilization."""

    fabric: FabricFigure
    time_chart: Chart


def build_utilization_figures(results: Results, part: Part) -> UtilizationFigures | None:
    """Build the figures for the trial of `part` that sent most bytes, from `results.counters`.

    Return None if no trial sent any.
    """
    if part.trials.empty or "duration_s" not in part.trials:
        return None
    sent_bytes = part.trials[[f"{tier}_tier_bytes" for tier in TIER_NAMES]].sum(axis=1)
    if not sent_bytes.max() > 0:
        return None
    trial = part.trials.iloc[int(sent_bytes.argmax())]
    topology = results.topologies[str(trial.dropna().get("fabric", trial["topology"]))]
    counters = results.counters[results.counters["trial"] == trial["trial"]]
    samples = _pivot_active_ports(counters)
    time_s, ports = samples.index.to_numpy(float), samples["tx_bytes"].columns
    busy_time = compute_busy_time_of_samples(
        time_s, samples["tx_bytes"].to_numpy(float), samples["rate_bps"].to_numpy(float)
    )
    sampled_s = max(trial["duration_s"], time_s[-1])
    by_interface = dict(
        zip(ports.droplevel("tier"), busy_time.compute_utilization(sampled_s), strict=True)
    )
    utilization = {
        (port.node, port.number): by_interface.get((port.node, port.interface), 0)
        for port in topology.ports
    }
    settings = "".join(f", {format_setting(column, trial[column])}" for column in part.swept)
    caption = f"Trial {trial['trial']}{settings}, which sent the most bytes."
    tiers = ports.get_level_values("tier")
    chart = _build_time_chart(time_s, busy_time.busy_s, tiers, caption)
    caption += " Utilization is the mean over the trial, from the port counters."
    fabric = build_fabric_figure("Link utilization", caption, topology, utilization)
    return UtilizationFigures(fabric, chart)


def _pivot_active_ports(counters: pd.DataFrame) -> pd.DataFrame:
    """Return `tx_bytes` and `rate_bps` of the ports in `counters` that have sent, by sample time.

    Several samples have the same time if the trial's clock has stopped between them.
    """
    port_keys = ["node", "port", "tier"]
    rows = counters.astype({"tx_bytes": float} | dict.fromkeys(port_keys, str))
    rows = rows[rows.groupby(port_keys)["tx_bytes"].transform("max") > 0]
    rows = rows.assign(occurrence=rows.groupby([*port_keys, "time_s"]).cumcount())
    samples = rows.pivot(
        index=["time_s", "occurrence"], columns=port_keys, values=["tx_bytes", "rate_bps"]
    )
    return samples.sort_index().droplevel("occurrence")


def _build_time_chart(time_s: Floats, busy_s: Floats, tiers: pd.Index[str], caption: str) -> Chart:
    """Chart `busy_s` (by interval of `time_s` and port) for each tier. `tiers` are the ports'."""
    edges = _select_step_edges(time_s)
    cumulative_s = np.vstack([np.zeros(len(tiers)), busy_s.cumsum(axis=0)])
    utilization = np.diff(cumulative_s[edges], axis=0) / np.diff(time_s[edges])[:, np.newaxis]
    series = []
    for tier, tier_name in TIER_NAMES.items():
        is_in_tier = tiers == tier
        if len(edges) > 1 and (cumulative_s[-1, is_in_tier] > cumulative_s.max() / 100).any():
            percent = (100 * utilization[:, is_in_tier].max(axis=1)).round(6).tolist()
            series.append(Series(tier_name, time_s[edges].tolist(), [percent[0], *percent]))
    return Chart(
        "Utilization over time",
        "Time (s)",
        "Utilization of the tier's busiest port (%)",
        series,
        "steps",
        caption=f"{caption} Each step is the mean between two counter samples.",
    )


def _select_step_edges(time_s: Floats) -> list[int]:
    """Return the indices into `time_s` that delimit the chart's steps, which cover all samples.

    Very short intervals, in which a single TCP segment would dominate, are merged with others.
    """
    span_s = time_s[-1] - time_s[0]
    min_step_s = span_s / min(MAX_CHART_POINTS, 4 * len(time_s))
    edges = [0]
    for index, sample_s in enumerate(time_s):
        if sample_s - time_s[edges[-1]] > min_step_s:
            edges.append(index)
    edges[-1] = len(time_s) - 1
    return edges

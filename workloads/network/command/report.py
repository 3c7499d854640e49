"""The findings of the `command` workload. Byte counts and times are validated separately."""

import pandas as pd

from analysis.findings import Chart, Section, Series, Table
from analysis.intervals import estimate
from analysis.report.sweeps import list_numeric_axes
from analysis.results import Part
from topologies.model import TIER_NAMES, Tier
from topologies.units import Duration, Size

METHOD = (
    "Bytes are what the ports of each tier sent while the command ran, headers and acknowledgements"
    " included. A byte is counted at every port that it leaves. Byte counts stay valid under CPU"
    " overload, unless the program's traffic depends on its speed.",
    "The time is wall-clock time, with every link rate divided by the scale, and is omitted under"
    " CPU overload. Dividing it by the scale gives the time at the real rates only for a"
    " network-bound program: its computation and its timers were not slowed.",
)
TIME_METRICS = {
    "wall_time_s": "wall time at each trial's scale",
    "scaled_time_s": "computed time at the real rates",
}


def build_section(part: Part) -> Section:
    """Build the section on the bytes by tier and the run time of the command in `part`."""
    tiers = _list_tiers(part)
    sentences, rows, series = [], [], []
    for label, case in part.split_by_case():
        trials = case[case["step"] == "command"]
        sent_bytes = {TIER_NAMES[tier]: estimate(trials[f"{tier}_tier_bytes"]) for tier in tiers}
        volumes = ", ".join(f"{Size(size.mean)} on {name}" for name, size in sent_bytes.items())
        prefix = f"With {label}, the" if label else "The"
        sentences.append(
            f"{prefix} {part.provenance} traffic was {volumes}."
            f" {_describe_run_time(trials, part.provenance)}"
        )
        row = {"Case": label} if label else {}
        row |= {name.capitalize(): size.format_cell(Size) for name, size in sent_bytes.items()}
        rows.append(row | _format_time_cells(trials))
        series.append(_build_tier_series(label or part.provenance, trials, tiers))
    chart = Chart("Bytes by tier", "Tier", "Sent (MB)", series, kind="bars")
    table = Table(
        f"The command, {part.provenance}", rows, "Means over the repeats, with 95% intervals."
    )
    charts = [] if list_numeric_axes(part) else [chart]
    metrics = TIME_METRICS | {
        f"{tier}_tier_bytes": f"bytes on {TIER_NAMES[tier]}" for tier in tiers
    }
    return Section("Command", sentences, charts, [table], METHOD, metrics)


def _list_tiers(part: Part) -> list[Tier]:
    """Return the tiers that a topology of `part` has, or that carried traffic."""
    existing_tiers = {
        port.tier for subset in part.split_by_topology() for port in subset.topology.ports
    }
    return [
        tier
        for tier in TIER_NAMES
        if tier in existing_tiers or part.trials[f"{tier}_tier_bytes"].any()
    ]


def _select_timed_trials(trials: pd.DataFrame) -> pd.DataFrame:
    return trials[trials["times_valid"].astype(bool)]


def _describe_run_time(trials: pd.DataFrame, provenance: str) -> str:
    timed_trials = _select_timed_trials(trials)
    if timed_trials.empty:
        return f"The byte counts are valid, but the time is not: {trials['times_reason'].iloc[0]}."
    scales = " and ".join(f"{scale:g}" for scale in timed_trials["scale"].unique())
    wall_time = estimate(timed_trials["wall_time_s"]).text(Duration)
    text = (
        f"The command took a {provenance} {wall_time} at scale {scales}. If it is network-bound,"
        f" that is {Duration(timed_trials['scaled_time_s'].mean())} at the real rates (computed)."
    )
    if untimed_count := len(trials) - len(timed_trials):
        text += f" {untimed_count} of {len(trials)} repeats have no valid time."
    return text


def _format_time_cells(trials: pd.DataFrame) -> dict[str, str]:
    times_s = _select_timed_trials(trials)["wall_time_s"]
    return {
        "Wall time": estimate(times_s).format_cell(Duration) if len(times_s) else "not valid",
        "Repeats with valid times": f"{len(times_s)} of {len(trials)}",
    }


def _build_tier_series(label: str, trials: pd.DataFrame, tiers: list[Tier]) -> Series:
    rows = pd.concat(
        pd.DataFrame({"tier": TIER_NAMES[tier], "megabytes": trials[f"{tier}_tier_bytes"] / 1e6})
        for tier in tiers
    )
    return Series.from_rows(label, rows, "tier", "megabytes")

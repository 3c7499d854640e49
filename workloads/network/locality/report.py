"""The findings of the `locality` workload. A gap is the ratio of two localities' completion times."""

from collections.abc import Callable
from itertools import pairwise

import pandas as pd

from analysis.findings import Chart, Figure, Section, Series, Table
from analysis.intervals import estimate_ratio
from analysis.results import Part
from topologies.model import TIER_NAMES
from topologies.units import Duration, Rate, Size, format_count

LOCALITY_NAMES = {"host": "host-local", "rack": "rack-local", "off-rack": "off-rack"}
AXIS_LABELS = {
    "pairs": "Competing pairs",
    "loopback": "Loopback rate (times the host link)",
    "size_bytes": "Transfer size (MB)",
}
"""By the swept column that a chart has on its x axis."""
AXIS_FORMATTERS: dict[str, Callable[[float], object]] = {
    "pairs": lambda count: format_count(count, "pair"),
    "loopback": "a loopback of {:.3g} times the host link".format,
    "size_bytes": Size,
}
RATIO_FORMAT = "{:.2f}"
METHOD = (
    "The same senders send to a VM on their own host, to the next machine in their rack, and to a"
    " machine in another rack. Each repeat selects the machines anew. All pairs start together, and"
    " throughput is the size over their mean completion time. A gap is a ratio of mean completion"
    " times within one repeat; means over repeats are geometric, with Student's t on the"
    " logarithms. Between racks, static routes put two flows on one uplink for some choices of"
    " machines and not for others, which widens the interval; more repeats narrow it.",
    "The loopback rate is an input, so the gap of a single pair on the idle fabric only reproduces"
    " that input. The gaps of ideal sharing are computed from the configured rates, with max-min"
    " fairness. The topology's `latency` is the same at every locality, so size should matter little;"
    " on real hardware, latency also favours small host-local transfers.",
)


def build_section(part: Part) -> Section:
    """Build the section on the throughput by locality in `part`, and the gaps between them."""
    sentences: list[str] = []
    figures: list[Figure] = []
    for label, case in part.split_by_case(*AXIS_LABELS):
        localities = _list_localities(case)
        trials = _fill_default_loopback(case)
        prefix, suffix = (f"With {label}: ", f" ({label})") if label else ("", "")
        sentences += [prefix + text for text in _describe_case(trials, localities, part.provenance)]
        swept_axes = [axis for axis in AXIS_LABELS if trials[axis].nunique() > 1]
        for axis in swept_axes or ["pairs"]:
            figures += _build_charts(trials, localities, axis, suffix)
    tables = [_build_tier_table(part), _build_gap_table(part)]
    return Section(
        "Locality", sentences, figures, tables, METHOD, plotted_columns=list(AXIS_LABELS)
    )


def _list_localities(trials: pd.DataFrame) -> list[str]:
    """Return the localities in `trials`, nearest first."""
    return [locality for locality in LOCALITY_NAMES if locality in set(trials["locality"])]


def _select_locality(trials: pd.DataFrame, locality: str) -> pd.DataFrame:
    return trials[trials["locality"] == locality]


def _fill_default_loopback(trials: pd.DataFrame) -> pd.DataFrame:
    """Fill an unset `loopback` with the topology's value, and drop swept trials that repeat it."""
    is_default = trials["loopback"].isna()
    loopback = trials["loopback"].astype(float).fillna(trials["senders_loopback"].astype(float))
    is_kept = is_default | ~loopback.isin(loopback[is_default])
    return trials.assign(is_default_loopback=is_default, loopback=loopback)[is_kept]


def _select_baseline(trials: pd.DataFrame, free_axis: str = "") -> pd.DataFrame:
    """Select the fewest pairs, the largest size and the topology's loopback, except on `free_axis`.

    If no trial has the topology's loopback, select the one nearest to the host link's rate.
    """
    targets = {"pairs": 0, "size_bytes": trials["size_bytes"].max(), "loopback": 1}
    for axis, target in targets.items():
        if axis == free_axis:
            continue
        if axis == "loopback" and trials["is_default_loopback"].any():
            return trials[trials["is_default_loopback"]]
        trials = trials[trials[axis] == min(trials[axis], key=lambda value: abs(value - target))]
    return trials


def _compute_gaps(trials: pd.DataFrame, near: str, far: str) -> pd.DataFrame:
    """Return a row for each group, with `gap` and `ideal_gap`: the `far` over the `near` time."""
    near_trials = _select_locality(trials, near).set_index("group")
    far_trials = _select_locality(trials, far).set_index("group")
    return near_trials.assign(
        gap=far_trials["completion_s"] / near_trials["completion_s"],
        ideal_gap=far_trials["ideal_completion_s"] / near_trials["ideal_completion_s"],
    )


def _describe_case(trials: pd.DataFrame, localities: list[str], provenance: str) -> list[str]:
    baseline = _select_baseline(trials)
    sentences = [_describe_throughput(baseline, localities, provenance)]
    for near, far in pairwise(localities):
        gaps = _compute_gaps(baseline, near, far)
        gap, ideal_gap = estimate_ratio(gaps["gap"]), estimate_ratio(gaps["ideal_gap"]).mean
        origin = "computed, from the configured loopback rate" if near == "host" else "computed"
        sentences.append(
            f"{LOCALITY_NAMES[near].capitalize()} traffic is {gap.text(RATIO_FORMAT)} times as fast"
            f" as {LOCALITY_NAMES[far]} traffic. The configured rates alone give {ideal_gap:.2f}"
            f" ({origin}); the trials' {provenance} gap is {gap.mean / ideal_gap:.2f} times that."
            + _describe_trends(trials, near, far)
        )
    return sentences


def _describe_throughput(baseline: pd.DataFrame, localities: list[str], provenance: str) -> str:
    pairs = AXIS_FORMATTERS["pairs"](baseline["pairs"].iloc[0])
    settings = f"{pairs} moving {Size(baseline['size_bytes'].iloc[0])}"
    if "host" in localities:
        settings += f" and {AXIS_FORMATTERS['loopback'](baseline['loopback'].mean())}"
    rates = []
    for locality in localities:
        throughput = estimate_ratio(_select_locality(baseline, locality)["throughput_bps"])
        rates.append(f"{Rate(throughput.mean)} {LOCALITY_NAMES[locality]}")
    return f"Each transfer reached a {provenance} {', '.join(rates)}, with {settings}."


def _describe_trends(trials: pd.DataFrame, near: str, far: str) -> str:
    """Describe how the gap between `near` and `far` changes along each swept axis."""
    text = ""
    for axis, format_axis_value in AXIS_FORMATTERS.items():
        gaps = _compute_gaps(_select_baseline(trials, axis), near, far)
        if gaps[axis].nunique() < 2 or (axis == "loopback" and near != "host"):
            continue
        low, high = gaps[axis].min(), gaps[axis].max()
        low_gap = estimate_ratio(gaps[gaps[axis] == low]["gap"])
        high_gap = estimate_ratio(gaps[gaps[axis] == high]["gap"])
        text += (
            f" From {format_axis_value(low)} to {format_axis_value(high)}, the gap goes from"
            f" {low_gap.mean:.2f} to {high_gap.format_cell(RATIO_FORMAT)}."
        )
    return text


def _build_charts(
    trials: pd.DataFrame, localities: list[str], axis: str, title_suffix: str
) -> list[Chart]:
    """Return the chart of throughput along `axis` and, given several localities, that of gaps."""
    rows = _select_baseline(trials, axis)
    x_unit = 1e6 if axis == "size_bytes" else 1
    rows = rows.assign(x=rows[axis] / x_unit, gbps=rows["throughput_bps"] / 1e9)
    x_label = AXIS_LABELS[axis]
    title = x_label.partition(" (")[0].lower() + title_suffix
    throughputs = [
        Series.from_rows(
            LOCALITY_NAMES[locality],
            _select_locality(rows, locality),
            "x",
            "gbps",
            mean=estimate_ratio,
        )
        for locality in localities
    ]
    y_label = "Throughput per transfer (Gbit/s)"
    charts = [Chart(f"Throughput by {title}", x_label, y_label, throughputs, log_x=True)]
    near, *far_localities = localities
    gap_series = []
    for far in far_localities:
        gaps = _compute_gaps(rows, near, far)
        gap_series += [
            Series.from_rows(f"over {LOCALITY_NAMES[far]}", gaps, "x", "gap", mean=estimate_ratio),
            Series.from_rows(
                "ideal sharing", gaps, "x", "ideal_gap", computed=True, mean=estimate_ratio
            ),
        ]
    if gap_series:
        y_label = f"Speedup of {LOCALITY_NAMES[near]} traffic"
        charts.append(Chart(f"The gap by {title}", x_label, y_label, gap_series, log_x=True))
    return charts


def _build_tier_table(part: Part) -> Table:
    rows = []
    for locality in _list_localities(part.trials):
        trials = _select_locality(part.trials, locality)
        payload = Size(trials["payload_bytes"].sum())
        row = {"Traffic": LOCALITY_NAMES[locality], "Payload": str(payload)}
        for tier, tier_name in TIER_NAMES.items():
            row[tier_name.capitalize()] = str(Size(trials[f"{tier}_tier_bytes"].sum()))
        rows.append(row)
    return Table(
        "Bytes that each tier carried",
        rows,
        "From the port counters, over all trials, with headers. A byte counts at each port that"
        " it leaves: once on its way up through a tier, and once on its way down.",
    )


def _build_gap_table(part: Part) -> Table:
    rows = []
    for label, trials in part.split_by_case():
        row = {"Case": label or "all"}
        localities = _list_localities(trials)
        for locality in localities:
            completion = estimate_ratio(_select_locality(trials, locality)["completion_s"])
            row[f"{LOCALITY_NAMES[locality].capitalize()} time"] = completion.format_cell(Duration)
        near, *far_localities = localities
        for far in far_localities:
            gaps = _compute_gaps(trials, near, far)
            heading = f"{LOCALITY_NAMES[near]} to {LOCALITY_NAMES[far]}"
            row[f"Gap, {heading}"] = estimate_ratio(gaps["gap"]).format_cell(RATIO_FORMAT)
            row[f"Ideal sharing, {heading}"] = RATIO_FORMAT.format(
                estimate_ratio(gaps["ideal_gap"]).mean
            )
        rows.append(row)
    caption = (
        f"Times and gaps are {part.provenance} in the trials, with 95% intervals. The gaps of ideal"
        " sharing are computed from the configured rates alone."
    )
    return Table("Completion times and gaps", rows, caption)

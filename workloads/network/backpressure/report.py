"""The findings of the `backpressure` workload. A ratio is a throughput over that of the baseline."""

import pandas as pd

from analysis.findings import Chart, Figure, Section, Series, Table
from analysis.intervals import estimate_ratio
from analysis.results import Part
from topologies.units import Rate, format_count

VICTIM = "victim"
"""The purpose of the victims' transfers."""
SLOWED_RATIO = 0.9
"""A victim counts as slowed below this ratio."""
MODEL_NAMES = {
    "max-min": "max-min sharing",
    "credit": "credit-based flow control",
    "emulation": "emulated TCP",
}
CHART_TITLES = {"mean_ratio": "All victims", "min_ratio": "The worst-affected victim"}
METHOD = (
    "Each repeat selects a receiver, the incast's senders and the victims' machines at random, with"
    " one worker on each machine. The victims send in a ring. They use no machine of the incast, and"
    " so not its congested port, the link to the receiver. The same victims run without the incast"
    " (the baseline), and then beside each number of senders. They start together, and the incast"
    " lasts until the last victim ends.",
    "A victim's throughput is its size over its completion time. Each figure is relative to the"
    " baseline of the same repeat and model; the worst-affected victim is the one with the lowest"
    " ratio to its own baseline. Means of ratios are geometric. The intervals cover the choice of"
    " machines and, under ECMP, of paths.",
    "Under max-min sharing a victim loses only the bandwidth that the incast takes on the links that"
    " they share. Under credit-based flow control the incast also fills the input buffers on its"
    " paths, which slows every flow that enters a switch through one of them. Each switch divides"
    " an output among its inputs, so a distant sender, and a victim beside it, can get far less than"
    " an equal share. The model has one virtual lane and no congestion control. The emulation has no"
    " backpressure.",
)


def build_section(part: Part) -> Section:
    """Build the section on the victims' throughput in `part`, by sender count and sharing model."""
    sentences: list[str] = []
    figures: list[Figure] = []
    tables: list[Table] = []
    transfers = part.table("transfers")
    for label, case in part.split_by_case("sharing"):
        trials = _add_ratios(case, transfers)
        by_model = _split_by_model(trials)
        prefix, suffix = (f"With {label}: ", f" ({label})") if label else ("", "")
        sentences += [
            prefix + _describe_model(name, rows, part.provenance) for name, rows in by_model.items()
        ]
        figures += _build_charts(by_model, part.provenance, suffix)
        tables.append(_build_table(by_model, part.provenance, suffix))
    return Section("Backpressure", sentences, figures, tables, METHOD)


def _split_by_model(trials: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Return the rows of `trials` by the names in `MODEL_NAMES`."""
    models = trials["backend"].where(trials["backend"] == "emulation", trials.get("sharing"))
    return {name: trials[models == key] for key, name in MODEL_NAMES.items() if key in set(models)}


def _format_ratio(ratio: float) -> str:
    """Format `ratio` as a percentage with at least two significant digits."""
    return f"{ratio:.0%}" if ratio >= 0.1 else f"{100 * ratio:.2g}%"


def _add_ratios(trials: pd.DataFrame, transfers: pd.DataFrame) -> pd.DataFrame:
    """Add the columns `mean_ratio`, `min_ratio` and `slowed_fraction` to `trials`."""
    flows = transfers[transfers["purpose"] == VICTIM]
    flows = flows.merge(trials[["trial", "group", "sender_count"]])
    flows["throughput"] = flows["bytes"] / (flows["end_s"] - flows["start_s"])
    baseline = flows.loc[flows["sender_count"] == 0, ["group", "src", "throughput"]]
    flows = flows.merge(baseline.rename(columns={"throughput": "baseline"}))
    flows["ratio"] = flows["throughput"] / flows["baseline"]
    flows["is_slowed"] = flows["ratio"] < SLOWED_RATIO
    by_trial = flows.groupby("trial")
    ratios = pd.DataFrame({
        "mean_ratio": by_trial["throughput"].sum() / by_trial["baseline"].sum(),
        "min_ratio": by_trial["ratio"].min(),
        "slowed_fraction": by_trial["is_slowed"].mean(),
    })  # fmt: skip
    return trials.join(ratios, on="trial")


def _describe_model(name: str, trials: pd.DataFrame, provenance: str) -> str:
    baseline = trials[trials["sender_count"] == 0]
    max_count = trials["sender_count"].max()
    largest = trials[trials["sender_count"] == max_count]
    return (
        f"Under {name}, {baseline['victim_count'].iloc[0]:.0f} victim flows reach a {provenance}"
        f" mean of {Rate(baseline['victim_throughput_bps'].mean())} without the incast. Beside"
        f" {format_count(max_count, 'sender')} they keep"
        f" {estimate_ratio(largest['mean_ratio']).text(_format_ratio)} of that, and the"
        f" worst-affected victim keeps {estimate_ratio(largest['min_ratio']).text(_format_ratio)}"
        " of its own baseline."
    )


def _build_charts(
    by_model: dict[str, pd.DataFrame], provenance: str, title_suffix: str
) -> list[Chart]:
    charts = []
    for column, title in CHART_TITLES.items():
        series = []
        for name, trials in by_model.items():
            rows = trials.assign(percent=100 * trials[column])[trials["sender_count"] > 0]
            series.append(
                Series.from_rows(name, rows, "sender_count", "percent", mean=estimate_ratio)
            )
        chart = Chart(
            title + title_suffix,
            "Senders in the incast",
            "Throughput (% of baseline)",
            series,
            log_x=True,
            levels={"without the incast": 100},
            caption=f"{provenance.capitalize()}, with 95% intervals over the repeats.",
        )
        charts.append(chart)
    return charts


def _build_table(by_model: dict[str, pd.DataFrame], provenance: str, title_suffix: str) -> Table:
    rows = [
        {
            "Model": name,
            "Senders": f"{count:.0f}",
            "Mean throughput": str(Rate(step["victim_throughput_bps"].mean())),
            "Of baseline": estimate_ratio(step["mean_ratio"]).format_cell(_format_ratio),
            "Worst-affected victim": estimate_ratio(step["min_ratio"]).format_cell(_format_ratio),
            "Victims slowed": f"{step['slowed_fraction'].mean():.0%}",
        }
        for name, trials in by_model.items()
        for count, step in trials.groupby("sender_count")
    ]
    caption = (
        f"{provenance.capitalize()}, with 95% intervals. A victim counts as slowed below"
        f" {SLOWED_RATIO:.0%} of its own baseline."
    )
    return Table(f"Victim throughput by incast size{title_suffix}", rows, caption)

"""The findings of the `collective` workload."""

from collections.abc import Iterator
from dataclasses import replace

import pandas as pd

from analysis.findings import Chart, Section, Series, Table
from analysis.intervals import estimate
from analysis.report.sweeps import MAX_CURVES, Axis
from analysis.results import Part, select_distinguishing_columns
from topologies.units import Duration, Size

BPS_PER_GIGABYTE_PER_S = 8e9
MAX_CASES_IN_SENTENCE = 6
OPERATION_NAMES = {
    "ring-all-reduce": "Ring all-reduce",
    "tree-all-reduce": "Tree all-reduce",
    "all-gather": "All-gather",
    "all-to-all": "All-to-all",
}
METHOD = (
    "A rank is one worker, and divides each message among its rails. Size S is a rank's whole"
    " buffer, as in nccl-tests. Algorithm bandwidth is S over the time. Bus bandwidth is that times"
    " 2(n-1)/n for all-reduce on n ranks, and (n-1)/n for the others. 1 GB/s is 8 Gbit/s.",
    "All ranks start together, and a rank sends a message once those that it depends on have"
    " arrived. Reducing and copying take no time. All-gather uses a ring, and all-to-all n-1 steps"
    " of pairwise exchange. The tree is a double binary tree of depth d, which reduces and then"
    " broadcasts in K pipelined chunks.",
    "The closed form is computed for a fabric without contention, from the latency L and the"
    " goodput B of the slowest pair of ranks over all its rails: 2(n-1)(L + S/(nB)) for the ring"
    " all-reduce, and half of that for all-gather and all-to-all. For the tree it is"
    " 2(d+K-1)(L + S/(KB)), which assumes two children at every level, so a tree can be faster.",
)
SWEEP_METRICS = {"bus_bandwidth_bps": "bus bandwidth"}


def build_section(part: Part) -> Section:
    """Build the section on the bandwidths, bottlenecks and rails of the collectives in `part`."""
    part = replace(part, trials=part.trials.sort_values("trial"))
    by_operation = {
        OPERATION_NAMES[operation]: subset
        for operation, subset in part.split_by_column("operation").items()
    }
    sentences = [_describe_bandwidths(name, subset) for name, subset in by_operation.items()]
    sentences += _describe_bottleneck(by_operation)
    sentences += _describe_rails(part)
    charts = [_build_bus_chart(name, subset) for name, subset in by_operation.items()]
    if part.trials["size_bytes"].nunique() > 1:
        charts.append(_build_algorithm_chart(part))
    tables = [_build_table(name, subset) for name, subset in by_operation.items()]
    tables += _build_rail_tables(by_operation)
    return Section("Collectives", sentences, charts, tables, METHOD, SWEEP_METRICS, ["size_bytes"])


def _split_cases(part: Part) -> list[tuple[str, pd.DataFrame]]:
    """Return the label and the trials, of all sizes, of each case of one operation."""
    swept = [column for column in part.swept if column != "size_bytes"]
    columns = select_distinguishing_columns(part.trials, swept)
    return [
        (label or f"placement {trials['placement'].iloc[0]}", trials)
        for label, trials in replace(part, swept=columns).split_by_case()
    ]


def _select_largest_size(part: Part) -> Part:
    sizes = part.trials["size_bytes"]
    return replace(part, trials=part.trials[sizes == sizes.max()])


def _format_bandwidth(rate_bps: float) -> str:
    return f"{float(f'{rate_bps / BPS_PER_GIGABYTE_PER_S:.3g}'):g} GB/s"


def _compute_efficiency(trials: pd.DataFrame) -> float:
    """Return the mean bus bandwidth of `trials` over that of the closed form."""
    return float(trials["bus_bandwidth_bps"].mean() / trials["ideal_bus_bandwidth_bps"].mean())


def _describe_bandwidths(name: str, part: Part) -> str:
    part = _select_largest_size(part)
    cases = _split_cases(part)
    has_many_cases = len(cases) > MAX_CASES_IN_SENTENCE
    if has_many_cases:
        cases.sort(key=lambda case: case[1]["bus_bandwidth_bps"].mean())
        cases = [cases[0], cases[-1]]
    results = [
        f"{_format_bandwidth(trials['bus_bandwidth_bps'].mean())} with {label}"
        f" ({_compute_efficiency(trials):.0%} of the closed form)"
        for label, trials in cases
    ]
    rank_counts = part.trials["rank_count"].unique()
    ranks = f" on {rank_counts[0]:,.0f} ranks" if len(rank_counts) == 1 else ""
    return (
        f"{name} of {Size(part.trials['size_bytes'].iloc[0])}{ranks} has a {part.provenance} bus"
        f" bandwidth {'from ' + ' to '.join(results) if has_many_cases else 'of ' + '; '.join(results)}."
    )


def _describe_bottleneck(by_operation: dict[str, Part]) -> Iterator[str]:
    """Yield a sentence on the case that is furthest below its closed form."""
    cases = [
        (name, label, trials)
        for name, part in by_operation.items()
        for label, trials in _split_cases(_select_largest_size(part))
    ]
    name, label, trials = min(cases, key=lambda case: round(_compute_efficiency(case[2]), 3))
    subject = f"{name.lower()} with {label}"
    if len(cases) > 1:
        subject = f"the case furthest below its closed form, {subject},"
    yield f"In {subject} the bottleneck is {_format_bottleneck(trials)}."


def _format_bottleneck(trials: pd.DataFrame) -> str:
    """Name the bottleneck in the slowest of `trials`."""
    trial = trials.iloc[int(trials["time_s"].argmax())].dropna()
    if "bottleneck_link" not in trial:
        return f"{trial['busiest_port']}, the busiest port"
    if trial["max_flow_count"] == 1:
        return f"{trial['bottleneck_link']} (no link is shared)"
    flow_count = int(trial["bottleneck_flow_count"])
    return f"{trial['bottleneck_link']} ({flow_count} {'flow' if flow_count == 1 else 'flows'})"


def _compute_rail_bytes(part: Part, trials: pd.DataFrame) -> pd.Series[float]:
    """Return the mean bytes of each rail in `trials`."""
    return replace(part, trials=trials).table("rails").groupby("rail")["tx_bytes"].mean()


def _describe_rails(part: Part) -> Iterator[str]:
    rail_bytes = _compute_rail_bytes(part, part.trials)
    if len(rail_bytes) > 1:
        shares = ", ".join(f"{share:.1%}" for share in rail_bytes / max(rail_bytes.sum(), 1))
        yield (
            f"By the port counters of all trials, the {len(rail_bytes)} rails carried {shares} of"
            " the bytes."
        )


def _to_chart_units(trials: pd.DataFrame, size_axis: Axis) -> pd.DataFrame:
    rates = trials.filter(like="bandwidth_bps") / BPS_PER_GIGABYTE_PER_S
    return rates.assign(size=trials["size_bytes"] / size_axis.divisor)


def _build_bus_chart(name: str, part: Part) -> Chart:
    cases, axis = _split_cases(part), Axis.from_column(part.trials, "size_bytes")
    y_label = f"Bus bandwidth, {part.provenance} (GB/s)"
    if part.trials["size_bytes"].nunique() == 1:
        rows = pd.concat(
            _to_chart_units(trials, axis).assign(case=label) for label, trials in cases
        )
        bars = [
            Series.from_rows("result", rows, "case", "bus_bandwidth_bps"),
            Series.from_rows("closed form", rows, "case", "ideal_bus_bandwidth_bps", True),
        ]
        return Chart(f"{name}: bus bandwidth", "", y_label, bars, "bars")
    results, closed_forms = [], []
    for label, trials in cases[: MAX_CURVES - 1]:
        rows = _to_chart_units(trials, axis)
        results.append(Series.from_rows(label, rows, "size", "bus_bandwidth_bps"))
        closed_forms.append(
            Series.from_rows("closed form", rows, "size", "ideal_bus_bandwidth_bps", True)
        )
    if all(series == closed_forms[0] for series in closed_forms):
        series = [closed_forms[0], *results]
    else:
        series = [series for pair in zip(results, closed_forms, strict=True) for series in pair]
    caption = "Equal curves cover each other, and the closed form."
    if len(results) < len(cases):
        caption += f" The first {len(results)} of {len(cases)} cases; the table has all."
    title = f"{name}: bus bandwidth by size"
    return Chart(title, axis.label, y_label, series, log_x=axis.is_log, caption=caption)


def _build_algorithm_chart(part: Part) -> Chart:
    """Compare the operations in the first case of `part`."""
    label, trials = _split_cases(_drop_swept_column(part, "operation"))[0]
    axis = Axis.from_column(trials, "size_bytes")
    series = [
        Series.from_rows(
            OPERATION_NAMES[str(operation)],
            _to_chart_units(rows, axis),
            "size",
            "algorithm_bandwidth_bps",
        )
        for operation, rows in trials.groupby("operation", sort=False)
    ]
    return Chart(
        "Algorithm bandwidth by size",
        axis.label,
        "Algorithm bandwidth (GB/s)",
        series,
        log_x=axis.is_log,
        caption=f"{part.provenance.capitalize()}, with {label}.",
    )


def _drop_swept_column(part: Part, column: str) -> Part:
    return replace(part, swept=[name for name in part.swept if name != column])


def _build_table(name: str, part: Part) -> Table:
    rows = [
        {
            "Case": label,
            "Size": str(Size(trials["size_bytes"].iloc[0])),
            "Time": str(Duration(trials["time_s"].mean())),
            "Algorithm bandwidth": _format_bandwidth(trials["algorithm_bandwidth_bps"].mean()),
            "Bus bandwidth": _format_estimate(trials["bus_bandwidth_bps"]),
            "Closed form, computed": _format_bandwidth(trials["ideal_bus_bandwidth_bps"].mean()),
            "Ratio": f"{_compute_efficiency(trials):.1%}",
            "Bottleneck link": _format_bottleneck(trials),
        }
        for label, case_trials in _split_cases(part)
        for _, trials in case_trials.groupby("size_bytes")
    ]
    caption = (
        "Means over repeats, with a 95% interval where they differ. The bottleneck is the link that"
        " needs longest for one step of the slowest repeat, with its flows in that step, computed"
        " from the routes after any events."
    )
    return Table(f"{name}, {part.provenance}", rows, caption)


def _format_estimate(rates_bps: pd.Series[float]) -> str:
    if rates_bps.max() - rates_bps.min() <= 1e-9 * rates_bps.max():
        return _format_bandwidth(rates_bps.mean())
    return estimate(rates_bps).format_cell(_format_bandwidth)


def _build_rail_tables(by_operation: dict[str, Part]) -> Iterator[Table]:
    rows, rail_count = [], 0
    for name, part in by_operation.items():
        for label, trials in _split_cases(_select_largest_size(part)):
            rail_bytes = _compute_rail_bytes(part, trials)
            rail_count = max(rail_count, len(rail_bytes))
            size = str(Size(trials["size_bytes"].iloc[0]))
            cells = {f"Rail {rail}": str(Size(total)) for rail, total in rail_bytes.items()}
            rows.append({"Operation": name, "Case": label, "Size": size} | cells)
    if rail_count > 1:
        caption = (
            "Rail i is adapter i of every rank's machine. The port counters include headers and any"
            " background traffic."
        )
        yield Table(f"Bytes sent on each rail, {part.provenance}", rows, caption)

"""The report section of the `fault-tolerance` workload."""

import pandas as pd

from analysis.findings import Chart, Figure, Section, Series, Table
from analysis.intervals import estimate
from analysis.results import Part, get_provenance
from topologies.units import format_count
from workloads.hadoop.policies import BASELINE

CHANGE_FORMAT = "{:+z.1%}"
METHOD = (
    "The Fault Tolerance Level is the largest number of arbitrary hosts that can fail without data"
    " loss (Gugnani, Lu and Panda, CloudCom 2016). It is computed exactly: the minimum number of"
    " hosts that store a block, minus one. The paper reports that host-aware placement raises it,"
    " with no significant effect on performance.",
    "TeraGen writes the file. Then one host, two hosts and so on are disconnected, starting with"
    " those of the block that spans the fewest hosts. Each time, every DataNode sends a heartbeat"
    " over the network, and the remaining workers read every block from the nearest live DataNode.",
    "Write time comes from a trial without faults. Computation and task startup are assumed"
    " waits, so the transfer time is also given. Intervals are Student's t over the repeats.",
)


def build_section(part: Part) -> Section:
    """Return the tolerance level, the unreadable blocks and the write time by policy in `part`."""
    sentences, rows = [], []
    figures: list[Figure] = []
    for label, trials in part.split_by_case():
        prefix, suffix = (f"{label}, ", f", {label}") if label else ("", "")
        baseline_writes = _select_write_trials(trials, BASELINE)
        loss_series, time_series = [], []
        for policy, fault_trials in trials[trials["step"] == "cut"].groupby("policy", sort=False):
            name = f"{prefix}{policy}"
            cuts = _select_cuts(part, fault_trials)
            writes = _select_write_trials(trials, str(policy))
            losses = _describe_cuts(cuts, part.provenance)
            sentences.append(f"{name}: {_describe_level(fault_trials)} {losses}")
            if policy != BASELINE:
                sentences.append(_describe_write_cost(name, writes, baseline_writes))
            rows.append(_build_row(name, fault_trials, writes))
            time_series.append(_build_time_series(str(policy), writes))
            if len(cuts):
                loss_series += _build_loss_series(str(policy), cuts)
        if loss_series:
            title = f"Unreadable blocks{suffix}"
            figures.append(Chart(title, "Disconnected hosts", "Blocks", loss_series, "bars"))
        figures.append(Chart(f"Write time{suffix}", "", "Time (s)", time_series, "bars"))
    table = Table("Fault Tolerance Level and write time", rows, "With 95% intervals.")
    return Section("Fault tolerance", sentences, figures, [table], METHOD)


def _select_write_trials(trials: pd.DataFrame, policy: str) -> pd.DataFrame:
    return trials[(trials["step"] == "write") & (trials["policy"] == policy)].set_index("group")


def _select_cuts(part: Part, trials: pd.DataFrame) -> pd.DataFrame:
    if "cuts" not in part.tables:
        return pd.DataFrame()
    cuts = part.table("cuts")
    return cuts[cuts["trial"].isin(trials["trial"])]


def _build_row(name: str, fault_trials: pd.DataFrame, writes: pd.DataFrame) -> dict[str, str]:
    shared_host_fraction = (fault_trials["blocks_sharing_a_host"] / fault_trials["blocks"]).mean()
    return {
        "Policy": name,
        "Level, computed": _format_range(fault_trials["tolerance_level"]),
        "Blocks": _format_range(fault_trials["blocks"]),
        "With two replicas on a host": f"{shared_host_fraction:.1%}",
        "Write time (s)": estimate(writes["job_s"]).format_cell("{:.2f}"),
        "Transfer time (s)": estimate(writes["transfer_s"]).format_cell("{:.2f}"),
    }


def _build_time_series(policy: str, writes: pd.DataFrame) -> Series:
    labels = {"job_s": "job time", "transfer_s": "transfer time"}
    times = writes[list(labels)].rename(columns=labels).melt(var_name="metric", value_name="time_s")
    return Series.from_rows(policy, times, "metric", "time_s")


def _build_loss_series(policy: str, cuts: pd.DataFrame) -> list[Series]:
    cuts = cuts.assign(failures=cuts["failures"].astype(str))
    return [
        Series.from_rows(policy, cuts, "failures", "unreadable_blocks"),
        Series.from_rows(f"{policy}, fsck", cuts, "failures", "lost_blocks", computed=True),
    ]


def _format_range(values: pd.Series[float]) -> str:
    low, high = values.min(), values.max()
    return f"{low:.0f}" if low == high else f"{low:.0f} to {high:.0f}"


def _describe_write_cost(name: str, writes: pd.DataFrame, baseline_writes: pd.DataFrame) -> str:
    job_change, transfer_change = (
        estimate((writes[column] / baseline_writes[column]).fillna(1) - 1).text(CHANGE_FORMAT)
        for column in ("job_s", "transfer_s")
    )
    return (
        f"{name} changes the {get_provenance(writes)} write time by {job_change}, and the transfer"
        f" time by {transfer_change}."
    )


def _describe_level(trials: pd.DataFrame) -> str:
    levels = trials["tolerance_level"]
    min_level = int(levels.min())
    loss_probability = trials[levels == min_level]["chance_of_loss"].mean()
    return (
        f"the Fault Tolerance Level is {_format_range(levels)}, computed from the placement. At"
        f" level {min_level}, {100 * loss_probability:.3g}% of all failures of"
        f" {format_count(min_level + 1, 'host')} lose data."
    )


def _describe_cuts(cuts: pd.DataFrame, provenance: str) -> str:
    if not len(cuts):
        return "No host was disconnected, because no reader would remain."
    losses = ", ".join(
        f"{_format_range(rows['unreadable_blocks'])} with {failure_count}"
        for failure_count, rows in cuts.groupby("failures")
    )
    mismatch_count = int((~cuts["is_confirmed"].astype(bool)).sum())
    if mismatch_count:
        agreement = f"In {mismatch_count} of {len(cuts)} cuts these are NOT"
    else:
        agreement = f"In {len(cuts)} of {format_count(len(cuts), 'cut')} these are exactly"
    return (
        f"Blocks that the readers could not read ({provenance}), by number of disconnected hosts:"
        f" {losses}. {agreement} the blocks that fsck reports as lost."
    )

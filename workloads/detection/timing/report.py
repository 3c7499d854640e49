"""The report section of the `detection` workload."""

import pandas as pd

from analysis.findings import Chart, Section, Series, Table
from analysis.intervals import estimate_ratio
from analysis.results import Part
from topologies.units import Duration, format_count
from workloads.detecting import MAX_CONCURRENCY

METHOD_LABELS = {
    "serial": "serial script",
    "script": "parallel script",
    "mapreduce": "MapReduce",
    "hybrid": "hybrid",
}
CHART_TITLES = {
    "detection_s": "Measured detection time",
    "critical_path_s": "Computed critical path of detection",
}
NO_WINNER = "neither"
METHOD = (
    "Each trial runs real detection on the first workers of the topology, and fails unless it finds"
    " their true racks and hosts. The time is unscaled wall-clock time. It includes the query of"
    " every worker, one run of ibnetdiscover and the join, and excludes the startup of the"
    " coordinator and sshd. Means are geometric.",
    "All workers share this machine's cores, so the measured time of a parallel method grows with"
    " the node count, and the CPUs are saturated by design. The critical path is computed for"
    " workers with dedicated cores: the survey, plus the maximum of the coordinator's CPU time and"
    f" a single worker's time for each round of {MAX_CONCURRENCY} workers. For the serial script it"
    " equals the measured time.",
    "The paper's MapReduce job includes the startup of Hadoop containers, so its script is faster on"
    " small clusters. Here a map task is a small process, and links have no latency.",
)


def build_section(part: Part) -> Section:
    """Return the detection time and critical path in `part`, by method and cluster size."""
    sentences, figures, tables = [], [], []
    for label, trials in part.split_by_case("nodes"):
        prefix, suffix = (f"With {label}: ", f" ({label})") if label else ("", "")
        sentences += [prefix + sentence for sentence in _describe_times(trials)]
        for column, title in CHART_TITLES.items():
            series = [
                _build_series(rows, str(method), column)
                for method, rows in trials.groupby("method", sort=False)
            ]
            figures.append(Chart(title + suffix, "Nodes", "Time (s)", series))
        rows_by_size_and_method = [
            _build_row(worker_count, str(method), rows)
            for worker_count, size_trials in _group_by_worker_count(trials).items()
            for method, rows in size_trials.groupby("method", sort=False)
        ]
        tables.append(Table(f"Detection time{suffix}", rows_by_size_and_method))
    return Section(
        "Topology detection", sentences, figures, tables, METHOD, plotted_columns=["nodes"]
    )


def _group_by_worker_count(trials: pd.DataFrame) -> dict[int, pd.DataFrame]:
    worker_counts = sorted(map(int, trials["workers"].unique()))
    return {count: trials[trials["workers"] == count] for count in worker_counts}


def _build_series(trials: pd.DataFrame, method: str, column: str) -> Series:
    estimates = {
        worker_count: estimate_ratio(rows[column])
        for worker_count, rows in _group_by_worker_count(trials).items()
    }
    means, lows, highs, _ = zip(*estimates.values(), strict=True)
    if column == "critical_path_s":
        return Series(METHOD_LABELS[method], list(estimates), means, computed=True)
    return Series(METHOD_LABELS[method], list(estimates), means, lows, highs)


def _describe_times(trials: pd.DataFrame) -> list[str]:
    max_worker_count = int(trials["workers"].max())
    largest_trials = trials[trials["workers"] == max_worker_count]
    sentences = [
        f"The {METHOD_LABELS[str(method)]} method detects {format_count(max_worker_count, 'node')}"
        f" in {estimate_ratio(rows['detection_s']).text(Duration)}, measured; its critical path is"
        f" {Duration(estimate_ratio(rows['critical_path_s']).mean)}, computed."
        for method, rows in largest_trials.groupby("method", sort=False)
    ]
    if {"serial", "mapreduce"} <= set(trials["method"]):
        sentences.append(_describe_crossover(trials))
    return sentences


def _find_faster_method(trials: pd.DataFrame) -> str:
    """Return which of the paper's two methods is significantly faster in `trials`."""
    times = trials.pivot(index="group", columns="method", values="detection_s")
    ratio = estimate_ratio(times["serial"] / times["mapreduce"])
    if ratio.low <= 1 <= ratio.high:
        return NO_WINNER
    return "MapReduce" if ratio.mean > 1 else "the serial script"


def _describe_crossover(trials: pd.DataFrame) -> str:
    sizes_by_winner: dict[str, list[str]] = {}
    for worker_count, rows in _group_by_worker_count(trials).items():
        sizes_by_winner.setdefault(_find_faster_method(rows), []).append(f"{worker_count:,}")
    clauses = []
    for winner, sizes in sizes_by_winner.items():
        comparative = "significantly faster" if winner == NO_WINNER else "faster"
        clauses.append(f"{winner} is {comparative} at {', '.join(sizes)} nodes")
    has_crossover = len(sizes_by_winner.keys() - {NO_WINNER}) > 1
    return (
        f"Between the paper's two methods there is {'a' if has_crossover else 'no'} crossover,"
        f" measured: {'; '.join(clauses)}. In the paper the script is faster at 16 and 32 nodes,"
        " and MapReduce above that."
    )


def _build_row(worker_count: int, method: str, trials: pd.DataFrame) -> dict[str, str]:
    label = METHOD_LABELS[method]
    if method == "hybrid":
        label += f" (as {trials['ran_as'].iloc[0]})"
    return {
        "Nodes": f"{worker_count:,}",
        "Method": label,
        "Measured (95% interval)": estimate_ratio(trials["detection_s"]).format_cell(Duration),
        "Critical path, computed": str(Duration(estimate_ratio(trials["critical_path_s"]).mean)),
    }

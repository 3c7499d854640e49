"""The charts and the task timeline of the `hadoop-virt` report section."""

from collections.abc import Mapping
from dataclasses import replace

import pandas as pd

from analysis.findings import Chart, Figure, Series, Timeline
from analysis.results import Part
from workloads.hadoop.hdfs import TRANSFER_PURPOSES
from workloads.hadoop.outcome import BYTE_COUNT_COLUMNS, CRITICAL_PATH_COLUMNS, MAP_COUNT_COLUMNS
from workloads.hadoop.results import COMPUTE
from workloads.hadoop.virt.comparison import PolicyComparison, TrialsByCaseAndPolicy, group_trials
from workloads.hadoop.virt.gain_map import X_COLUMN, X_LABEL

ASSUMPTION_LABELS = {
    X_COLUMN: X_LABEL,
    "loopback": "Loopback rate (multiple of the host link rate)",
}
GAIN_COLUMNS = {"job time": "job_s", "transfer time": "transfer_s"}
TIME_BREAKDOWN_COLUMNS = {
    "waiting": "waiting_s",
    "computing": "computing_s",
    "transfer": "transfer_s",
}
MAX_BARS = 24
MAX_CHART_SETS = 8
MAX_TIMELINE_SPANS = 20_000


def get_time_columns(trials: pd.DataFrame) -> Mapping[str, str]:
    """Return the columns that sum to the job time. Release 0.1.0 stored no critical path."""
    has_critical_path = set(CRITICAL_PATH_COLUMNS.values()) <= set(trials)
    return CRITICAL_PATH_COLUMNS if has_critical_path else TIME_BREAKDOWN_COLUMNS


def is_sensitivity_sweep(part: Part) -> bool:
    """Return whether `part` sweeps one assumption alone, and has several values of it."""
    return (
        len(part.swept) == 1
        and part.swept[0] in ASSUMPTION_LABELS
        and part.trials[part.swept[0]].nunique() > 1
    )


def build_figures(part: Part, comparisons: list[PolicyComparison]) -> list[Figure]:
    """Plot `comparisons`: as curves if `part` sweeps one assumption, otherwise as bars."""
    if is_sensitivity_sweep(part):
        return _build_sensitivity_charts(comparisons, part.swept[0])
    figures: list[Figure] = []
    comparisons_by_label = _group_by_other_settings(part, comparisons)
    if len(comparisons_by_label) <= MAX_CHART_SETS:
        for label, members in comparisons_by_label.items():
            figures += [
                replace(chart, title=", ".join(filter(None, [chart.title, label])))
                for chart in _build_bar_charts(members, get_time_columns(part.trials))
            ]
    if timeline := _build_timeline(part, comparisons):
        figures.append(timeline)
    return figures


def _group_by_other_settings(
    part: Part, comparisons: list[PolicyComparison]
) -> dict[str, list[PolicyComparison]]:
    """If `part` sweeps the job, group `comparisons` by the rest of their case, and name the job."""
    if "job" not in part.swept:
        return {"": comparisons}
    comparisons_by_label: dict[str, list[PolicyComparison]] = {}
    for comparison in comparisons:
        job = comparison.settings["work"]
        label = comparison.case.removeprefix(job).removeprefix(", ")
        comparisons_by_label.setdefault(label, []).append(comparison._replace(case=job))
    return comparisons_by_label


def _build_bar_charts(
    comparisons: list[PolicyComparison], time_columns: Mapping[str, str]
) -> list[Chart]:
    grouped_trials = group_trials(comparisons)
    if len(grouped_trials) > MAX_BARS:
        return []
    return [
        _build_gain_chart(comparisons),
        _build_stacked_chart("Job time breakdown", "Job time (s)", grouped_trials, time_columns),
        _build_stacked_chart(
            "Bytes by locality", "GB", grouped_trials, BYTE_COUNT_COLUMNS, divisor=1e9
        ),
    ]


def _build_gain_series(
    label: str, x: list[str] | list[float], comparisons: list[PolicyComparison], column: str
) -> Series:
    gains = [comparison.estimate_gain(column) for comparison in comparisons]
    return Series(
        label,
        x,
        [100 * gain.mean for gain in gains],
        [100 * gain.low for gain in gains],
        [100 * gain.high for gain in gains],
    )


def _build_sensitivity_charts(comparisons: list[PolicyComparison], setting: str) -> list[Figure]:
    def get_setting_value(comparison: PolicyComparison) -> float:
        return float(comparison.settings[setting])

    points_by_policy: dict[str, list[PolicyComparison]] = {}
    for comparison in sorted(comparisons, key=get_setting_value):
        points_by_policy.setdefault(comparison.policy, []).append(comparison)
    charts: list[Figure] = []
    for metric, column in GAIN_COLUMNS.items():
        series = [
            _build_gain_series(policy, list(map(get_setting_value, points)), points, column)
            for policy, points in points_by_policy.items()
        ]
        title = f"Sensitivity of the gain in {metric} to an assumption"
        charts.append(Chart(title, ASSUMPTION_LABELS[setting], "Gain (%)", series, log_x=True))
    return charts


def _build_gain_chart(comparisons: list[PolicyComparison]) -> Chart:
    labels = [f"{comparison.case}\n{comparison.policy}" for comparison in comparisons]
    series = [
        _build_gain_series(metric, labels, comparisons, column)
        for metric, column in GAIN_COLUMNS.items()
    ]
    published_gains = {
        label: 100 * comparison.published_gain
        for label, comparison in zip(labels, comparisons, strict=True)
        if comparison.published_gain
    }
    if published_gains:
        x, y = list(published_gains), list(published_gains.values())
        series.append(Series("job time in the paper", x, y, published=True))
    return Chart("Gain over the baseline", "", "Gain (%)", series, "bars")


def _build_stacked_chart[Label: str](
    title: str,
    y_label: str,
    grouped_trials: TrialsByCaseAndPolicy,
    columns: Mapping[Label, str],
    divisor: float = 1,
) -> Chart:
    x = [f"{case}\n{policy}" for case, policy in grouped_trials]
    series = [
        Series(label, x, [trials[column].mean() / divisor for trials in grouped_trials.values()])
        for label, column in columns.items()
    ]
    return Chart(title, "", y_label, series, "stacked-bars")


def _rank_for_timeline(comparison: PolicyComparison) -> tuple[bool, float]:
    """Return a sort key that prefers a job with input and a high fraction of transfer time."""
    trials = comparison.baseline_trials
    has_input = bool(trials[list(MAP_COUNT_COLUMNS.values())].to_numpy().any())
    return has_input, float((trials["transfer_s"] / trials["job_s"]).mean())


def _build_timeline(part: Part, comparisons: list[PolicyComparison]) -> Timeline | None:
    comparison = max(reversed(comparisons), key=_rank_for_timeline)  # The last one wins a tie.
    phases = part.table("hadoop_phases")
    phases = phases[phases["trial"] == comparison.policy_trials["trial"].iloc[0]]
    if not 0 < len(phases) <= MAX_TIMELINE_SPANS:
        return None
    order = {activity: index for index, activity in enumerate((COMPUTE, *TRANSFER_PURPOSES))}
    spans = pd.DataFrame({
        "lane": phases.groupby(["job", "kind", "number"]).ngroup(),
        "start": phases["start_s"],
        "end": phases["end_s"],
        "label": phases["activity"],
    }).sort_values("label", key=lambda labels: labels.map(order))  # fmt: skip
    title = f"Tasks of {comparison.case} with {comparison.policy}, in the first repeat"
    return Timeline(title, "Time (s)", "Task (maps, then reducers)", spans)

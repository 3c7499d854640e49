"""Comparison of two runs: the metrics whose change is significant and exceeds a threshold."""

import math
import warnings
from collections.abc import Callable, Mapping
from functools import cache
from itertools import chain
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from msgspec.structs import replace
from scipy import stats

from analysis.backends import fill_backend_defaults, select_network_trials
from analysis.differences import (
    list_backend_differences,
    list_machine_differences,
    list_setting_differences,
)
from analysis.intervals import Estimate, estimate, estimate_ratio
from analysis.metrics import (
    Direction,
    compute_relative_change,
    get_direction,
    list_metrics,
    select_sample,
)
from analysis.results import TOPOLOGY_COLUMN_PREFIX, Results, format_setting
from topologies.errors import InputError, format_value
from topologies.model import Topology
from topologies.parsing.spec import normalize_keys
from topologies.routing import routes

FALSE_DISCOVERY_RATE = 0.05
"""Over all metrics of a comparison together."""
MIN_RANDOM_PATH_REPEATS = 6
"""With fewer, all repeats miss one of two equally likely outcomes with a probability above 5%."""
ROUNDING_ERROR = 1e-9
"""A relative change that floating-point arithmetic can cause."""
PREDICTION_PREFIX = "ideal_"
"""Starts the names of metrics that are computed from the seed's paths on both back ends."""
TAIL_PREFIX = "p99_"
"""Starts the names of metrics that a single scheduling delay of the emulation can determine."""

type Verdict = Literal["ok", "improved", "inconclusive", "changed"]


class MetricChange(NamedTuple):
    """One metric of one case in runs A and B. The field names are keys of `compare --json`."""

    part: str
    case: str
    metric: str
    a: Estimate
    b: Estimate
    share: float
    """The change of the mean, relative to A's. Means are geometric if all values are positive."""
    p_value: float
    """NaN if there are too few repeats for a test."""
    is_paired: bool
    lacks_path_samples: bool
    """The paths are random, and the repeats are too few to show or to rule out a change."""
    has_tail_outliers: bool
    """It is a measured tail percentile, and not every repeat has changed beyond the threshold."""
    is_real: bool = False
    """The change is statistically significant and exceeds the threshold."""
    verdict: Verdict = "ok"


class RunComparison(NamedTuple):
    """All differences between two runs. The field names are keys of `compare --json`."""

    backends: list[str]
    """The differences in back ends and sharing models."""
    settings: list[str]
    machines: list[str]
    changes: list[MetricChange]
    unmatched: list[str]
    """Cases with valid trials in only one run, and selected metrics with values in only one."""


class _Case(NamedTuple):
    """The valid trials of one case in one run."""

    trials: pd.DataFrame
    metrics: list[str]
    topology: Topology
    is_simulated: bool
    """The simulator moved its transfers, so its results have no measurement noise."""
    has_random_paths: bool
    """ECMP or an OpenFlow app selects among several paths."""


def compare_runs(
    a: Results,
    b: Results,
    threshold: float,
    metrics: Mapping[str, Direction | None] | None = None,
    regressions_only: bool = False,
) -> RunComparison:
    """Compare run `b` with the baseline `a`. `threshold` is the relative change to exceed.

    `metrics` selects metrics by name, each with its better direction or None for the default one.
    With `regressions_only`, a change in that direction is never `changed`.
    """
    metrics = metrics or {}
    cases_a, cases_b = _split_into_cases(a, b), _split_into_cases(b, a)
    _check_metric_names(metrics, [*cases_a.values(), *cases_b.values()])
    have_same_routes = cache(_have_same_routes)
    changes: list[MetricChange] = []
    unmatched: list[str] = []
    for key in cases_a | cases_b:
        case_a, case_b = cases_a.get(key), cases_b.get(key)
        names_a, names_b = (
            [name for name in case.metrics if name in metrics or not metrics] if case else []
            for case in (case_a, case_b)
        )
        label = f"{key[0]}, {key[1] or 'all'}"
        if case_a and case_b:
            same_routes = have_same_routes(case_a.topology, case_b.topology)
            for name in dict.fromkeys(names_a + names_b):
                if name in names_a and name in names_b:
                    changes.append(
                        _compare_metric(key, name, case_a, case_b, same_routes, threshold)
                    )
                elif metrics:
                    unmatched.append(f"{label}, {name}: only in {'A' if name in names_a else 'B'}")
        elif names_a or names_b or not metrics:
            unmatched.append(f"{label}: only in {'A' if case_a else 'B'}")

    def get_accepted_direction(metric: str) -> Direction | None:
        return (metrics.get(metric) or get_direction(metric)) if regressions_only else None

    return RunComparison(
        list_backend_differences(a, b),
        list_setting_differences(a, b),
        list_machine_differences(a, b),
        _add_verdicts(changes, threshold, get_accepted_direction),
        unmatched,
    )


def _check_metric_names(metrics: Mapping[str, object], cases: list[_Case]) -> None:
    choices = sorted({name for case in cases for name in case.metrics})
    for name in metrics:
        if name not in choices:
            raise InputError(
                f"unknown metric {format_value(name)}: the valid trials of these runs have"
                f" {', '.join(choices) or 'none'}"
            )


def _split_into_cases(run: Results, other: Results) -> dict[tuple[str, str], _Case]:
    """Return the cases of `run` by part name and label. `other` gets the same labels."""
    cases = {}
    for part in run.manifest["parts"]:
        name = part["name"]
        parts = [part, *(entry for entry in other.manifest["parts"] if entry["name"] == name)]
        columns = _list_case_columns(parts)
        setting_columns = set(columns).union(*(entry["columns"] for entry in parts))
        trials = fill_backend_defaults(run.trusted[run.trusted["part"] == name])
        for label, rows in trials.groupby(np.array(_format_labels(trials, columns)), sort=False):
            cases[name, str(label)] = _build_case(run, rows, setting_columns)
    return cases


def _list_case_columns(parts: list[dict[str, Any]]) -> list[str]:
    """Return the columns that identify a case in all `parts`, regardless of their order."""
    column_lists = sorted(part["swept"] + part["within_group"] for part in parts)
    columns = list(dict.fromkeys(chain.from_iterable(column_lists)))
    if "topology" not in columns:
        return columns
    # Earlier releases stored a swept `topology.KEY` only in the label in the column `topology`.
    shared_columns = set.intersection(*map(set, column_lists))
    return [c for c in columns if c in shared_columns or not c.startswith(TOPOLOGY_COLUMN_PREFIX)]


def _format_labels(trials: pd.DataFrame, columns: list[str]) -> list[str]:
    """Return a label for each of `trials`, which differs wherever a value in `columns` does."""
    labels: list[list[str]] = [[] for _ in range(len(trials))]
    for column, values in trials.reindex(columns=columns).items():
        texts = [format_setting(str(column), value) for value in values]
        if len(set(texts)) < values.nunique(dropna=False):  # rounding has merged values
            texts = [f"{column} {value}" for value in values]
        for label, text in zip(labels, texts, strict=True):
            label.append(text)
    return [", ".join(label) for label in labels]


def _build_case(run: Results, trials: pd.DataFrame, setting_columns: set[str]) -> _Case:
    experiment, first_trial = run.manifest["experiment"], trials.iloc[0].dropna().to_dict()
    part = next(part for part in experiment["parts"] if part["name"] == first_trial["part"])
    settings = experiment | normalize_keys(part.get("settings", {})) | first_trial
    topology = run.topologies[first_trial["topology"]]
    selects_paths = topology.routing == "ecmp" or settings.get("app") or settings.get("controller")
    has_cycle = len(topology.links) >= len(topology.ports_of)
    metrics = list_metrics(trials.dropna(axis="columns", how="all"), setting_columns)
    return _Case(
        trials,
        [metric for metric in metrics if len(select_sample(trials, metric))],
        topology,
        is_simulated=len(select_network_trials(trials, "simulation")) == len(trials),
        has_random_paths=bool(selects_paths and has_cycle and "duration_s" in first_trial),
    )


def _have_same_routes(a: Topology, b: Topology) -> bool:
    """Return whether `a` and `b` have the same nodes, cables and routes. Rates may differ."""
    a = replace(a, mtu=b.mtu)
    return a == b or (a.hardware == b.hardware and routes(a).tables == routes(b).tables)


def _compare_metric(
    key: tuple[str, str], metric: str, a: _Case, b: _Case, same_routes: bool, threshold: float
) -> MetricChange:
    sample_a, sample_b = (
        select_sample(case.trials, metric).groupby("seed").mean() for case in (a, b)
    )
    is_simulated = a.is_simulated and b.is_simulated
    has_random_paths = a.has_random_paths or b.has_random_paths
    paths_follow_seed = not has_random_paths or is_simulated or metric.startswith(PREDICTION_PREFIX)
    seeds = sample_a.index.intersection(sample_b.index)
    repeat_count = min(len(sample_a), len(sample_b))
    is_paired = same_routes and paths_follow_seed and len(seeds) >= min(repeat_count, 2)
    if is_paired:
        sample_a, sample_b = sample_a.loc[seeds], sample_b.loc[seeds]
    is_positive = min(sample_a.min(), sample_b.min()) > 0
    estimate_a, estimate_b = map(estimate_ratio if is_positive else estimate, (sample_a, sample_b))
    # Equal values do not depend on the paths, except for simulated times and rates, which can
    # coincide exactly: half the rate takes as long as a collision.
    is_equal = sample_a.equals(sample_b) or len({*sample_a, *sample_b}) == 1
    if is_simulated and get_direction(metric):
        is_equal = False
    lacks_path_samples = (
        has_random_paths and not (is_paired or is_equal) and repeat_count < MIN_RANDOM_PATH_REPEATS
    )
    is_consistent = is_paired and _has_every_repeat_changed(sample_a, sample_b, threshold)
    if lacks_path_samples:
        p_value = math.nan
    elif is_simulated and is_consistent:
        p_value = 0.0
    elif is_positive:
        p_value = compute_p_value(sample_a.map(math.log), sample_b.map(math.log), is_paired)
    else:
        p_value = compute_p_value(sample_a, sample_b, is_paired)
    share = compute_relative_change(estimate_a.mean, estimate_b.mean)
    is_measured_tail = metric.startswith(TAIL_PREFIX) and not is_simulated
    has_tail_outliers = is_measured_tail and is_paired and not is_consistent
    return MetricChange(
        *key,
        metric,
        estimate_a,
        estimate_b,
        share,
        p_value,
        is_paired,
        lacks_path_samples,
        has_tail_outliers,
    )


def _has_every_repeat_changed(a: pd.Series[float], b: pd.Series[float], threshold: float) -> bool:
    """Return whether each value of `b` differs from `a`'s by over `threshold`, with one sign."""
    shares = list(map(compute_relative_change, a, b, strict=True))
    return min(shares) > threshold or max(shares) < -threshold


def compute_p_value(a: pd.Series[float], b: pd.Series[float], is_paired: bool) -> float:
    """Return the two-sided p-value for equal means of `a` and `b`.

    If `is_paired`, the t-test is paired, so that the seed's effect cancels out. Otherwise it is
    Welch's. Without variance the result is 1 for equal means and 0 for different ones. It is NaN if
    a sample has fewer than two values.
    """
    if min(len(a), len(b)) < 2:
        return math.nan
    # SciPy warns about constant samples, which deterministic metrics produce.
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        if is_paired:
            p_value = float(stats.ttest_rel(a.to_numpy(), b.to_numpy()).pvalue)
        else:
            p_value = float(stats.ttest_ind(a.to_numpy(), b.to_numpy(), equal_var=False).pvalue)
    return 1.0 if math.isnan(p_value) else p_value  # NaN is 0/0: no difference and no variance


def _add_verdicts(
    changes: list[MetricChange],
    threshold: float,
    get_accepted_direction: Callable[[str], Direction | None],
) -> list[MetricChange]:
    """Set `is_real` and `verdict`, using the p-values after the Benjamini-Hochberg adjustment."""
    p_values = np.array([change.p_value for change in changes])
    is_known = ~np.isnan(p_values)
    if is_known.any():
        p_values[is_known] = stats.false_discovery_control(p_values[is_known])
    results = []
    for change, p_value in zip(changes, p_values, strict=True):
        is_large = abs(change.share) > threshold + ROUNDING_ERROR
        is_real = bool(is_large and p_value < FALSE_DISCOVERY_RATE)
        direction = "higher" if change.share > 0 else "lower"
        is_accepted = direction == get_accepted_direction(change.metric)
        verdict: Verdict = "ok"
        if is_real:
            verdict = "improved" if is_accepted else "changed"
        elif change.lacks_path_samples or (
            is_large and not (is_accepted or change.has_tail_outliers)
        ):
            verdict = "inconclusive"
        results.append(change._replace(is_real=is_real, verdict=verdict))
    return results

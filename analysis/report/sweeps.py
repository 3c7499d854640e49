"""Figures of a part's metrics over its numeric swept settings. They need no code in a workload."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import median
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from analysis.findings import Chart, Figure, Heatmap, Section, Series
from analysis.metrics import get_direction, list_metrics, select_valid_rows
from analysis.results import (
    UNIT_BY_SUFFIX,
    Part,
    get_provenance,
    select_distinguishing_columns,
)
from analysis.storage.schema import RUNNER_COLUMNS

MAX_CURVES = 8
"""In one chart: the number of distinct colors."""
MAX_DEFAULT_METRICS = 4
MAX_FIGURES = 24
MAX_LABELLED_CELLS = 150
MIN_LOG_X_RATIO = 8
MIN_LOG_Y_RATIO = 100
PREDICTION_PREFIXES = ("ideal_", "model_")


class Axis(NamedTuple):
    """A numeric column as the axis of a figure."""

    column: str
    name: str
    unit: str
    divisor: float
    """The size of `unit` in the column's base unit."""
    is_log: bool

    @classmethod
    def from_column(cls, trials: pd.DataFrame, column: str) -> Self:
        """Select the unit for `column` of `trials`, and a log scale if its steps are geometric."""
        values = sorted(set(trials[column].dropna().astype(float)))
        positive = [value for value in values if value > 0]
        is_log = (
            len(positive) > 2
            and values[0] >= 0
            and positive[-1] >= MIN_LOG_X_RATIO * positive[0]
            and median(positive) < 0.4 * (positive[0] + positive[-1])
        )
        name, unit, divisor = column, "", 1.0
        for suffix, quantity in UNIT_BY_SUFFIX.items():
            if column.endswith(suffix):
                typical = median(positive) if is_log else max(map(abs, values))
                units = [key for key, factor in quantity.units.items() if factor <= typical]
                unit = units[-1] if units else next(iter(quantity.units))
                name, divisor = column.removesuffix(suffix), quantity.units[unit]
        return cls(column, name.replace("_", " "), unit, divisor, is_log)

    @property
    def label(self) -> str:
        """The name with its unit."""
        name = _capitalize(self.name)
        return f"{name} ({self.unit})" if self.unit else name


def list_numeric_axes(part: Part) -> list[Axis]:
    """Return the swept columns of `part` with several values, all numbers. Most values first."""
    numbers = part.trials[part.swept].infer_objects().select_dtypes("number").dropna(axis="columns")
    counts = numbers.nunique().sort_values(ascending=False, kind="stable")
    return [Axis.from_column(numbers, str(column)) for column in counts.index[counts > 1]]


def add_sweep_figures(
    section: Section, part: Part, trial_settings: Sequence[str], workload_settings: Sequence[str]
) -> Section:
    """Return `section` with the figures over a numeric sweep of `part` before its own.

    `trial_settings` are the columns that distinguish the trials of a group. Like the columns
    `workload_settings`, they are not metrics.
    """
    axes = list_numeric_axes(part)
    x = next((axis for axis in axes if axis.column not in section.plotted_columns), None)
    if x is None:
        return section
    # The back end comes first, so that no column that implies it replaces it in the labels.
    candidates = sorted([*trial_settings, *part.swept], key=lambda column: column != "backend")
    columns = select_distinguishing_columns(part.trials, [x.column, *candidates])[1:]
    y, curve_columns = _select_layout(part.trials, columns, axes)
    shown_columns = [y.column] if y else curve_columns
    facets = replace(part, swept=[c for c in columns if c not in shown_columns]).split_by_case()
    metrics = section.sweep_metrics
    if metrics is None:
        metrics = _select_metrics(part.trials, x, {*trial_settings, *workload_settings})
    figures: list[Figure] = []
    for metric, name in metrics.items():
        for label, trials in facets:
            rows = select_valid_rows(trials, metric)
            if rows.empty:
                continue
            value = Axis.from_column(rows, metric)
            value = value._replace(name=name or value.name)
            figure = (
                _build_heatmap(rows, x, y, value)
                if y
                else _build_curves(replace(part, swept=curve_columns, trials=rows), x, value)
            )
            figures.append(replace(figure, title=", ".join(filter(None, [figure.title, label]))))
    method = list(section.method)
    if len(figures) > MAX_FIGURES:
        method.append(
            f"Only {MAX_FIGURES} of the {len(figures):,} figures over the sweep are drawn."
        )
    return replace(section, figures=[*figures[:MAX_FIGURES], *section.figures], method=method)


def _select_layout(
    trials: pd.DataFrame, columns: list[str], axes: list[Axis]
) -> tuple[Axis | None, list[str]]:
    """Return a heat map's y axis among `columns`, or those columns that distinguish curves."""
    for axis in axes:
        if axis.column in columns and trials[axis.column].nunique() > MAX_CURVES:
            return axis, []
    curve_columns: list[str] = []
    for column in columns:
        if len(trials.drop_duplicates([*curve_columns, column])) <= MAX_CURVES:
            curve_columns.append(column)
    return None, curve_columns


def _select_metrics(trials: pd.DataFrame, x: Axis, setting_columns: set[str]) -> Mapping[str, str]:
    """Return the first metrics of `trials`, preferring those that vary over `x`, and times and rates."""
    excluded_columns = {*RUNNER_COLUMNS, *setting_columns, "missed_events"}
    metrics = [
        metric
        for metric in list_metrics(trials.dropna(axis="columns", how="all"), excluded_columns)
        if not metric.startswith(PREDICTION_PREFIXES)
    ]
    means = trials.groupby(x.column)[metrics].mean().astype(float).T.drop_duplicates()
    is_varying = ~np.isclose(
        means.min(axis="columns"), means.max(axis="columns"), rtol=1e-9, atol=0
    )
    metrics = list(means.index[is_varying] if is_varying.any() else means.index)
    metrics.sort(key=lambda metric: get_direction(metric) is None)
    return dict.fromkeys(metrics[:MAX_DEFAULT_METRICS], "")


def _build_curves(part: Part, x: Axis, value: Axis) -> Chart:
    """Return a curve of `value` over `x` for each case of `part`."""
    numeric_columns = list(part.trials[part.swept].select_dtypes("number").columns)
    part = replace(part, trials=part.trials.sort_values(numeric_columns, kind="stable"))
    series = []
    for label, trials in part.split_by_case():
        points = pd.DataFrame({
            "x": trials[x.column].astype(float) / x.divisor,
            "y": trials[value.column].astype(float) / value.divisor,
        })  # fmt: skip
        series.append(Series.from_rows(label, points, "x", "y"))
    means = [mean for curve in series for mean in curve.y]
    return Chart(
        f"{_capitalize(value.name)} by {x.name}",
        x.label,
        value.label,
        series,
        log_x=x.is_log,
        log_y=0 < min(means) <= max(means) / MIN_LOG_Y_RATIO,
        caption=_describe_means(part.trials),
    )


def _build_heatmap(trials: pd.DataFrame, x: Axis, y: Axis, value: Axis) -> Heatmap:
    means = trials.pivot_table(value.column, y.column, x.column).astype(float) / value.divisor
    cells = means.rename(
        index=lambda number: f"{number / y.divisor:g}",
        columns=lambda number: f"{number / x.divisor:g}",
    )
    labels = cells.map(lambda mean: "" if math.isnan(mean) else f"{float(f'{mean:.3g}'):g}")
    return Heatmap(
        f"{_capitalize(value.name)} by {x.name} and {y.name}",
        x.label,
        y.label,
        value.label,
        cells,
        center=None,
        caption=_describe_means(trials),
        labels=labels if cells.size <= MAX_LABELLED_CELLS else None,
    )


def _describe_means(trials: pd.DataFrame) -> str:
    if "backend" in trials and trials["backend"].nunique() > 1:
        return "Arithmetic means over the repeats: measured in the emulation, computed in the simulation."
    return f"Arithmetic means over the {get_provenance(trials)} repeats."


def _capitalize(text: str) -> str:
    return text[:1].upper() + text[1:]

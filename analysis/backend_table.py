"""The table that compares the emulated and the simulated trials of one part."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from analysis.backends import BACKENDS
from analysis.findings import Table
from analysis.intervals import NumberStyle, estimate
from analysis.metrics import compute_relative_change, list_metrics, select_sample
from analysis.results import UNIT_BY_SUFFIX, Part, select_distinguishing_columns
from analysis.storage.schema import RUNNER_COLUMNS

CAPTION = (
    "Means with 95% intervals, over the repeats that are valid on both back ends. The difference is"
    " the simulation's, relative to the emulation. Metrics that are equal on both back ends in every"
    " case are omitted."
)


class _PairedSamples(NamedTuple):
    """One metric of one case on both back ends, with the same seeds."""

    case: str
    metric: str
    emulated: pd.Series[float]
    simulated: pd.Series[float]


def build_backend_table(
    part: Part, trial_settings: Sequence[str], workload_settings: Sequence[str]
) -> Table:
    """Return a row for each case and metric of `part` that both back ends have.

    `trial_settings` are the columns that distinguish the trials of a group. Like the columns
    `workload_settings`, they are not metrics.
    """
    swept = [column for column in part.swept if column != "backend"]
    case_columns = select_distinguishing_columns(part.trials, [*swept, *trial_settings])
    metrics = list_metrics(part.trials, {*RUNNER_COLUMNS, *trial_settings, *workload_settings})
    pairs = [
        pair
        for case, trials in replace(part, swept=case_columns).split_by_case()
        for pair in _pair_samples(case or "all", trials, metrics)
    ]
    differing_metrics = {
        pair.metric
        for pair in pairs
        if not np.allclose(pair.emulated, pair.simulated, rtol=1e-9, atol=0)
    }
    rows = [_build_row(pair) for pair in pairs if pair.metric in differing_metrics]
    return Table("The emulation and the simulation, side by side", rows, CAPTION)


def _pair_samples(case: str, trials: pd.DataFrame, metrics: list[str]) -> Iterator[_PairedSamples]:
    by_backend = [trials[trials["backend"] == backend] for backend in BACKENDS]
    for metric in metrics:
        emulated, simulated = (
            select_sample(rows, metric).groupby("seed").mean() for rows in by_backend
        )
        seeds = emulated.index.intersection(simulated.index)
        if len(seeds):
            yield _PairedSamples(case, metric, emulated.loc[seeds], simulated.loc[seeds])


def _build_row(pair: _PairedSamples) -> dict[str, str]:
    style = _get_number_style(pair.metric)
    emulated, simulated = estimate(pair.emulated), estimate(pair.simulated)
    change = compute_relative_change(emulated.mean, simulated.mean)
    return {
        "Case": pair.case,
        "Metric": pair.metric,
        "Emulation, measured": emulated.format_cell(style),
        "Simulation, computed": simulated.format_cell(style),
        "Difference": f"{change:+z.1%}" if np.isfinite(change) else "-",
    }


def _get_number_style(metric: str) -> NumberStyle:
    units = (unit for suffix, unit in UNIT_BY_SUFFIX.items() if metric.endswith(suffix))
    return next(units, None) or "{:.4g}"

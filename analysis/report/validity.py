"""The validity of a run's trials, as sentences, tables and a chart."""

import numpy as np
import pandas as pd

from analysis.findings import Chart, Series, Table
from analysis.results import Results
from topologies.units import format_count

CHECK_LABELS = {
    "cpu_busy": "CPU utilization",
    "held_up": "Scheduling lag, as a share of the trial",
    "rate_shortfall": "Rate shortfall of saturated links",
    "timing_error": "Timing error bound of the smallest timed transfer",
    "counter_error": "Mismatch between port counters and bytes sent",
    "background_error": "Error of the background flows' rates",
    "model_error": "Disagreement with the simulation of the same transfers",
}
"""By column of `trials.csv`."""
MAX_REASONS_IN_SUMMARY = 3
MAX_REASONS_IN_TABLE = 200


def summarize_validity(results: Results) -> list[str]:
    """Return sentences on the missing trials, invalid trials and missed events in `results`."""
    trials, planned_count = results.trials, results.manifest["planned_trials"]
    invalid_trials = trials[~trials["valid"].astype(bool)]
    sentences = []
    if len(trials) < planned_count:
        sentences.append(
            f"The run is incomplete: it has {len(trials):,} of {planned_count:,} trials."
        )
    if len(invalid_trials):
        sentences.append(
            f"{len(invalid_trials):,} of {len(trials):,} trials are invalid. Their groups"
            f" ({len(trials) - len(results.trusted):,} trials) are excluded from all findings."
        )
        for _, trial in invalid_trials.head(MAX_REASONS_IN_SUMMARY).iterrows():
            sentences.append(f"Trial {trial['trial']}: {trial['reason']}.")
    elif len(trials) == 1:
        sentences.append("The trial is valid.")
    elif len(trials):
        sentences.append(f"All {len(trials):,} trials are valid.")
    sentences += _describe_agreement(trials[trials["valid"].astype(bool)])
    if "missed_events" in trials:
        trial_count = (trials["missed_events"] > 0).sum()
        if trial_count:
            sentences.append(
                f"{format_count(trial_count, 'trial')} ended before a scheduled event, so that"
                " event was not applied."
            )
    return sentences or ["No trial could run on this topology."]


def build_validity_tables(results: Results) -> list[Table]:
    """Return the tables of checks and of invalid trials in `results`, omitting empty ones."""
    is_valid = results.trials["valid"].astype(bool)
    tables = [
        _build_check_table(results.trials[is_valid], results.manifest["limits"]),
        _build_reason_table(results.trials[~is_valid]),
    ]
    return [table for table in tables if table.rows]


def build_agreement_chart(results: Results) -> Chart | None:
    """Return the distribution of `model_error` over the trials with valid times, by part of `results`."""
    trials = _select_valid_times(results.trials)
    if "model_error" not in trials or not trials["model_error"].count():
        return None
    series = []
    for part, errors in trials.groupby("part", sort=False)["model_error"]:
        if percentages := sorted(100 * errors.dropna()):
            shares = np.linspace(100, 0, len(percentages), endpoint=False)[::-1]
            series.append(Series(str(part), list(shares), percentages))
    return Chart(
        "Agreement with the simulation",
        "Emulated trials, the closest first (%)",
        "Disagreement (%)",
        series,
        levels={"limit": 100 * results.manifest["limits"]["model_error"]},
        caption="Each emulated trial's transfers were simulated. A point is one trial with valid times.",
    )


def _describe_agreement(valid_trials: pd.DataFrame) -> list[str]:
    """Say how well `valid_trials` agree with the simulation, and what checked the others."""
    if "model_error" not in valid_trials:
        return []
    sentences = []
    if len(errors := _select_valid_times(valid_trials)["model_error"].dropna()):
        sentences.append(
            f"Against the simulation of the same transfers, {format_count(len(errors), 'valid trial')}"
            f" differed by at most {errors.max():.1%}."
        )
    for feature, trials in valid_trials.groupby("unmodelled"):
        if feature:
            checks = [check for check in CHECK_LABELS if check in trials and trials[check].count()]
            sentences.append(
                f"{format_count(len(trials), 'trial')} with {feature!s} could not be simulated. The"
                f" checks that applied: {', '.join(checks)}."
            )
    return sentences


def _select_valid_times(trials: pd.DataFrame) -> pd.DataFrame:
    """Return the valid `trials`, without those that are valid only for their byte counts."""
    trials = trials[trials["valid"].astype(bool)]
    return trials[trials["times_valid"].ne(False)] if "times_valid" in trials else trials


def _build_check_table(valid_trials: pd.DataFrame, limits: dict[str, float]) -> Table:
    rows, timed_trials = [], _select_valid_times(valid_trials)
    for column, label in CHECK_LABELS.items():
        trials = valid_trials if column == "counter_error" else timed_trials
        if column not in trials or not trials[column].count():
            continue
        values = trials[column].dropna()
        rows.append(
            {
                "Check": f"{label} ({column})",
                "Limit": f"{limits[column]:.0%}",
                "Median": f"{values.median():.1%}",
                "Worst": f"{values.max():.1%}",
                "Trials checked": f"{len(values):,}",
            }
        )
    caption = ""
    if untimed_count := len(valid_trials) - len(timed_trials):
        caption = (
            f"The timing checks omit {format_count(untimed_count, 'trial')} with valid byte counts"
            " and invalid times (times_reason)."
        )
    return Table("Checks of the valid trials", rows, caption)


def _build_reason_table(invalid_trials: pd.DataFrame) -> Table:
    rows = [
        {
            "Trial": str(trial["trial"]),
            "Group": str(trial["group"]),
            "Part": trial["part"],
            "Reason": trial["reason"],
        }
        for _, trial in invalid_trials.head(MAX_REASONS_IN_TABLE).iterrows()
    ]
    return Table("Invalid trials", rows)

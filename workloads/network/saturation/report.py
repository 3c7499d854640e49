"""The findings of the `saturation` workload."""

import math

import pandas as pd

from analysis.findings import Section
from analysis.intervals import estimate
from analysis.results import Part
from topologies.units import Rate, format_count

METHOD = (
    "Equal flows start at once. The slowest are those on the link that saturates first, and their"
    " rate is the highest that all flows can sustain. The threshold is that payload rate times"
    " `flows_per_node`.",
)


def build_section(part: Part) -> Section:
    """Build the section on the threshold of each case in `part`."""
    sentences = [
        _describe_threshold(label, trials, part.provenance)
        for label, trials in part.split_by_case()
    ]
    return Section(
        "Saturation", sentences, method=METHOD, sweep_metrics={"threshold_bps": "threshold"}
    )


def _describe_threshold(label: str, trials: pd.DataFrame, provenance: str) -> str:
    first_trial, threshold = trials.iloc[0], estimate(trials["threshold_bps"])
    sentence = (
        f"With {format_count(first_trial['flows'], 'flow')}{f' ({label})' if label else ''},"
        f" contention begins at a {provenance} {threshold.text(Rate)} per node."
    )
    if pd.notna(predicted_bps := first_trial.get("predicted_bps", math.nan)):
        sentence += (
            f" The prediction is {Rate(predicted_bps)} (computed), and the result differs from it by"
            f" {threshold.mean / predicted_bps - 1:+z.1%}."
        )
    return f"{sentence} Busiest port in the first repeat: {first_trial['busiest_port']}."

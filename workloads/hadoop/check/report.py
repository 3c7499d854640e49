"""The report section of the `hadoop-check` workload."""

import math
from typing import NamedTuple

import pandas as pd

from analysis.findings import Chart, Figure, Section, Series, Table
from analysis.results import Part
from topologies.model import TIER_NAMES, LocalityLevel, Tier
from topologies.units import Size
from workloads.hadoop.check.metrics import MAP_FRACTION_COLUMNS, PLACEMENT_LABELS
from workloads.hadoop.check.scenario import CheckStep

TOLERANCE_BY_STEP: dict[CheckStep, float] = {"write": 0.1, "read": 0.1, "sort": 0.2}
MIN_EVALUATED_FRACTION = 0.05
"""A tier with less of a step's data on both systems carries mostly Hadoop's control messages."""
METHOD = (
    "Each client writes one file for every client, and then reads the files written for it. The sort"
    " has one block per map and one reducer per container. The data that real Hadoop reads back and"
    " sorts is verified against the input.",
    "Real Hadoop's bytes are measured by the port counters, including headers, checksums and control"
    " messages. Its placement comes from fsck, and its tasks from the job history. The model's"
    " figures are computed on ideal links, as the mean of several seeds. They include TCP headers.",
    "Both systems place blocks at random. The sampling error is twice the standard error of the"
    " difference, assuming that real Hadoop has the model's variance between runs. A tier that"
    f" carries under {MIN_EVALUATED_FRACTION:.0%} of the step's data on both systems is shown but"
    " not evaluated.",
    "Times are not compared, and no compute rate is derived from these JVMs: they share a few cores.",
)


class TierBytesComparison(NamedTuple):
    """The mean bytes that real Hadoop and the model send on one tier in one step."""

    step: CheckStep
    tier: Tier
    real: float
    model: float
    sampling_error_bytes: float
    """The sampling error of the difference, in bytes."""
    is_evaluated: bool
    """Whether the tier carries at least `MIN_EVALUATED_FRACTION` of the step's data."""

    @property
    def relative_difference(self) -> float:
        """The model's deviation, as a fraction of real Hadoop's bytes."""
        return self.model / self.real - 1 if self.real else math.inf

    @property
    def is_within_tolerance(self) -> bool:
        """Whether the difference is within the step's tolerance, or is not evaluated."""
        return (
            not self.is_evaluated or abs(self.relative_difference) <= TOLERANCE_BY_STEP[self.step]
        )

    @property
    def is_within_sampling_error(self) -> bool:
        """Whether random placement alone can explain the difference."""
        return abs(self.model - self.real) <= self.sampling_error_bytes


def compare_tier_bytes(real: pd.DataFrame, model: pd.DataFrame) -> list[TierBytesComparison]:
    """Compare the `real` and `model` trials for each step and each tier that carries traffic."""
    comparisons = []
    for step in TOLERANCE_BY_STEP:
        if not _has_values(real, f"{step}_data_bytes"):
            continue
        min_evaluated_bytes = MIN_EVALUATED_FRACTION * real[f"{step}_data_bytes"].mean()
        for tier in TIER_NAMES:
            column = f"{step}_{tier}_bytes"
            means = real[column].mean(), model[column].mean()
            if max(means):
                error = _compute_sampling_error(real, model, column)
                is_large_enough = max(means) >= min_evaluated_bytes
                comparisons.append(TierBytesComparison(step, tier, *means, error, is_large_enough))
    return comparisons


def build_section(part: Part) -> Section:
    """Return the bytes, placement and map locality of real Hadoop and the model in `part`."""
    sentences: list[str] = []
    figures: list[Figure] = []
    tables = []
    for label, trials in part.split_by_case():
        real = trials[trials["system"] == "real"]
        model = trials[trials["system"] == "model"]
        prefix, suffix = (f"With {label}: ", f", {label}") if label else ("", "")
        if real.empty or model.empty:
            sentences.append(f"{prefix}Only one system has a valid run, so there is no comparison.")
            continue
        comparisons = compare_tier_bytes(real, model)
        sentences.append(prefix + _describe_bytes(comparisons))
        sentences += [prefix + sentence for sentence in _describe_fractions(real, model)]
        figures.append(_build_byte_chart(comparisons, f"Bytes by tier{suffix}"))
        caption = f"Means of {len(real)} real and {len(model)} modelled runs."
        byte_rows = [_build_byte_row(comparison) for comparison in comparisons]
        fraction_rows = _build_fraction_rows(real, model)
        tables += [
            Table(f"Bytes by tier{suffix}", byte_rows, caption),
            Table(f"Replica placement and task locality{suffix}", fraction_rows, caption),
        ]
    return Section("Real Hadoop against the model", sentences, figures, tables, METHOD)


def _has_values(trials: pd.DataFrame, column: str) -> bool:
    return column in trials and bool(trials[column].notna().any())


def _compute_sampling_error(real: pd.DataFrame, model: pd.DataFrame, column: str) -> float:
    return float(2 * model[column].std() * math.sqrt(1 / len(real) + 1 / len(model)))


def _format_locality(locality: LocalityLevel) -> str:
    return locality if locality == "off-rack" else f"{locality}-local"


def _format_verdict(comparison: TierBytesComparison) -> str:
    relation = "within" if comparison.is_within_tolerance else "outside"
    verdict = f"{relation} the {TOLERANCE_BY_STEP[comparison.step]:.0%} tolerance"
    if not comparison.is_within_tolerance and comparison.is_within_sampling_error:
        verdict += ", but within the sampling error"
    return verdict


def _describe_bytes(comparisons: list[TierBytesComparison]) -> str:
    evaluated = [comparison for comparison in comparisons if comparison.is_evaluated]
    if not evaluated:
        return "Too few bytes crossed the network for a comparison."
    deviations = []
    for step in dict.fromkeys(comparison.step for comparison in evaluated):
        largest = max(
            (comparison for comparison in evaluated if comparison.step == step),
            key=lambda comparison: abs(comparison.relative_difference),
        )
        deviations.append(
            f"{largest.relative_difference:+.1%} for the {step}"
            f" ({TIER_NAMES[largest.tier]}, {_format_verdict(largest)})"
        )
    outliers = [comparison for comparison in evaluated if not comparison.is_within_tolerance]
    if not outliers:
        verdict = "agree with real Hadoop's measured bytes"
    elif all(comparison.is_within_sampling_error for comparison in outliers):
        verdict = "cannot be told from real Hadoop's measured bytes: raise `repeats` to decide"
    else:
        verdict = "differ from real Hadoop's measured bytes"
    return (
        f"The model's computed bytes {verdict}. The largest difference on any tier is"
        f" {', '.join(deviations)}."
    )


def _describe_fractions(real: pd.DataFrame, model: pd.DataFrame) -> list[str]:
    sentences = []
    if _has_values(real, "written_blocks"):
        sentences.append(
            f"Of {real['written_blocks'].sum():,.0f} real blocks,"
            f" {real['shared_host_share'].mean():.1%} have two replicas on one host; in the model"
            f" {model['shared_host_share'].mean():.1%} do."
        )
    if _has_values(real, MAP_FRACTION_COLUMNS["node"]):
        fractions = [
            f"{real[column].mean():.0%} {_format_locality(locality)}"
            f" (model {model[column].mean():.0%})"
            for locality, column in MAP_FRACTION_COLUMNS.items()
            if real[column].any() or model[column].any()
        ]
        sentences.append(f"Real maps ran {', '.join(fractions)}.")
    return sentences


def _build_byte_row(comparison: TierBytesComparison) -> dict[str, str]:
    row = {
        "Step": comparison.step,
        "Tier": TIER_NAMES[comparison.tier],
        "Real, measured": str(Size(comparison.real)),
        "Model, computed": str(Size(comparison.model)),
        "Difference": "",
        "Sampling error": "",
        "Result": "too few bytes to evaluate",
    }
    if comparison.is_evaluated:
        row["Difference"] = f"{comparison.relative_difference:+.1%}"
        row["Result"] = _format_verdict(comparison)
        if comparison.real:
            row["Sampling error"] = f"{comparison.sampling_error_bytes / comparison.real:.1%}"
    return row


def _build_fraction_rows(real: pd.DataFrame, model: pd.DataFrame) -> list[dict[str, str]]:
    labels = {column: f"Blocks: {label}" for column, label in PLACEMENT_LABELS.items()}
    for locality, column in MAP_FRACTION_COLUMNS.items():
        labels[column] = f"Maps: {_format_locality(locality)}"
    return [
        {
            "Fraction of": label,
            "Real, measured": f"{real[column].mean():.1%}",
            "Model, computed": f"{model[column].mean():.1%}",
            "Sampling error (points)": f"{100 * _compute_sampling_error(real, model, column):.1f}",
        }
        for column, label in labels.items()
        if _has_values(real, column)
    ]


def _build_byte_chart(comparisons: list[TierBytesComparison], title: str) -> Chart:
    labels = [f"{comparison.step}\n{comparison.tier}" for comparison in comparisons]
    real_mb = [comparison.real / 1e6 for comparison in comparisons]
    model_mb = [comparison.model / 1e6 for comparison in comparisons]
    series = [
        Series("real Hadoop", labels, real_mb),
        Series("model", labels, model_mb, computed=True),
    ]
    return Chart(title, "Step and tier", "Sent (MB)", series, kind="bars")

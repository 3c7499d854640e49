"""The gain from the scheduler's configuration alone, and that of host awareness on top of it."""

from collections.abc import Iterator
from typing import NamedTuple

from analysis.intervals import Estimate, estimate
from analysis.results import Part, format_setting
from workloads.hadoop.virt.comparison import GAIN_FORMAT, PolicyComparison

SCHEDULER_COLUMNS = ("scheduler", "locality_delay")


class ConfigurationGain(NamedTuple):
    """Two gains, both as fractions of the baseline's time at `reference_setting`."""

    comparison: PolicyComparison
    reference_setting: str
    configuration_gain: Estimate
    policy_gain: Estimate

    def describe(self, provenance: str) -> str:
        """Return both gains as a sentence."""
        return (
            f"{self.comparison.case}: against the baseline with {self.reference_setting}, this"
            f" configuration alone gives a {provenance} gain of"
            f" {self.configuration_gain.text(GAIN_FORMAT)}, and {self.comparison.policy} adds"
            f" {self.policy_gain.text(GAIN_FORMAT)}."
        )


def compare_configurations(
    part: Part, comparisons: list[PolicyComparison]
) -> Iterator[ConfigurationGain]:
    """Compare each swept configuration of the scheduler with the one whose baseline is slowest."""
    columns = [column for column in part.swept if column in SCHEDULER_COLUMNS]
    key_columns = ["policy", *(column for column in part.swept if column not in columns)]
    alternatives: dict[tuple[str, ...], list[PolicyComparison]] = {}
    for comparison in comparisons:
        key = tuple(str(comparison.settings[column]) for column in key_columns)
        alternatives.setdefault(key, []).append(comparison)
    for candidates in alternatives.values():
        reference = max(candidates, key=lambda candidate: candidate.baseline_trials["job_s"].mean())
        reference_s = reference.baseline_trials.set_index("repeat")["job_s"]
        setting = ", ".join(
            format_setting(column, reference.settings[column]) for column in columns
        )
        for comparison in candidates:
            baseline_s = comparison.baseline_trials.set_index("repeat")["job_s"]
            policy_s = comparison.policy_trials.set_index("repeat")["job_s"]
            configuration_gains = (1 - baseline_s / reference_s).dropna()
            policy_gains = ((baseline_s - policy_s) / reference_s).dropna()
            if comparison is not reference and len(policy_gains):
                yield ConfigurationGain(
                    comparison, setting, estimate(configuration_gains), estimate(policy_gains)
                )

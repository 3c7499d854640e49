"""Pairing of each policy's stored trials with the baseline's."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import pandas as pd

from analysis.intervals import Estimate, estimate
from analysis.results import Part
from workloads.hadoop.outcome import CRITICAL_PATH_COLUMNS
from workloads.hadoop.policies import BASELINE, HADOOP_VIRT
from workloads.lab import BACKGROUND

PUBLISHED_GAINS = {
    ("default", "dfsio-write"): 0.34,
    ("default", "terasort"): 0.088,
    ("default", "sort"): 0.09,
    ("default", "cloudburst"): 0.138,
    ("default", "self-join"): 0.24,
    ("distributed", "wordcount"): 0.355,
    ("distributed", "pagerank"): 0.347,
    ("distributed", "sort"): 0.526,
    ("distributed", "cloudburst"): 0.305,
    ("distributed", "self-join"): 0.557,
}
"""The gains in the Hadoop-Virt paper, by mode and job."""
GAIN_FORMAT = "{:+z.1%}"
TRANSFER_BYTES = "inter_host_transfer_bytes"
"""A derived column: the payload between hosts, according to the transfer records."""
COUNTER_BYTES = "inter_host_counter_bytes"
"""A derived column: the same payload, according to the switch counters."""

type TrialsByCaseAndPolicy = dict[tuple[str, str], pd.DataFrame]


class PolicyComparison(NamedTuple):
    """One policy and the baseline. Both frames have one row per repeat, in the same order."""

    case: str
    policy: str
    baseline_trials: pd.DataFrame
    policy_trials: pd.DataFrame

    def estimate_gain(self, column: str) -> Estimate:
        """Estimate the fraction of the baseline's `column` that the policy saves."""
        baseline = self.baseline_trials[column]
        gains = (baseline - self.policy_trials[column]) / baseline
        return estimate(gains.where(baseline > 0, 0.0))

    def split_gain(self) -> dict[str, float]:
        """Return the parts of the mean gain in job time, by component of the critical path.

        Results of release 0.1.0 have none.
        """
        baseline, policy = self.baseline_trials, self.policy_trials
        return {
            label: float(((baseline[column] - policy[column]) / baseline["job_s"]).fillna(0).mean())
            for label, column in CRITICAL_PATH_COLUMNS.items()
            if column in baseline
        }

    def compute_change(self, column: str) -> float:
        """Return the mean of the policy's `column` minus the baseline's."""
        return float((self.policy_trials[column] - self.baseline_trials[column]).mean())

    @property
    def settings(self) -> pd.Series[Any]:
        """The policy's first trial, for the columns that all repeats share."""
        return self.policy_trials.iloc[0]

    @property
    def published_gain(self) -> float | None:
        """The paper's gain for this mode, job and policy, if it reports one."""
        if self.policy != HADOOP_VIRT:
            return None
        return PUBLISHED_GAINS.get((self.settings["mode"], str(self.settings.get("job"))))


def compare_policies(part: Part) -> list[PolicyComparison]:
    """Return a comparison with the baseline for each case and policy of `part`."""
    comparisons = []
    for case, trials in _iterate_cases(part):
        trials_by_policy = {
            str(policy): rows.set_index("group")
            for policy, rows in trials.groupby("policy", sort=False)
        }
        baseline_trials = trials_by_policy.pop(BASELINE)
        comparisons += [
            PolicyComparison(case, policy, baseline_trials.loc[rows.index], rows)
            for policy, rows in trials_by_policy.items()
        ]
    return comparisons


def group_trials(comparisons: list[PolicyComparison]) -> TrialsByCaseAndPolicy:
    """Return the trials of `comparisons` by case and policy, with each case's baseline first."""
    trials_by_case: dict[str, dict[str, pd.DataFrame]] = {}
    for comparison in comparisons:
        trials_by_policy = trials_by_case.setdefault(comparison.case, {})
        trials_by_policy[BASELINE] = comparison.baseline_trials
        trials_by_policy[comparison.policy] = comparison.policy_trials
    return {
        (case, policy): trials
        for case, trials_by_policy in trials_by_case.items()
        for policy, trials in trials_by_policy.items()
    }


def _iterate_cases(part: Part) -> Iterator[tuple[str, pd.DataFrame]]:
    """Yield each case's label and trials, with `TRANSFER_BYTES` and `COUNTER_BYTES` added."""
    transfers = part.table("transfers")
    inter_host = transfers[transfers["locality"].isin(["rack", "off-rack"])]
    is_background = inter_host["purpose"] == BACKGROUND
    job_bytes = inter_host[~is_background].groupby("trial")["bytes"].sum()
    background_bytes = inter_host[is_background].groupby("trial")["bytes"].sum()
    for label, trials in part.split_by_case("job"):
        # The counters include headers, and count an inter-host byte at two host link ports.
        payload_bytes = trials["host_tier_bytes"] * trials["payload_share"] / 2
        trials = trials.assign(**{
            TRANSFER_BYTES: trials["trial"].map(job_bytes).fillna(0),
            COUNTER_BYTES: payload_bytes - trials["trial"].map(background_bytes).fillna(0),
        })  # fmt: skip
        trials_by_job = [trials]
        if "job" in part.swept:
            trials_by_job = [rows for _, rows in trials.groupby("job", sort=False)]
        for job_trials in trials_by_job:
            yield ", ".join(filter(None, [job_trials["work"].iloc[0], label])), job_trials

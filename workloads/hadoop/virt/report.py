"""The report section of the `hadoop-virt` workload."""

from collections.abc import Sequence

from analysis.findings import Figure, Section, Table
from analysis.results import Part
from topologies.model import TIER_NAMES
from topologies.units import Size
from workloads.hadoop.jobs import Profile, load_profiles, scale_to_measured_rates
from workloads.hadoop.outcome import BYTE_COUNT_COLUMNS, MAP_COUNT_COLUMNS
from workloads.hadoop.virt.comparison import (
    COUNTER_BYTES,
    GAIN_FORMAT,
    TRANSFER_BYTES,
    PolicyComparison,
    TrialsByCaseAndPolicy,
    compare_policies,
    group_trials,
)
from workloads.hadoop.virt.configuration_gain import compare_configurations
from workloads.hadoop.virt.figures import build_figures, get_time_columns, is_sensitivity_sweep
from workloads.hadoop.virt.gain_map import build_gain_maps, is_gain_map

METHOD = (
    "Hadoop is modelled, and its capacity scheduler heartbeat by heartbeat. Every block read,"
    " shuffle fetch and replica write that leaves a node is a network transfer. Computation and"
    " start-up are timed waits. All policies of one repeat use the same seed.",
    "The gain is the fraction of the baseline's time that a policy saves, with Student's t interval"
    " over the repeats. Its parts are the changes along the job's critical path, and sum to it."
    " Transfer time is another measure: each instant is divided among the tasks that compute or"
    " transfer. With several jobs, times are means over the jobs.",
    "The paper's gains (Gugnani, Lu and Panda, CloudCom 2016) are the highest that its authors"
    " report for RDMA-Hadoop on their cluster. No setting here is fitted to them. The paper does not"
    " say whether delay scheduling defers a host-local container: `host_local_delay` is an"
    " assumption.",
)


def build_section(part: Part) -> Section:
    """Return the gain of each policy of `part` over the baseline, with times and byte counts."""
    comparisons = compare_policies(part)
    grouped_trials = group_trials(comparisons)
    figures: Sequence[Figure]
    if is_gain_map(part):
        gain_maps = build_gain_maps(part, comparisons)
        sentences = [sentence for sentence, _ in gain_maps]
        figures = [heatmap for _, heatmap in gain_maps]
    else:
        sentences = [
            gain.describe(part.provenance) for gain in compare_configurations(part, comparisons)
        ]
        sentences += [_describe_gain(comparison, part.provenance) for comparison in comparisons]
        sentences.append(_describe_inter_host_bytes(comparisons))
        figures = build_figures(part, comparisons)
    tables = [
        _build_gain_table(comparisons, part.provenance),
        _build_time_table(grouped_trials),
        _build_byte_table(grouped_trials),
        _build_inter_host_table(comparisons, part.provenance),
    ]
    job_names = set(part.trials.get("job", ()))
    assumptions = [
        _describe_profile(profile, set(part.trials.get("compute_rates", ["assumed"])))
        for name, profile in load_profiles().items()
        if name in job_names
    ]
    return Section(
        "Hadoop-Virt",
        sentences,
        figures,
        tables,
        [*METHOD, *assumptions],
        sweep_metrics={"job_s": "job time", "transfer_s": "transfer time"},
        plotted_columns=part.swept if is_gain_map(part) or is_sensitivity_sweep(part) else (),
    )


def _describe_gain(comparison: PolicyComparison, provenance: str) -> str:
    baseline_trials, policy_trials = comparison.baseline_trials, comparison.policy_trials
    baseline_s = baseline_trials["job_s"].mean()
    gain = comparison.estimate_gain("job_s")
    text = (
        f"{comparison.case}: a {provenance} {policy_trials['job_s'].mean():.2f} s with"
        f" {comparison.policy} against the baseline's {baseline_s:.2f} s, a gain of"
        f" {gain.text(GAIN_FORMAT)}"
    )
    if gain.low <= 0 <= gain.high:
        text += ", which is not statistically significant"
    if parts := comparison.split_gain():
        cells = [f"{label} {GAIN_FORMAT.format(value)}" for label, value in parts.items()]
        text += f". Its parts: {', '.join(cells)}."
    else:
        transfer_fraction = baseline_trials["transfer_s"].mean() / (baseline_s or 1)
        text += f". Transfers take {transfer_fraction:.1%} of the baseline's time."
    if comparison.published_gain:
        text += f" The paper reports {comparison.published_gain:.1%}."
    return text


def _describe_inter_host_bytes(comparisons: list[PolicyComparison]) -> str:
    largest = max(
        comparisons, key=lambda comparison: abs(comparison.compute_change(TRANSFER_BYTES))
    )
    if not largest.compute_change(TRANSFER_BYTES):
        return "No policy changes the bytes between hosts."
    return (
        f"Bytes between hosts change most for {largest.case} with {largest.policy}: by"
        f" {_format_byte_change(largest, TRANSFER_BYTES)} according to the transfers, and by"
        f" {_format_byte_change(largest, COUNTER_BYTES)} according to the switch counters."
    )


def _describe_profile(profile: Profile, compute_rates: set[str]) -> str:
    text = (
        f"{profile.name}: the ratio of input, shuffle and output is {profile.reads_input:d} :"
        f" {profile.shuffle:g} : {profile.output:g}. Source: {profile.source}."
    )
    if "assumed" in compute_rates:
        text += f" The assumed compute rate is {_format_compute_rates(profile)}."
    if "measured" in compute_rates:
        text += (
            " Scaled as the measured rates of TeraGen and TeraSort in Apache Hadoop's test data, the"
            f" compute rate is {_format_compute_rates(scale_to_measured_rates(profile))}."
        )
    return text


def _format_compute_rates(profile: Profile) -> str:
    text = f"{Size(profile.map_rate / 8)}/s per map"
    if profile.shuffle:
        text += f" and {Size(profile.reduce_rate / 8)}/s per reducer"
    return text


def _format_byte_change(comparison: PolicyComparison, column: str) -> str:
    change = comparison.compute_change(column)
    sign = "-" if change < 0 else "+"
    return f"{sign}{Size(abs(change))}"


def _build_gain_table(comparisons: list[PolicyComparison], provenance: str) -> Table:
    rows = []
    for comparison in comparisons:
        job_gain = comparison.estimate_gain("job_s")
        transfer_gain = comparison.estimate_gain("transfer_s")
        published_gain = comparison.published_gain
        rows.append({
            "Case": comparison.case,
            "Policy": comparison.policy,
            f"Gain in job time, {provenance}": job_gain.format_cell(GAIN_FORMAT),
            **{
                label.capitalize(): GAIN_FORMAT.format(value)
                for label, value in comparison.split_gain().items()
            },
            "The paper's gain": f"{published_gain:.1%}" if published_gain else "",
            f"Gain in transfer time, {provenance}": transfer_gain.format_cell(GAIN_FORMAT),
        })  # fmt: skip
    return Table("Gains over the baseline", rows, "With 95% intervals.")


def _build_time_table(grouped_trials: TrialsByCaseAndPolicy) -> Table:
    rows = []
    for (case, policy), trials in grouped_trials.items():
        row = {"Case": case, "Policy": policy}
        time_columns = {"job": "job_s", **get_time_columns(trials), "locality delay": "delay_s"}
        for label, column in time_columns.items():
            row[f"{label.capitalize()} (s)"] = f"{trials[column].mean():.2f}"
        for locality, column in MAP_COUNT_COLUMNS.items():
            row[f"{locality.capitalize()} maps"] = f"{trials[column].mean():.1f}"
        rows.append(row)
    caption = "Means. A map's locality is that of the nearest replica of its input."
    return Table("Job time, and maps by locality", rows, caption)


def _build_byte_table(grouped_trials: TrialsByCaseAndPolicy) -> Table:
    columns = {str(locality): column for locality, column in BYTE_COUNT_COLUMNS.items()}
    columns |= {label: f"{tier}_tier_bytes" for tier, label in TIER_NAMES.items()}
    rows = []
    for (case, policy), trials in grouped_trials.items():
        row = {"Case": case, "Policy": policy}
        for label, column in columns.items():
            row[label.capitalize()] = str(Size(trials[column].mean()))
        rows.append(row)
    caption = (
        "By locality: the jobs' payload. By tier: the counters of every port on the path, including"
        " headers."
    )
    return Table("Bytes by locality and by switch tier", rows, caption)


def _build_inter_host_table(comparisons: list[PolicyComparison], provenance: str) -> Table:
    rows = [
        {
            "Case": comparison.case,
            "Policy": comparison.policy,
            "Baseline, by transfers": str(Size(comparison.baseline_trials[TRANSFER_BYTES].mean())),
            "Baseline, by counters": str(Size(comparison.baseline_trials[COUNTER_BYTES].mean())),
            "Change, by transfers": _format_byte_change(comparison, TRANSFER_BYTES),
            "Change, by counters": _format_byte_change(comparison, COUNTER_BYTES),
        }
        for comparison in comparisons
    ]
    caption = "The counter values exclude the headers of full packets and any background transfers."
    if provenance == "measured":
        caption += " They include acknowledgements."
    return Table("Bytes between hosts", rows, caption)

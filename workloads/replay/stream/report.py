"""The report section of the `replay-stream` workload."""

import pandas as pd

from analysis.findings import Chart, Section, Series, Table
from analysis.intervals import estimate
from analysis.results import Part
from topologies.units import Duration, Size
from workloads.replay.report_helpers import (
    JOB_TIME_LABELS,
    PLATFORM_LABELS,
    PLATFORM_METHOD,
    describe_byte_error,
    format_case_sentence,
)


def build_section(part: Part) -> Section:
    """Report the bytes and the job time of each platform, for each case of `part`."""
    sentences, rows, bars = [], [], []
    for case_label, case_trials in part.split_by_case():
        clauses = []
        for platform, trials in case_trials.groupby("platform"):
            platform_label = PLATFORM_LABELS[str(platform)]
            clauses.append(_describe_platform(str(platform), trials))
            rows.append({"Case": case_label, "Platform": platform_label} | _format_cells(trials))
            bar_label = "\n".join([platform_label, *case_label.split(", ")])
            bars.append(trials[list(JOB_TIME_LABELS)].mean().rename(bar_label))
        sentence = f"{'; '.join(clauses)} ({part.provenance})."
        sentences.append(format_case_sentence(sentence, case_label))
    caption = (
        f"Means with 95% intervals, {part.provenance} in the trials, beside the model's bytes."
    )
    return Section(
        "Replay against Hadoop, at a fixed job rate",
        [*sentences, describe_byte_error(part.trials)],
        [_build_job_time_chart(pd.DataFrame(bars))],
        [Table("Bytes at the bottleneck, and time per job", rows, caption)],
        PLATFORM_METHOD,
    )


def _describe_platform(platform: str, trials: pd.DataFrame) -> str:
    clause = (
        f"{PLATFORM_LABELS[platform]} transferred {Size(trials['bottleneck_bytes'].mean())}, and a"
        f" job spent {Duration(trials['network_s'].mean())} on the network"
    )
    if platform == "replay":
        clause += f" after a batch wait of {Duration(trials['batch_wait_s'].mean())}"
    return clause


def _format_cells(trials: pd.DataFrame) -> dict[str, str]:
    times_s = trials[list(JOB_TIME_LABELS)]
    return {
        "Bytes, counted": estimate(trials["bottleneck_bytes"]).format_cell(Size),
        "Bytes, model": str(Size(trials["model_bytes"].mean())),
        **{label: str(Duration(times_s[name].mean())) for name, label in JOB_TIME_LABELS.items()},
        "Total": estimate(times_s.sum(axis=1)).format_cell(Duration),
    }


def _build_job_time_chart(means_s: pd.DataFrame) -> Chart:
    series = [
        Series(label, list(means_s.index), list(1000 * means_s[column]))
        for column, label in JOB_TIME_LABELS.items()
    ]
    return Chart("Time per job", "", "Mean (ms)", series, "stacked-bars")

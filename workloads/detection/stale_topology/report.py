"""The report section of the `stale-topology` workload."""

import pandas as pd

from analysis.findings import Chart, Section, Series, Table
from analysis.intervals import estimate
from analysis.results import Part
from topologies.units import Duration, format_count

VIEW_LABELS = {
    "current": "always current",
    "static": "static",
    "requests": "after N requests",
    "idle": "when idle",
    "hybrid": "hybrid",
}
GIGABYTE_FORMAT = "{:.2f} GB"
METHOD = (
    "The input is placed, pairs of VMs then swap hosts, and the same job runs several times with"
    " host-aware scheduling, reading and placement. Hadoop is modelled, and its transfers are real."
    " Its policies use the latest result of real detection in the workers. Placing the input and"
    " submitting a job count as one request each.",
    "The reference always has the true topology, so it shows the cost of the migrations alone. Job"
    " times exclude the wait for detection, which is listed separately as wall-clock time. They are"
    " shown only for repeats without CPU overload; the byte counts are valid in either case.",
)


def build_section(part: Part) -> Section:
    """Return the inter-host traffic and job time of each view mode in `part`."""
    sentences, figures, tables = [], [], []
    for label, trials in part.split_by_case():
        prefix, suffix = (f"With {label}: ", f" ({label})") if label else ("", "")
        trials_by_view = {
            view: trials[trials["view"] == view].set_index("group") for view in VIEW_LABELS
        }
        sentences += [
            prefix + _describe_view(view, view_trials, trials_by_view["current"])
            for view, view_trials in trials_by_view.items()
            if view != "current"
        ]
        title = f"Traffic between hosts after the migrations{suffix}"
        figures.append(_build_traffic_chart(title, part, trials))
        rows = [_build_row(view, view_trials) for view, view_trials in trials_by_view.items()]
        tables.append(Table(f"Means per job, by mode{suffix}", rows))
    return Section("The cost of a stale topology", sentences, figures, tables, METHOD)


def _describe_view(view: str, trials: pd.DataFrame, reference: pd.DataFrame) -> str:
    extra_gb = estimate((trials["off_host_bytes"] - reference["off_host_bytes"]) / 1e9)
    reference_gb = reference["off_host_bytes"].mean() / 1e9
    text = (
        f'In mode "{VIEW_LABELS[view]}", the topology was stale for'
        f" {trials['stale_jobs'].mean():.3g} of {format_count(trials['jobs'].iloc[0], 'job')}."
        f" The mean job sent {extra_gb.text(GIGABYTE_FORMAT)} more between hosts than the"
        f" {GIGABYTE_FORMAT.format(reference_gb)} with the true topology"
    )
    has_valid_times = trials["times_valid"].astype(bool) & reference["times_valid"].astype(bool)
    if has_valid_times.any():
        change = estimate((trials["job_s"] / reference["job_s"] - 1)[has_valid_times])
        text += f", and its time changed by {change.text('{:+z.2%}')}"
    return text + ", measured."


def _build_traffic_chart(title: str, part: Part, trials: pd.DataFrame) -> Chart:
    jobs = part.table("stale_jobs").merge(trials[["trial", "view"]], on="trial")
    jobs = jobs.assign(off_host_gb=jobs["off_host_bytes"] / 1e9, job=jobs["job"].map("{:g}".format))
    series = [
        Series.from_rows(label, jobs[jobs["view"] == view], "job", "off_host_gb")
        for view, label in VIEW_LABELS.items()
    ]
    return Chart(title, "Job", "Between hosts (GB)", series, "bars")


def _build_row(view: str, trials: pd.DataFrame) -> dict[str, str]:
    job_times = trials[trials["times_valid"].astype(bool)]["job_s"]
    job_time = estimate(job_times).format_cell(Duration) if len(job_times) else "CPU overload"
    local_fractions = trials["maps_on_host"].dropna()
    detection_time = Duration(trials["detection_s"].mean())
    return {
        "Mode": VIEW_LABELS[view],
        "Between hosts": estimate(trials["off_host_bytes"] / 1e9).format_cell(GIGABYTE_FORMAT),
        "Maps on their input's host": (
            f"{local_fractions.mean():.0%}" if len(local_fractions) else "-"
        ),
        "Job time": job_time,
        "Total detections": f"{trials['detections'].mean():.3g}",
        "Total detection time": "-" if view == "current" else str(detection_time),
    }

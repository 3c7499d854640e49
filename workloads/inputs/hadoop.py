"""The inputs of the workloads on the Hadoop model: Hadoop's settings, job definitions and traces."""

from collections.abc import Iterator, Mapping
from itertools import product
from pathlib import Path

from msgspec.structs import fields

from topologies.calibration.citations import DEFAULT_ASSUMPTION, USER_ASSUMPTION, Basis, Input
from topologies.errors import add_error_context
from topologies.parsing.spec import convert
from topologies.units import Rate, format_count
from workloads.hadoop.jobs import Profile, get_profile, scale_to_measured_rates
from workloads.hadoop.schedule import TRACE_PROFILE, JobSubmission
from workloads.hadoop.virt.workload import DEFAULT_JOB
from workloads.inputs.settings import Setting, format_setting, list_setting_inputs
from workloads.traces.job_trace import read_job_trace

HADOOP_DEFAULTS = {
    "replication": (3, "dfs.replication"),
    "heartbeat": (1, "yarn.resourcemanager.nodemanagers.heartbeat-interval-ms"),
    "slow_start": (0.05, "mapreduce.job.reduce.slowstart.completedmaps"),
    "parallel_fetches": (5, "mapreduce.reduce.shuffle.parallelcopies"),
    "locality_delay": (40, "yarn.scheduler.capacity.node-locality-delay"),
}
"""The value with which Hadoop ships, and its property, by setting."""
STARTUP_KEYS = ("job_start", "task_start")
RECORDED_JOBS = ("teragen", "terasort")
RECORDED_RATE_BASIS = Basis("published", "job records in Apache Hadoop's test data")
SCALED_RATE_BASIS = Basis("assumed", "the default, scaled as TeraGen's or TeraSort's recorded rate")
_UNSET = Setting([], DEFAULT_ASSUMPTION)
_FIELDS = {field.name: field for model in (JobSubmission, Profile) for field in fields(model)}


def list_hadoop_inputs(settings: Mapping[str, Setting]) -> Iterator[Input]:
    """Yield the inputs of a workload whose settings are `settings`."""
    settings = dict(settings)
    for key, (value, hadoop_property) in HADOOP_DEFAULTS.items():
        if settings.get(key) == ([value], DEFAULT_ASSUMPTION):
            basis = Basis("published", f"Apache Hadoop's default of {hadoop_property}")
            settings[key] = Setting(settings[key].values, basis)
    traces = settings.pop("trace").values if "trace" in settings else []
    submissions = _pop_submissions(settings, has_trace=bool(traces))
    for key in STARTUP_KEYS:
        if submissions and all(getattr(item.job, key, None) is not None for item in submissions):
            del settings[key]
    for path in traces:
        yield from _list_trace_inputs(path)
    has_size = bool(settings.get("size", _UNSET).values)
    rate_choices = settings.pop("compute_rates", _UNSET).values or ["assumed"]
    for submission, compute_rates in product(submissions, rate_choices):
        yield from _list_job_inputs(submission, has_size, compute_rates == "measured")
    yield from list_setting_inputs(settings)


def _pop_submissions(settings: dict[str, Setting], has_trace: bool) -> list[JobSubmission]:
    """Remove the settings that define jobs from `settings`, and return those jobs."""
    lists = [item for item in settings.get("jobs", _UNSET).values if isinstance(item, tuple)]
    if lists or has_trace:
        del settings["jobs"]
        return [submission for submissions in lists for submission in submissions]
    if "job" not in settings:
        return [JobSubmission(job="teragen")]  # fault-tolerance has no choice of job
    jobs = settings.pop("job").values or [DEFAULT_JOB]
    if all(isinstance(job, str) for job in jobs):
        return [JobSubmission(job=job) for job in jobs]
    sizes, maps, reduces = (
        settings.pop(key).values or [None] for key in ("size", "maps", "reduces")
    )
    return [
        JobSubmission(job=job, size=size, maps=map_count, reduces=reduce_count)
        for job, size, map_count, reduce_count in product(jobs, sizes, maps, reduces)
    ]


def _list_job_inputs(
    submission: JobSubmission, has_size: bool, has_recorded_rates: bool
) -> Iterator[Input]:
    """Yield the inputs of `submission`.

    With `has_size`, the workload's setting gives its size. `has_recorded_rates` stands for
    `compute_rates: measured`.
    """
    job = submission.job
    profile = get_profile(job) if isinstance(job, str) else job
    if has_recorded_rates:
        profile = scale_to_measured_rates(profile)
    values = {
        "size": None if has_size or submission.reads else submission.size or profile.size,
        "maps": submission.maps,
        "reduces": submission.reduces,
        "at": submission.at or None,
        "shuffle": profile.shuffle,
        "output": profile.output,
        "map_rate": profile.map_rate,
        "reduce_rate": profile.reduce_rate if profile.shuffle else None,
        "replication": profile.replication,
        **{key: getattr(profile, key) for key in STARTUP_KEYS},
    }
    for key, value in values.items():
        if value is None:
            continue
        if has_recorded_rates and isinstance(value, Rate):
            basis = RECORDED_RATE_BASIS if profile.name in RECORDED_JOBS else SCALED_RATE_BASIS
        elif isinstance(job, str):
            basis = _get_built_in_basis(submission, profile, key)
        else:
            basis = _get_custom_basis(profile, key, value)
        yield Input(f"{submission.name or profile.name}: {key}", _format_job_value(value), basis)


def _format_job_value(value: object) -> str:
    return f"{value / 8e6:.5g} MB/s" if isinstance(value, Rate) else format_setting(value)


def _get_built_in_basis(submission: JobSubmission, profile: Profile, key: str) -> Basis:
    if getattr(submission, key, None):
        return USER_ASSUMPTION
    if key not in ("shuffle", "output"):
        return DEFAULT_ASSUMPTION
    return Basis("assumed" if "assumption" in profile.source else "published", profile.source)


def _get_custom_basis(profile: Profile, key: str, value: object) -> Basis:
    for item in profile.measured:
        if key in item.values:
            with add_error_context(f"{profile.name}: measured: {key}"):
                is_measured = convert(item.values[key], _FIELDS[key].type) == value
            return Basis("measured", item.source) if is_measured else USER_ASSUMPTION
    return DEFAULT_ASSUMPTION if value == _FIELDS[key].default else USER_ASSUMPTION


def _list_trace_inputs(path: Path) -> Iterator[Input]:
    jobs = read_job_trace(path).jobs
    if jobs[0].map_count is None:
        # A table in SWIM's format may be a recording, or may have been written by hand.
        yield Input(
            "trace: submit times and bytes",
            format_count(len(jobs), "job"),
            Basis("assumed", f"as given in {path.name}"),
        )
    else:
        basis = Basis("measured", path.name)
        yield Input(
            "trace: submit times, bytes and task counts", format_count(len(jobs), "job"), basis
        )
    default = get_profile(TRACE_PROFILE)
    for name, values, default_rate in (
        ("map_rate", [job.costs.map_bps for job in jobs], default.map_rate),
        (
            "reduce_rate",
            [job.costs.reduce_bps for job in jobs if job.shuffle_bytes],
            default.reduce_rate,
        ),
        ("job_start", [job.costs.job_start_s for job in jobs], None),
        ("task_start", [job.costs.task_start_s for job in jobs], None),
    ):
        assumed_count = values.count(None)
        if measured_count := len(values) - assumed_count:
            text = f"those of {format_count(measured_count, 'job')}"
            yield Input(f"trace: {name}", text, Basis("measured", path.name))
        if assumed_count and default_rate:
            text = f"{_format_job_value(default_rate)} for {format_count(assumed_count, 'job')}"
            yield Input(f"trace: {name}", text, DEFAULT_ASSUMPTION)

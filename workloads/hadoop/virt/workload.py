"""The gain of host-aware scheduling, reading and block placement over stock Hadoop."""

from functools import lru_cache, partial
from pathlib import Path
from typing import Literal

from analysis.findings import Section
from analysis.results import Part
from topologies.errors import InputError
from topologies.model import Topology
from topologies.parsing.files import get_modification_time
from topologies.units import Duration, Size
from workloads.detecting import DetectionRequest
from workloads.detection.refresh import RefreshPolicy
from workloads.detection.view import DetectedView
from workloads.hadoop.cluster import Cluster
from workloads.hadoop.demand import estimate_demand
from workloads.hadoop.deployment import Config
from workloads.hadoop.jobs import Profile, get_profile, scale_to_measured_rates
from workloads.hadoop.locations import LocationView, get_true_view
from workloads.hadoop.outcome import build_outcome
from workloads.hadoop.policies import HADOOP_VIRT, Policies, resolve_compared_policies
from workloads.hadoop.schedule import (
    IterationCount,
    JobSubmission,
    ScheduledJob,
    TaskCount,
    build_schedule,
    build_trace_schedule,
    run_schedule,
)
from workloads.hadoop.virt.report import build_section
from workloads.lab import Lab
from workloads.traces.job_trace import read_job_trace
from workloads.traces.swim import select_time_range
from workloads.workload import Outcome, Plan, TimesHostLink, Trial, Value, Workload

DEFAULT_JOB = "sort"
MAX_LABEL_LENGTH = 60
EXCLUSIVE_SETTING_GROUPS = (("job", "size", "maps", "reduces", "iterations"), ("jobs",), ("trace",))
"""The three ways to specify the jobs. Settings of different groups cannot be combined."""


class HadoopVirt(Config, Workload, frozen=True, kw_only=True):
    """Runs the same jobs with the baseline and with each policy of `compare`."""

    job: str | Profile | None = None
    size: Size | None = None
    maps: TaskCount | None = None
    reduces: TaskCount | None = None
    iterations: IterationCount | None = None
    compute_rates: Literal["assumed", "measured"] = "assumed"
    """Of a built-in `job`: those of `jobs.yaml`, or the slower ones of public job records."""
    jobs: tuple[JobSubmission, ...] = ()
    """Several jobs, chained or concurrent, instead of `job`."""
    trace: Path | None = None
    """A SWIM file, job history or a Rumen trace, instead of `job`."""
    trace_start: Duration | None = None
    trace_end: Duration | None = None
    compare: tuple[str, ...] = (HADOOP_VIRT,)
    """The policies to compare with the baseline."""
    loopback: TimesHostLink | None = None
    """Overrides the topology's loopback rate."""
    detect: bool = False
    """Whether the policies use the detected topology instead of the true one."""

    def __post_init__(self) -> None:
        first_keys = []
        for keys in EXCLUSIVE_SETTING_GROUPS:
            if set_keys := [key for key in keys if getattr(self, key)]:
                first_keys.append(set_keys[0])
        if len(first_keys) > 1:
            raise InputError(
                f"`{first_keys[0]}` conflicts with `{first_keys[1]}`: specify one job, a list of"
                " jobs or a trace (the preset hadoop-job sets none of them)"
            )
        if self.compute_rates == "measured" and not self._has_built_in_job:
            raise InputError(
                "`compute_rates: measured` needs a built-in `job`: give other jobs a `map_rate` and"
                " a `reduce_rate`, or set `compute_speed`"
            )
        if not self.trace and (self.trace_start is not None or self.trace_end is not None):
            raise InputError("`trace_start` and `trace_end` need a `trace`")

    @property
    def _has_built_in_job(self) -> bool:
        return not (self.jobs or self.trace or isinstance(self.job, Profile))

    def plan(self, topology: Topology, seed: int) -> Plan:
        """Plan one trial per policy on `topology`, all with `seed`."""
        if self.loopback:
            topology = topology.with_loopback(self.loopback)
        schedule = self._build_schedule(len(self.create_deployment(topology).containers))
        policies_by_name = resolve_compared_policies(self.compare)
        replication = max(self.replication, *(entry.job.replication or 1 for entry in schedule))
        self.check_host_count(topology, replication, policies_by_name.values())
        jobs = [(entry.job, entry.input_bytes) for entry in schedule]
        demand = estimate_demand(topology, self, jobs)
        if self.trace:
            label = self.trace.name
        else:
            names = dict.fromkeys(entry.job.name for entry in schedule)
            label = ", ".join(names)
            if len(names) > 1 and len(label) > MAX_LABEL_LENGTH:
                label = f"{len(names):,} jobs"
        settings: dict[str, Value] = {"work": label, "payload_share": topology.efficiency}
        if self._has_built_in_job:
            settings["job"] = label
        trials = [
            Trial(settings | {"policy": name}, partial(self._run_trial, schedule, policies, seed))
            for name, policies in policies_by_name.items()
        ]
        demand.runs_programs = self.detect
        return Plan(
            trials, demand, topology, read_job_trace(self.trace).notes if self.trace else ()
        )

    def _build_schedule(self, node_count: int) -> list[ScheduledJob]:
        if self.trace:
            mtime_ns = get_modification_time(self.trace)
            return _load_trace_schedule(
                self.trace, mtime_ns, self.trace_start, self.trace_end, node_count
            )
        job = self.job or DEFAULT_JOB
        if self.compute_rates == "measured" and isinstance(job, str):
            job = scale_to_measured_rates(get_profile(job))
        single_job = JobSubmission(
            job=job,
            size=self.size,
            maps=self.maps,
            reduces=self.reduces,
            iterations=self.iterations or 1,
        )
        return build_schedule(self.jobs or [single_job], node_count, self.block_size)

    async def _run_trial(
        self, schedule: list[ScheduledJob], policies: Policies, seed: int, lab: Lab
    ) -> Outcome:
        view: LocationView = get_true_view
        if self.detect:
            view = DetectedView(lab, RefreshPolicy(), DetectionRequest(method="mapreduce"))
            await view(lab)  # Detect now, so that no job time includes the detection.
        cluster = Cluster(lab, self, policies, seed, view)
        return build_outcome(await run_schedule(lab, cluster, schedule))

    @classmethod
    def findings(cls, part: Part) -> Section:
        """Return the report section for `part`."""
        return build_section(part)


@lru_cache(maxsize=4)
def _load_trace_schedule(
    path: Path, _mtime_ns: int, start_s: float | None, end_s: float | None, node_count: int
) -> list[ScheduledJob]:
    """Read the trace `path` once for all repeats and matrix cells. `_mtime_ns` is a cache key."""
    jobs = select_time_range(read_job_trace(path).jobs, start_s, end_s)
    return build_trace_schedule(jobs, node_count)

"""The cost of a stale topology to Hadoop after VM migrations, in each refresh mode."""

import asyncio
from functools import partial
from random import Random
from statistics import fmean
from typing import Annotated, Literal, get_args

from msgspec import Meta

from analysis.findings import Section
from analysis.results import Part
from topologies.locations import find_misplaced_workers, get_worker_locations
from topologies.model import Topology
from topologies.parsing.spec import Count, PositiveInt
from topologies.units import Duration, Size
from workloads.detecting import DEFAULT_HYBRID_THRESHOLD, DetectionRequest
from workloads.detection.refresh import RefreshMode, RefreshPolicy
from workloads.detection.stale_topology.report import build_section
from workloads.detection.view import DetectedView
from workloads.hadoop.cluster import Cluster
from workloads.hadoop.demand import estimate_demand
from workloads.hadoop.deployment import Config, DeploymentMode
from workloads.hadoop.jobs import HadoopJob, get_profile
from workloads.hadoop.locations import LocationMap, get_true_view
from workloads.hadoop.policies import HADOOP_VIRT, parse_policies
from workloads.hadoop.results import JobResult
from workloads.lab import Lab
from workloads.workload import NotApplicableError, Outcome, Plan, Trial, Value, Workload

ViewMode = Literal["current", RefreshMode]
"""`current` is the reference: always the true topology, without detection."""


class StaleTopology(Config, Workload, frozen=True, kw_only=True):
    """Migrates VMs, then runs the same jobs in each refresh mode."""

    mode: DeploymentMode = "distributed"
    job: str = "wordcount"
    size: Size = Size(6e9)
    reduces: PositiveInt = 2
    jobs: Annotated[int, Meta(ge=1, le=1000)] = 6
    """The number of jobs that run sequentially after the migrations."""
    gap: Duration = Duration(60)
    """The idle time before each job."""
    migrating: Annotated[float, Meta(ge=0, le=1)] = 0.5
    """The fraction of VMs that swap hosts, in pairs."""
    requests: PositiveInt = 3
    period: Duration = Duration(120)
    threshold: Count = DEFAULT_HYBRID_THRESHOLD

    def plan(self, topology: Topology, seed: int) -> Plan:
        """Plan one trial per view mode on `topology`. `seed` also selects the migrations."""
        migrated = self._migrate_vms(topology, Random(seed))
        self.check_host_count(topology, self.replication, [parse_policies(HADOOP_VIRT)])
        job = get_profile(self.job).job(self.size, maps=None, reduces=self.reduces)
        RefreshPolicy(period=self.period)  # Validates `period`.
        trials = [
            Trial(
                {"view": view_mode},
                partial(self._run_trial, view_mode, job, migrated, seed),
                # Detection saturates the CPUs, and the byte counts are the main result.
                counts_bytes=True,
            )
            for view_mode in get_args(ViewMode)
        ]
        demand = estimate_demand(topology, self, [(job, self.size)] * self.jobs)
        demand.runs_programs = True  # detection
        return Plan(trials, demand)

    def _migrate_vms(self, topology: Topology, rng: Random) -> Topology:
        """Return `topology` with random VM pairs swapped, so each host keeps its VM count."""
        vms = [vm for vm in topology.list_names("vm") if vm != topology.master]
        host_count = len({topology.host_of(vm) for vm in vms})
        if host_count < 2:
            raise NotApplicableError(
                f"Migration needs two hosts with VMs, and {topology.name} has {host_count}."
            )
        rng.shuffle(vms)
        for _ in range(round(self.migrating * len(vms)) // 2):
            vm = vms.pop()
            host = topology.host_of(vm)
            if partner := next((other for other in vms if topology.host_of(other) != host), None):
                vms.remove(partner)
                partner_host = topology.host_of(partner)
                topology = topology.with_vm_on(vm, partner_host).with_vm_on(partner, host)
        return topology

    async def _run_trial(
        self, view_mode: ViewMode, job: HadoopJob, migrated: Topology, seed: int, lab: Lab
    ) -> Outcome:
        refresh_mode = "static" if view_mode == "current" else view_mode
        refresh = RefreshPolicy(mode=refresh_mode, requests=self.requests, period=self.period)
        detected_view = DetectedView(lab, refresh, DetectionRequest(threshold=self.threshold))
        view = get_true_view if view_mode == "current" else detected_view
        last_locations: LocationMap = {}

        async def record_view(lab: Lab) -> LocationMap:
            nonlocal last_locations
            last_locations = await view(lab)
            return last_locations

        cluster = Cluster(lab, self, parse_policies(HADOOP_VIRT), seed, record_view)
        file = await cluster.load("input", self.size)
        lab.change(migrated)
        rows: list[dict[str, Value]] = []
        is_idle = True
        async with asyncio.TaskGroup() as group:
            watcher = group.create_task(detected_view.tracker.watch(lambda: is_idle))
            for job_number in range(1, self.jobs + 1):
                await asyncio.sleep(self.gap)
                previous_wait_s = detected_view.wait_s
                is_idle = False
                result = await cluster.run(job, file)
                is_idle = True
                rows.append({
                    "job": job_number,
                    "job_s": result.seconds - (detected_view.wait_s - previous_wait_s),
                    "misplaced": _count_misplaced_workers(last_locations, migrated),
                    **_compute_locality_metrics(result),
                })  # fmt: skip
            watcher.cancel()
        metrics: dict[str, Value] = {
            "job_s": _compute_mean(rows, "job_s"),
            "off_host_bytes": _compute_mean(rows, "off_host_bytes"),
            "maps_on_host": _compute_mean(rows, "maps_on_host"),
            "stale_jobs": sum(bool(row["misplaced"]) for row in rows),
            "detections": detected_view.tracker.detection_count,
            "detection_s": detected_view.detection_s,
        }
        return Outcome(metrics, {"stale_jobs": rows})

    @classmethod
    def findings(cls, part: Part) -> Section:
        """Return the report section for `part`."""
        return build_section(part)


def _count_misplaced_workers(locations: LocationMap, topology: Topology) -> int:
    """Count the workers whose host or rack peers differ between `locations` and `topology`."""
    return len(find_misplaced_workers(list(locations.values()), get_worker_locations(topology)))


def _compute_locality_metrics(result: JobResult) -> dict[str, Value]:
    maps, sizes = result.maps_by_locality, result.bytes_by_locality
    return {
        "maps_on_host": (maps["node"] + maps["host"]) / maps.total() if maps else None,
        "off_host_bytes": sizes["rack"] + sizes["off-rack"],
    }


def _compute_mean(rows: list[dict[str, Value]], column: str) -> float | None:
    """Return the mean of `column` in `rows`, or None if it has no values."""
    values = [row[column] for row in rows]
    numbers = [float(value) for value in values if value is not None]
    return fmean(numbers) if numbers else None

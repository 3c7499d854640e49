"""The time to detect the topology, by method and cluster size."""

import math
from functools import partial
from typing import Annotated, Literal, get_args

from msgspec import Meta

from analysis.findings import Section
from analysis.results import Part
from topologies.locations import find_misplaced_workers, get_worker_locations
from topologies.model import Topology
from topologies.parsing.spec import Count, PositiveInt
from workloads.detecting import (
    DEFAULT_HYBRID_THRESHOLD,
    MAX_CONCURRENCY,
    DetectionError,
    DetectionRequest,
    DetectionResult,
    detect,
)
from workloads.detection.timing.report import build_section
from workloads.lab import Lab
from workloads.workload import Demand, NotApplicableError, Outcome, Plan, Trial, Workload

TimedMethod = Literal["serial", "script", "mapreduce", "hybrid"]


class Detection(Workload, frozen=True, kw_only=True):
    """Times each of `methods` on the same workers, and verifies the detected locations."""

    nodes: PositiveInt | None = None
    """The number of workers to detect. The default is all except the master."""
    methods: Annotated[tuple[TimedMethod, ...], Meta(min_length=1)] = get_args(TimedMethod)
    threshold: Count = DEFAULT_HYBRID_THRESHOLD

    def plan(self, topology: Topology, seed: int) -> Plan:
        """Plan one trial per method on the first workers of `topology`. `seed` is unused."""
        workers = [name for name in topology.workers if name != topology.master] or topology.workers
        if self.nodes and self.nodes > len(workers):
            raise NotApplicableError(
                f"{topology.name} has {len(workers):,} workers, too few to detect {self.nodes:,}."
            )
        selected_workers = tuple(workers[: self.nodes])
        trials = [
            Trial(
                {"method": method, "workers": len(selected_workers)},
                partial(_run_trial, self._create_request(method, selected_workers)),
                counts_bytes=True,
                measures_cpu_time=True,
            )
            for method in dict.fromkeys(self.methods)
        ]
        max_rate_bps = max(port.rate_bps for port in topology.ports)
        return Plan(trials, Demand(max_rate_bps, max_rate_bps, None, runs_programs=True))

    def _create_request(self, method: TimedMethod, workers: tuple[str, ...]) -> DetectionRequest:
        return DetectionRequest(
            method="script" if method == "serial" else method,
            serial=method == "serial",
            threshold=self.threshold,
            workers=workers,
            times_one=True,
        )

    @classmethod
    def findings(cls, part: Part) -> Section:
        """Return the report section for `part`."""
        return build_section(part)


async def _run_trial(request: DetectionRequest, lab: Lab) -> Outcome:
    result = await detect(lab, request)
    expected = [
        location
        for location in get_worker_locations(lab.topology)
        if location.name in request.workers
    ]
    if misplaced := find_misplaced_workers(result.get_complete_locations(), expected):
        raise DetectionError(
            f"detection returned a wrong rack or host for {len(misplaced)} of {len(expected)}"
            f" workers, including {misplaced[0]}"
        )
    return Outcome({
        "ran_as": result.method,
        "detection_s": result.seconds,
        "gather_s": result.gather_s,
        "survey_s": result.survey_s,
        "one_worker_s": result.single_worker_s,
        "coordinator_cpu_s": result.gather_cpu_s,
        "critical_path_s": _compute_critical_path(request, result),
        "retries": result.retries,
    })  # fmt: skip


def _compute_critical_path(request: DetectionRequest, result: DetectionResult) -> float:
    """Return the time in seconds that `request` would take if each worker had dedicated cores."""
    if request.serial:
        return result.seconds
    round_count = math.ceil(len(request.workers) / MAX_CONCURRENCY)
    parallel_s = max(round_count * result.single_worker_s, result.gather_cpu_s)
    return result.survey_s + min(result.gather_s, parallel_s)

"""Conversion of job results to a trial's metrics and tables."""

from collections.abc import Sequence
from statistics import fmean

from topologies.model import LOCALITIES
from topologies.parsing.spec import normalize_key
from workloads.hadoop.results import JobResult
from workloads.workload import Outcome, Value

MAP_COUNT_COLUMNS = {locality: f"{normalize_key(locality)}_maps" for locality in LOCALITIES}
BYTE_COUNT_COLUMNS = {
    locality: f"{normalize_key(locality)}_locality_bytes" for locality in LOCALITIES
}
CRITICAL_PATH_COLUMNS = {
    "scheduler wait": "path_scheduler_s",
    "start-up": "path_startup_s",
    "network": "path_network_s",
    "computing": "path_computing_s",
}
"""The column of each component of `CriticalPath`, by label."""


def build_outcome(results: Sequence[JobResult]) -> Outcome:
    """Return the outcome of `results`. Time metrics are means over the jobs; counts are sums."""
    times = [_get_times(result) for result in results]
    counts = [_get_counts(result) for result in results]
    first_submit_s = min(result.submit_s for result in results)
    metrics: dict[str, Value] = {
        "job_count": len(results),
        "makespan_s": max(result.end_s for result in results) - first_submit_s,
        **{column: fmean(row[column] for row in times) for column in times[0]},
        **{column: sum(row[column] for row in counts) for column in counts[0]},
    }
    jobs: list[dict[str, Value]] = []
    tasks: list[dict[str, Value]] = []
    phases: list[dict[str, Value]] = []
    for index, result in enumerate(results):
        job: dict[str, Value] = {"job": index, "name": result.name, "submit_s": result.submit_s}
        jobs.append({**job, **times[index], **counts[index]})
        tasks += [{"job": index, **task._asdict()} for task in result.tasks]
        phases += [{"job": index, **phase._asdict()} for phase in result.phases]
    return Outcome(metrics, {"hadoop_jobs": jobs, "hadoop_tasks": tasks, "hadoop_phases": phases})


def _get_times(result: JobResult) -> dict[str, float]:
    breakdown = result.compute_time_breakdown()
    path = {
        column: getattr(result.critical_path, column.removeprefix("path_"))
        for column in CRITICAL_PATH_COLUMNS.values()
    }
    return {"job_s": result.seconds, **breakdown._asdict(), "delay_s": result.delay_s, **path}


def _get_counts(result: JobResult) -> dict[str, int]:
    maps = result.maps_by_locality
    sizes = result.bytes_by_locality
    return {
        **{column: maps[locality] for locality, column in MAP_COUNT_COLUMNS.items()},
        **{column: sizes[locality] for locality, column in BYTE_COUNT_COLUMNS.items()},
    }

"""Job schedules: the submit time and input of each job, from the settings or from a trace."""

import asyncio
import math
from collections.abc import Sequence
from typing import Annotated, NamedTuple

from msgspec import Meta

from topologies.errors import InputError, add_error_context, create_choice_error
from topologies.parsing.spec import Spec
from topologies.units import Duration, Size
from workloads.hadoop.cluster import Cluster
from workloads.hadoop.hdfs import Block, HdfsFile
from workloads.hadoop.jobs import HadoopJob, Profile, get_profile
from workloads.hadoop.results import JobResult
from workloads.lab import Lab, sleep_until
from workloads.traces.swim import SwimJob

DEFAULT_MAPS_PER_NODE = 1.5
"""The paper runs 96 maps on 64 NodeManagers and 48 on 32, with half as many reducers."""
MAX_DEFAULT_MAPS = 96
TRACE_SHUFFLE_BYTES_PER_REDUCER = 1e9
"""An assumption, because a trace has no task counts."""
TRACE_PROFILE = "sort"

TaskCount = Annotated[int, Meta(ge=1, le=1_000_000)]
IterationCount = Annotated[int, Meta(ge=1, le=1000)]


class JobSubmission(Spec, frozen=True, kw_only=True):
    """One entry of the setting `jobs`."""

    job: str | Profile
    name: str | None = None
    size: Size | None = None
    maps: TaskCount | None = None
    reduces: TaskCount | None = None
    iterations: IterationCount = 1
    """Each iteration reads the output of the previous one."""
    at: Duration = Duration(0)
    reads: str | None = None
    """The name of an earlier job. This job waits for it, and reads its output."""


class ScheduledJob(NamedTuple):
    """A job with its submit time and its input."""

    job: HadoopJob
    submit_s: float
    input_bytes: int
    input: str | int | None
    """The name of a preloaded file, or the index of the scheduled job that writes the input."""


def get_default_map_count(node_count: int) -> int:
    """Return the default number of maps for `node_count` NodeManagers."""
    return min(math.ceil(DEFAULT_MAPS_PER_NODE * node_count), MAX_DEFAULT_MAPS)


def get_default_reducer_count(node_count: int) -> int:
    """Return the default number of reducers for `node_count` NodeManagers."""
    return get_default_map_count(node_count) // 2


def build_schedule(
    submissions: Sequence[JobSubmission], node_count: int, block_size: float
) -> list[ScheduledJob]:
    """Return one job per iteration of `submissions`.

    `node_count`, the number of NodeManagers, and `block_size` determine the default job sizes.
    """
    schedule: list[ScheduledJob] = []
    last_index_by_name: dict[str, int] = {}
    for submission in submissions:
        profile = get_profile(submission.job) if isinstance(submission.job, str) else submission.job
        name = submission.name or profile.name
        with add_error_context(name):
            producer_index = _find_producer(submission, last_index_by_name)
            for _ in range(submission.iterations):
                if producer_index is None:
                    file_name = f"input{len(schedule)}"
                    entry = _schedule_independent_job(
                        submission, profile, file_name, node_count, block_size
                    )
                else:
                    producer = schedule[producer_index].job
                    job = _create_dependent_job(submission, profile, producer, node_count)
                    entry = ScheduledJob(job, submission.at, producer.output_bytes, producer_index)
                producer_index = last_index_by_name[name] = len(schedule)
                schedule.append(entry._replace(job=entry.job._replace(name=name)))
    return schedule


def _find_producer(submission: JobSubmission, last_index_by_name: dict[str, int]) -> int | None:
    """Return the index of the scheduled job whose output `submission` reads, if any."""
    if not submission.reads:
        return None
    if submission.reads not in last_index_by_name:
        raise create_choice_error("earlier job", submission.reads, last_index_by_name)
    if submission.size:
        raise InputError(
            f"`size` ({submission.size}) conflicts with `reads`: the job's size is that of"
            f" {submission.reads}'s output, so omit `size`"
        )
    return last_index_by_name[submission.reads]


def _schedule_independent_job(
    submission: JobSubmission, profile: Profile, file_name: str, node_count: int, block_size: float
) -> ScheduledJob:
    has_map_per_block = submission.size and profile.reads_input
    map_count = submission.maps
    if not map_count and not has_map_per_block:
        map_count = get_default_map_count(node_count)
    size = round(submission.size or profile.size or (map_count or 1) * block_size)
    job = profile.job(size, map_count, submission.reduces or get_default_reducer_count(node_count))
    if not profile.reads_input:
        return ScheduledJob(job, submission.at, 0, None)
    return ScheduledJob(job, submission.at, size, file_name)


def _create_dependent_job(
    submission: JobSubmission, profile: Profile, producer: HadoopJob, node_count: int
) -> HadoopJob:
    if not profile.reads_input:
        raise InputError(
            f"job {profile.name} reads no input, so it cannot read the output of {producer.name}"
        )
    if not producer.output_bytes:
        raise InputError(f"job {producer.name} writes nothing, so its output cannot be an input")
    reducer_count = submission.reduces or get_default_reducer_count(node_count)
    return profile.job(producer.output_bytes, submission.maps, reducer_count)


def build_trace_schedule(trace: Sequence[SwimJob], node_count: int) -> list[ScheduledJob]:
    """Return the jobs of `trace`, with reducer counts for `node_count` NodeManagers."""
    profile = get_profile(TRACE_PROFILE)
    schedule = []
    for index, trace_job in enumerate(trace):
        reducer_count = math.ceil(trace_job.shuffle_bytes / TRACE_SHUFFLE_BYTES_PER_REDUCER)
        reducer_count = min(reducer_count, get_default_reducer_count(node_count))
        job = HadoopJob(
            name=trace_job.name,
            shuffle_bytes=trace_job.shuffle_bytes,
            output_bytes=trace_job.output_bytes,
            maps=trace_job.map_count,
            reduces=reducer_count if trace_job.reduce_count is None else trace_job.reduce_count,
            map_bps=trace_job.costs.map_bps or profile.map_rate,
            reduce_bps=trace_job.costs.reduce_bps or profile.reduce_rate,
            job_start_s=trace_job.costs.job_start_s,
            task_start_s=trace_job.costs.task_start_s,
        )
        file_name = trace_job.path or f"input{index}"
        schedule.append(ScheduledJob(job, trace_job.submit_s, trace_job.input_bytes, file_name))
    return schedule


async def run_schedule(
    lab: Lab, cluster: Cluster, schedule: Sequence[ScheduledJob]
) -> list[JobResult]:
    """Run `schedule` on `cluster`, by the clock of `lab`, and return the results in its order.

    Jobs that name the same file share it. Each reads the first `input_bytes` of it.
    """
    by_input_size = sorted(schedule, key=lambda entry: entry.input_bytes)
    largest_readers = {entry.input: entry for entry in by_input_size}
    files = {
        name: await cluster.load(name, entry.input_bytes, entry.job.maps)
        for name, entry in largest_readers.items()
        if isinstance(name, str)
    }
    tasks: list[asyncio.Task[JobResult]] = []
    start_s = lab.now

    async def run_job(entry: ScheduledJob) -> JobResult:
        await sleep_until(lab, start_s + entry.submit_s)
        file: HdfsFile = ()
        if isinstance(entry.input, int):
            file = (await tasks[entry.input]).output
        elif entry.input:
            file = _truncate_file(files[entry.input], entry.input_bytes)
        return await cluster.run(entry.job, file)

    async with asyncio.TaskGroup() as group:
        tasks += [group.create_task(run_job(entry)) for entry in schedule]
    return [task.result() for task in tasks]


def _truncate_file(file: HdfsFile, size: int) -> HdfsFile:
    blocks = []
    for block in file:
        if size <= 0:
            break
        blocks.append(Block(min(block.bytes, size), block.replicas))
        size -= block.bytes
    return blocks

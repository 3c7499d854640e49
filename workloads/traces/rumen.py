"""Rumen traces: a JSON object for each job, with -1 for unknown values."""

from msgspec import Struct, field

from topologies.errors import add_error_context
from topologies.parsing.json_documents import convert_document, parse_documents
from workloads.traces.job_record import Attempt, ByteCount, JobRecord, Timestamp


class _Attempt(Struct, rename="camel"):
    result: str | None = None
    host_name: str | None = None
    start_time: Timestamp = -1
    finish_time: Timestamp = -1
    # A task's own `outputBytes` counts local files, so only the attempt's counters are used.
    hdfs_bytes_read: ByteCount = -1
    hdfs_bytes_written: ByteCount = -1
    reduce_shuffle_bytes: ByteCount = -1


class _Task(Struct):
    attempts: list[_Attempt]


class _Job(Struct, rename="camel", kw_only=True):
    job_id: str = field(name="jobID")
    job_name: str | None = None
    outcome: str | None = None
    submit_time: Timestamp
    launch_time: Timestamp = -1
    finish_time: Timestamp
    map_tasks: list[_Task]
    reduce_tasks: list[_Task]


def parse_rumen(text: str) -> list[JobRecord]:
    """Return the jobs of the trace `text`."""
    records = []
    for number, document in enumerate(parse_documents(text), 1):
        with add_error_context(f"job {number}"):
            job = convert_document(document, _Job)
        record = JobRecord(
            job_id=job.job_id,
            name=job.job_name or "",
            has_succeeded=_is_success(job.outcome),
            submit_ms=job.submit_time,
            launch_ms=job.launch_time,
            end_ms=job.finish_time,
            map_count=len(job.map_tasks),
            reduce_count=len(job.reduce_tasks),
            maps=_list_successful_attempts(job.map_tasks),
            reduces=_list_successful_attempts(job.reduce_tasks),
        )
        records.append(record)
    return records


def _is_success(result: str | None) -> bool:
    return (result or "").upper() in ("SUCCESS", "SUCCEEDED")


def _list_successful_attempts(tasks: list[_Task]) -> list[Attempt]:
    """Return the last successful attempt of each of `tasks`. A map reruns if its output is lost."""
    attempts = []
    for task in tasks:
        if successful := [attempt for attempt in task.attempts if _is_success(attempt.result)]:
            last = max(successful, key=lambda attempt: attempt.finish_time)
            byte_counts = last.hdfs_bytes_read, last.hdfs_bytes_written, last.reduce_shuffle_bytes
            host = (last.host_name or "").rpartition("/")[2]
            attempts.append(
                Attempt(host, last.start_time, last.finish_time, *(max(n, 0) for n in byte_counts))
            )
    return attempts

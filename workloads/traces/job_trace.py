"""Read the `trace` of a Hadoop workload: SWIM, job history or Rumen."""

from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from topologies.errors import InputError
from topologies.parsing.files import get_modification_time
from workloads.traces.job_costs import derive_costs, get_model_input_bytes
from workloads.traces.job_files import has_job_records, read_job_records
from workloads.traces.job_record import JobRecord
from workloads.traces.swim import SwimJob, read_swim


class JobTrace(NamedTuple):
    """The jobs of a trace by submit time, and notes on those that are omitted or approximated."""

    jobs: list[SwimJob]
    notes: list[str]


def read_job_trace(path: Path) -> JobTrace:
    """Return the trace at `path`. It is parsed once for all repeats and matrix cells."""
    return _read_cached_trace(path, get_modification_time(path))


@lru_cache(maxsize=2)
def _read_cached_trace(path: Path, _mtime_ns: int) -> JobTrace:
    if not has_job_records(path):
        return JobTrace(read_swim(path), [])
    records = read_job_records([path])
    jobs = [_convert_record(record) for record in records if not record.incompleteness]
    if not jobs:
        first = records[0]
        raise InputError(f"{path.name}: no job is complete; {first.job_id}: {first.incompleteness}")
    notes = []
    if omitted_count := len(records) - len(jobs):
        notes.append(
            f"Omitted {omitted_count:,} of the {len(records):,} jobs in {path.name}, because they"
            " failed or are incomplete."
        )
    if mismatch_count := sum(bool(job.costs.mismatch) for job in jobs):
        notes.append(
            f"The recorded times of {mismatch_count:,} of the jobs in {path.name} give no rates, so"
            " they run at assumed ones. `calibrate` lists the reasons."
        )
    return JobTrace(jobs, notes)


def _convert_record(record: JobRecord) -> SwimJob:
    return SwimJob(
        name=record.job_id,
        submit_s=record.submit_ms / 1000,
        input_bytes=get_model_input_bytes(record),
        shuffle_bytes=record.shuffle_bytes,
        output_bytes=record.output_bytes,
        map_count=len(record.maps),
        reduce_count=len(record.reduces),
        costs=derive_costs(record),
    )

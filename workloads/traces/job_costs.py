"""Derive the Hadoop model's rates and start-up times from the record of a complete job."""

from statistics import fmean
from typing import NamedTuple

from workloads.traces.job_record import Attempt, JobRecord

MAX_SPLIT_METADATA_BYTES = 1000
"""A map without input still reads the description of its split from HDFS."""
MAX_BYTE_RATIO = 1000
"""A job that shuffles or writes more than this multiple of its input generates its data."""
MIN_BYTES_FOR_RATE = 10e6
"""The time of a smaller task is mostly start-up."""
MAX_STARTUP_S = 60
"""A longer time is not start-up: a job was queued, or a task's work does not depend on bytes."""


class JobCosts(NamedTuple):
    """What a record shows about a job's speed. A field is None if the record does not show it."""

    map_bps: float | None = None
    reduce_bps: float | None = None
    job_start_s: float | None = None
    task_start_s: float | None = None
    mismatch: str | None = None
    """The reason why the model cannot reproduce the job's time, if there is one."""


def get_model_input_bytes(record: JobRecord) -> int:
    """Return the input size of `record`, or 0 if the job generates its data."""
    is_metadata = record.input_bytes <= MAX_SPLIT_METADATA_BYTES * len(record.maps)
    is_negligible = MAX_BYTE_RATIO * record.input_bytes < max(
        record.shuffle_bytes, record.output_bytes
    )
    return 0 if is_metadata or is_negligible else record.input_bytes


def count_map_bytes(record: JobRecord, attempt: Attempt) -> int:
    """Return the bytes to which the model applies the map rate, for `attempt` of `record`."""
    return attempt.read_bytes if record.reduces else max(attempt.read_bytes, attempt.written_bytes)


def derive_costs(record: JobRecord) -> JobCosts:
    """Return the costs of `record`. A rate is total bytes over total time, as all tasks get it."""
    if not all(attempt.has_times for attempt in record.attempts):
        return JobCosts(mismatch="the times of some attempts are unknown")
    first_attempt_s = record.first_attempt_s or 0
    if first_attempt_s < 0:
        return JobCosts(
            mismatch=f"an attempt starts {-first_attempt_s:.1f} s before the submission, so the"
            " hosts' clocks disagree"
        )
    map_bytes = fmean(count_map_bytes(record, attempt) for attempt in record.maps)
    if record.reduces and not get_model_input_bytes(record):
        map_bytes = 0
    map_s = fmean(attempt.end_ms - attempt.start_ms for attempt in record.maps) / 1000
    map_bps = _compute_rate(map_bytes, map_s)
    # An attempt's time includes its start-up, so a rate over that time needs no further start-up.
    task_start_s = 0 if map_bps else map_s

    reduce_bytes = reduce_s = 0.0
    if record.reduces:
        # The model has its own wait for the maps.
        maps_end_ms = max(attempt.end_ms for attempt in record.maps)
        reduce_bytes = record.shuffle_bytes / len(record.reduces)
        reduce_s = fmean(
            max(attempt.end_ms - max(attempt.start_ms + 1000 * task_start_s, maps_end_ms), 0) / 1000
            for attempt in record.reduces
        )
    reduce_bps = _compute_rate(reduce_bytes, reduce_s)

    for noun, rate, time_s in (("maps", map_bps, map_s), ("reducers", reduce_bps, reduce_s)):
        if not rate and time_s > MAX_STARTUP_S:
            return JobCosts(
                mismatch=f"its {noun} ran for {time_s:,.0f} s on under"
                f" {MIN_BYTES_FOR_RATE / 1e6:g} MB each, and the model's times follow from bytes"
            )
    # The model has its own heartbeats between the first request and the first attempt.
    launch_s = (record.launch_ms - record.submit_ms) / 1000
    job_start_s = launch_s if 0 <= launch_s <= MAX_STARTUP_S else None
    return JobCosts(map_bps, reduce_bps, job_start_s, task_start_s)


def _compute_rate(size: float, time_s: float) -> float | None:
    return 8 * size / time_s if size >= MIN_BYTES_FOR_RATE and time_s > 0 else None

"""Job history (`.jhist`): a line with the encoding, a line with an Avro schema, and then events."""

import io
import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from msgspec import Struct
lazy import fastavro

from topologies.errors import InputError, add_error_context, format_value
from topologies.parsing.json_documents import convert_document, parse_documents
from workloads.traces.job_record import Attempt, ByteCount, JobRecord, Timestamp

HISTORY_HEADER = re.compile(rb"Avro-(Json|Binary)\S*\s+(?=\{)")
JOB_END_EVENTS = ("JOB_FINISHED", "JOB_FAILED", "JOB_KILLED", "JOB_ERROR")


class _Event(Struct):
    type: str
    event: dict[str, Any]


class _JobSubmitted(Struct, rename="camel"):
    jobid: str
    job_name: str
    submit_time: Timestamp


class _JobInited(Struct, rename="camel"):
    launch_time: Timestamp


class _JobEnded(Struct, rename="camel"):
    finish_time: Timestamp


class _TaskStarted(Struct, rename="camel"):
    taskid: str
    task_type: str


class _AttemptStarted(Struct, rename="camel"):
    taskid: str
    attempt_id: str
    start_time: Timestamp


class _Counter(Struct):
    name: str
    value: Any


class _CounterGroup(Struct):
    name: str
    counts: list[_Counter]


class _Counters(Struct):
    groups: list[_CounterGroup]


class _AttemptFinished(Struct, rename="camel"):
    taskid: str
    attempt_id: str
    finish_time: Timestamp
    hostname: str
    counters: _Counters

    def sum_counters(self, group_pattern: str, name_pattern: str) -> int:
        """Return the sum of the counters that match `name_pattern` in the groups that match."""
        values = [
            counter.value
            for group in self.counters.groups
            if re.search(group_pattern, group.name)
            for counter in group.counts
            if re.fullmatch(name_pattern, counter.name)
        ]
        return sum(max(value, 0) for value in convert_document(values, list[ByteCount]))


def parse_json_history(text: str) -> JobRecord:
    """Return the job in `text`, a history in the encoding `Avro-Json`."""
    documents = parse_documents(text)
    next(documents, None)  # the schema
    events = (convert_document(document, _Event) for document in documents)
    # Avro's JSON encoding wraps a union's value in an object whose only key is the value's type.
    return _build_record((item.type, next(iter(item.event.values()), None)) for item in events)


def parse_binary_history(data: bytes) -> JobRecord:
    """Return the job in `data`, which follows the first line of an `Avro-Binary` history."""
    events = (convert_document(datum, _Event) for datum in _decode_datums(data))
    return _build_record((item.type, item.event) for item in events)


def _decode_datums(data: bytes) -> Iterator[Any]:
    """Yield the datums after the schema in `data`. They are not in an Avro container."""
    stream = io.BytesIO(data)
    subject = "the Avro schema"
    try:
        schema = fastavro.parse_schema(json.loads(stream.readline()), _ignore_default_error=True)
        while stream.tell() < len(data):
            subject = f"the event {stream.tell():,} bytes after the first line"
            yield fastavro.schemaless_reader(stream, schema)
    except Exception as error:  # fastavro raises many built-in types for damaged data
        raise InputError(f"{subject} is damaged or truncated: {format_value(error)}") from None


def _build_record(events: Iterable[tuple[str, Any]]) -> JobRecord:
    submitted = None
    end_type, launch_ms, end_ms = "", -1, -1
    task_types: dict[str, str] = {}
    start_times: dict[str, int] = {}
    finished_by_task: dict[str, dict[str, _AttemptFinished]] = {"MAP": {}, "REDUCE": {}}
    for event_type, fields in events:
        with add_error_context(format_value(event_type)):
            if event_type == "JOB_SUBMITTED":
                if submitted and submitted.jobid != convert_document(fields, _JobSubmitted).jobid:
                    raise InputError("the file holds two jobs; expected one in each file")
                submitted = convert_document(fields, _JobSubmitted)
            elif event_type == "JOB_INITED":
                launch_ms = convert_document(fields, _JobInited).launch_time
            elif event_type in JOB_END_EVENTS:
                end_type, end_ms = event_type, convert_document(fields, _JobEnded).finish_time
            elif event_type == "TASK_STARTED":
                task = convert_document(fields, _TaskStarted)
                task_types[task.taskid] = task.task_type
            elif event_type in ("MAP_ATTEMPT_STARTED", "REDUCE_ATTEMPT_STARTED"):
                started = convert_document(fields, _AttemptStarted)
                task_types[started.taskid] = event_type.partition("_")[0]
                start_times[started.attempt_id] = started.start_time
            elif event_type in ("MAP_ATTEMPT_FINISHED", "REDUCE_ATTEMPT_FINISHED"):
                finished = convert_document(fields, _AttemptFinished)
                task_types[finished.taskid] = task_type = event_type.partition("_")[0]
                finished_by_task[task_type][finished.taskid] = finished
    if not submitted:
        raise InputError("the history has no JOB_SUBMITTED event")
    maps, reduces = (
        [_create_attempt(item, start_times.get(item.attempt_id, -1)) for item in by_task.values()]
        for by_task in finished_by_task.values()
    )
    return JobRecord(
        job_id=submitted.jobid,
        name=submitted.job_name,
        has_succeeded=end_type == "JOB_FINISHED",
        submit_ms=submitted.submit_time,
        launch_ms=launch_ms,
        end_ms=end_ms,
        map_count=[*task_types.values()].count("MAP"),
        reduce_count=[*task_types.values()].count("REDUCE"),
        maps=maps,
        reduces=reduces,
    )


def _create_attempt(finished: _AttemptFinished, start_ms: int) -> Attempt:
    # Each file system has its own counters. Those of FILE are local spills.
    return Attempt(
        host=finished.hostname,
        start_ms=start_ms,
        end_ms=finished.finish_time,
        read_bytes=finished.sum_counters("FileSystemCounter", r"(?!FILE_)\w+_BYTES_READ"),
        written_bytes=finished.sum_counters("FileSystemCounter", r"(?!FILE_)\w+_BYTES_WRITTEN"),
        shuffle_bytes=finished.sum_counters(r"Task\$?Counter", "REDUCE_SHUFFLE_BYTES"),
    )

"""The record of one MapReduce job, as job history and Rumen traces hold it."""

from typing import Annotated, NamedTuple

from msgspec import Meta

Timestamp = Annotated[int, Meta(ge=-1, le=10**14)]
"""Milliseconds since the epoch, or -1 if unknown."""
ByteCount = Annotated[int, Meta(ge=-1, le=10**15)]


class Attempt(NamedTuple):
    """The successful attempt of a task."""

    host: str
    start_ms: int
    end_ms: int
    read_bytes: int
    """From the distributed file system. The same holds for `written_bytes`."""
    written_bytes: int
    shuffle_bytes: int
    """Fetched by a reducer."""

    @property
    def has_times(self) -> bool:
        """Whether the start and the end are known, and in order."""
        return 0 < self.start_ms < self.end_ms


class JobRecord(NamedTuple):
    """A job, whether or not it succeeded."""

    job_id: str
    name: str
    has_succeeded: bool
    submit_ms: int
    launch_ms: int
    """When the job began to request containers."""
    end_ms: int
    """-1 if the job has not ended."""
    map_count: int
    """The tasks, whether or not they succeeded. The same holds for `reduce_count`."""
    reduce_count: int
    maps: list[Attempt]
    reduces: list[Attempt]
    file: str = ""

    @property
    def attempts(self) -> list[Attempt]:
        """The successful attempts of both phases."""
        return self.maps + self.reduces

    @property
    def duration_s(self) -> float | None:
        """The time from submission to the end, if both are known."""
        return (self.end_ms - self.submit_ms) / 1000 if 0 <= self.submit_ms <= self.end_ms else None

    @property
    def first_attempt_s(self) -> float | None:
        """The time from submission to the start of the first successful attempt."""
        starts = [attempt.start_ms for attempt in self.attempts if attempt.has_times]
        return (min(starts) - self.submit_ms) / 1000 if starts else None

    @property
    def input_bytes(self) -> int:
        """What the maps read."""
        return sum(attempt.read_bytes for attempt in self.maps)

    @property
    def shuffle_bytes(self) -> int:
        """What the reducers fetched, after combiners and compression."""
        return sum(attempt.shuffle_bytes for attempt in self.reduces)

    @property
    def output_bytes(self) -> int:
        """What all tasks wrote, before replication."""
        return sum(attempt.written_bytes for attempt in self.attempts)

    @property
    def incompleteness(self) -> str | None:
        """The reason why this is not the record of a complete job, if there is one."""
        if not self.maps:
            return "it has no finished map attempt"
        if not self.has_succeeded:
            return "it failed, was killed or has not ended"
        if missing_count := self.map_count + self.reduce_count - len(self.attempts):
            return f"{missing_count:,} of its tasks have no finished attempt"
        if self.duration_s is None:
            return "its submit time or finish time is unknown"
        return None

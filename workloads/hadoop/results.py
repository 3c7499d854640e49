"""The result of a job: its tasks, their phases, and the breakdown of the job time."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Self

from topologies.model import LocalityLevel
from workloads.hadoop.hdfs import Block

COMPUTE = "compute"


class TaskRecord(NamedTuple):
    """A completed task: one row of `hadoop_tasks`."""

    kind: str
    number: int
    node: str
    locality: LocalityLevel | None
    """The true locality to the nearest replica of its input. None if it reads no block."""
    granted_s: float
    end_s: float


class PhaseRecord(NamedTuple):
    """An interval in which a task computes or transfers: one row of `hadoop_phases`."""

    kind: str
    number: int
    activity: str
    """`COMPUTE`, or the purpose of the transfers."""
    start_s: float
    end_s: float


class JobTimeBreakdown(NamedTuple):
    """The three components that sum to the job time."""

    waiting_s: float
    computing_s: float
    transfer_s: float


class CriticalPath(NamedTuple):
    """The chain of waits that ends at `end_s`. Its components sum to the time since submission.

    Paths are ordered by `end_s`, so `max` selects the one that a task has waited for.
    """

    end_s: float
    scheduler_s: float = 0.0
    startup_s: float = 0.0
    network_s: float = 0.0
    computing_s: float = 0.0

    def extend(
        self,
        component: Literal["scheduler_s", "startup_s", "network_s", "computing_s"],
        end_s: float,
    ) -> Self:
        """Return this path with the time until `end_s` added to `component`."""
        duration_s = getattr(self, component) + end_s - self.end_s
        return self._replace(end_s=end_s, **{component: duration_s})


@dataclass
class JobResult:
    """The times, byte counts and output file of one job."""

    name: str
    submit_s: float
    moved_bytes: Counter[tuple[str, LocalityLevel]]
    """Byte counts by purpose and locality, including node-local bytes."""
    end_s: float = 0.0
    delay_s: float = 0.0
    """The time for which delay scheduling deferred its maps."""
    critical_path: CriticalPath = CriticalPath(0.0)  # noqa: RUF009 (immutable)
    output: list[Block] = field(default_factory=list)
    tasks: list[TaskRecord] = field(default_factory=list)
    phases: list[PhaseRecord] = field(default_factory=list)

    @property
    def seconds(self) -> float:
        """The job time, from submission to completion."""
        return self.end_s - self.submit_s

    @property
    def maps_by_locality(self) -> Counter[LocalityLevel]:
        """The number of maps at each locality, excluding maps without input."""
        return Counter(task.locality for task in self.tasks if task.locality)

    @property
    def bytes_by_locality(self) -> Counter[LocalityLevel]:
        """The byte count at each locality, summed over all purposes."""
        totals: Counter[LocalityLevel] = Counter()
        for (_, locality), size in self.moved_bytes.items():
            totals[locality] += size
        return totals

    def compute_time_breakdown(self) -> JobTimeBreakdown:
        """Divide each interval equally among its active tasks. One without any counts as waiting."""
        events = sorted(
            (time_s, delta, phase.activity == COMPUTE)
            for phase in self.phases
            for time_s, delta in ((phase.start_s, 1), (phase.end_s, -1))
        )
        active_count = computing_count = 0
        previous_s = computing_s = transfer_s = 0.0
        for time_s, delta, is_compute in events:
            if active_count > 0:
                interval_s = time_s - previous_s
                computing_s += interval_s * computing_count / active_count
                transfer_s += interval_s * (active_count - computing_count) / active_count
            previous_s = time_s
            active_count += delta
            if is_compute:
                computing_count += delta
        waiting_s = max(0.0, self.seconds - computing_s - transfer_s)
        return JobTimeBreakdown(waiting_s, computing_s, transfer_s)

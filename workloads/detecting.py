"""The workloads' interface to topology detection, which a program inside the testbed performs."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from topologies.errors import InputError
from topologies.locations import WorkerLocation
from topologies.model import Topology
from topologies.parsing.spec import Count, Spec, to_builtins
from topologies.units import Duration
from workloads.lab import Lab, TrialError

PROGRAM = "detect-topology"
"""On every node's PATH. It reads a `DetectionRequest` and prints a `DetectionResult`, as JSON."""
DEFAULT_HYBRID_THRESHOLD = 32
"""The largest cluster on which the paper's script is faster than its MapReduce job."""
MAX_CONCURRENCY = 32
"""The number of workers that are queried concurrently."""
MAX_TIMEOUT_S = 3600

Method = Literal["script", "mapreduce", "hybrid"]


class DetectionRequest(Spec, frozen=True, kw_only=True):
    """The parameters of one detection."""

    method: Method = "hybrid"
    serial: bool = False
    """Whether the script queries one worker at a time, as in the paper."""
    threshold: Count = DEFAULT_HYBRID_THRESHOLD
    """Up to this many workers, `hybrid` selects the script."""
    timeout: Duration = Duration(10)
    """The timeout of each operation on a worker."""
    attempts: Annotated[int, Meta(ge=1, le=100)] = 3
    """The maximum number of attempts of each map task."""
    plugin: str = "infiniband"
    survey: str | None = None
    """A saved dump, used in place of running `ibnetdiscover`."""
    workers: tuple[str, ...] = ()
    """The workers to locate. Empty means all."""
    times_one: bool = False
    """Whether to also measure the time to query a single worker."""

    def __post_init__(self) -> None:
        if self.serial and self.method == "mapreduce":
            raise InputError("serial applies only to the method script, not to mapreduce")
        if not 0 < self.timeout <= MAX_TIMEOUT_S:
            raise InputError(
                f"timeout must be above zero and at most {Duration(MAX_TIMEOUT_S)},"
                f" not {Duration(self.timeout)}"
            )

    def select_method(self, worker_count: int) -> Literal["script", "mapreduce"]:
        """Return the method for `worker_count` workers, with `hybrid` resolved."""
        if self.method == "hybrid":
            return "script" if worker_count <= self.threshold else "mapreduce"
        return self.method

    def to_json(self) -> str:
        """Encode this request as the input of `PROGRAM`."""
        return msgspec.json.encode(to_builtins(self)).decode()


class DetectionError(TrialError):
    """Detection failed, or did not locate every worker."""


class DetectionResult(Struct, frozen=True):
    """The outcome of one detection. Times are this machine's, and exclude starting sshd."""

    places: list[WorkerLocation]
    failures: dict[str, str]
    """The reason for each worker that was not located."""
    method: str
    gather_s: float
    """The time to query the workers."""
    gather_cpu_s: float
    """The coordinator's CPU time during `gather_s`."""
    survey_s: float
    """The time to survey the fabric and join the survey with the workers' answers."""
    retries: int = 0
    single_worker_s: float = 0.0
    """The median time to query a single worker, if the request asked for it."""

    @property
    def seconds(self) -> float:
        """The total duration."""
        return self.gather_s + self.survey_s

    def get_complete_locations(self) -> list[WorkerLocation]:
        """Return the location of every worker. Raise DetectionError if any is missing."""
        if self.failures:
            worker, reason = next(iter(self.failures.items()))
            raise DetectionError(
                f"{len(self.failures)} workers were not detected; {worker}: {reason}"
            )
        return self.places


def get_coordinator(topology: Topology) -> str:
    """Return the master of `topology`, or its first worker if it has none."""
    return topology.master or topology.workers[0]


async def detect(lab: Lab, request: DetectionRequest = DetectionRequest()) -> DetectionResult:  # noqa: B008 (frozen)
    """Run the detection `request` in the coordinator node of `lab`."""
    process = await lab.command(
        get_coordinator(lab.topology), [PROGRAM], request.to_json(), MAX_TIMEOUT_S
    )
    if process.status:
        raise DetectionError(
            process.stderr.strip() or f"{PROGRAM} exited with status {process.status}"
        )
    return msgspec.json.decode(process.stdout, type=DetectionResult)

"""Job definitions. A profile has byte ratios and compute rates; with a size it defines a job."""

from functools import cache
from pathlib import Path
from typing import Annotated, NamedTuple

from msgspec import Meta
from msgspec.structs import replace

from topologies.calibration.provenance import MeasuredValues
from topologies.errors import InputError
from topologies.parsing.files import parse_yaml, read_text
from topologies.parsing.spec import Spec, convert, match_choice
from topologies.units import Duration, Rate, Size
from workloads.hadoop.deployment import Replication

MAX_JOB_BYTES = 1e18
# Bytes over an attempt's whole time, in the job records of Apache Hadoop's test data.
MEASURED_TERAGEN_MAP_RATE = Rate(8 * 21e6)
MEASURED_TERASORT_MAP_RATE = Rate(8 * 9.3e6)
MEASURED_TERASORT_REDUCE_RATE = Rate(8 * 18.5e6)

ByteRatio = Annotated[float, Meta(ge=0, le=1000)]


class HadoopJob(NamedTuple):
    """The byte counts, task counts and compute rates of one MapReduce job."""

    name: str
    shuffle_bytes: int
    output_bytes: int
    maps: int | None
    """The map count. The default and the maximum are one map per input block."""
    reduces: int
    """The reducer count. If it is 0, the maps write the output."""
    map_bps: float
    """The rate at which one map processes its input, or its output if it writes more."""
    reduce_bps: float
    replication: int | None = None
    """The replication factor of the output. The default is the cluster's."""
    job_start_s: float | None = None
    """The time from submission to the first container request. The default is the cluster's."""
    task_start_s: float | None = None
    """The time from a container's grant to its task's first byte. The default is the cluster's."""


class Profile(Spec, frozen=True, kw_only=True):
    """A type of job, independent of its size."""

    name: str
    reads_input: bool = True
    shuffle: ByteRatio = 1.0
    """Shuffled bytes per byte of job size."""
    output: ByteRatio = 1.0
    """Output bytes per byte of job size."""
    map_rate: Rate = Rate(8 * 50e6)
    reduce_rate: Rate = Rate(8 * 50e6)
    replication: Replication | None = None
    job_start: Duration | None = None
    """Overrides the cluster's `job_start`. The same holds for `task_start`."""
    task_start: Duration | None = None
    size: Size | None = None
    """The default job size. If omitted, one block per map."""
    source: str = "the user's own"
    measured: tuple[MeasuredValues, ...] = ()
    """The values that `calibrate` derived, with their file."""

    def job(self, size: float, maps: int | None, reduces: int) -> HadoopJob:
        """Create a job of `size` bytes with `maps` map tasks and `reduces` reduce tasks.

        `size` is the input size or, for a job without input, the base of the byte ratios.
        """
        if size > MAX_JOB_BYTES:
            raise InputError(f"job size {Size(size)} exceeds the limit of {Size(MAX_JOB_BYTES)}")
        shuffle_bytes = round(size * self.shuffle)
        return HadoopJob(
            name=self.name,
            shuffle_bytes=shuffle_bytes,
            output_bytes=round(size * self.output),
            maps=maps,
            reduces=reduces if shuffle_bytes else 0,
            map_bps=self.map_rate,
            reduce_bps=self.reduce_rate,
            replication=self.replication,
            job_start_s=self.job_start,
            task_start_s=self.task_start,
        )


@cache
def load_profiles() -> dict[str, Profile]:
    """Return the built-in profiles of `jobs.yaml` by name."""
    entries = parse_yaml(read_text(Path(__file__).with_name("jobs.yaml")))
    return {profile.name: profile for profile in convert(entries, list[Profile])}


def get_profile(name: str) -> Profile:
    """Return the built-in profile `name`. Raise `InputError` if there is none."""
    profiles = load_profiles()
    return profiles[match_choice("job", name, list(profiles))]


def scale_to_measured_rates(profile: Profile) -> Profile:
    """Return the built-in `profile` with compute rates that follow from job records.

    Only TeraGen's and TeraSort's are measured. A job without input is assumed to differ from its
    rates in `jobs.yaml` by TeraGen's factor, and any other job by TeraSort's.
    """
    teragen, terasort = get_profile("teragen"), get_profile("terasort")
    if profile.reads_input:
        map_factor = MEASURED_TERASORT_MAP_RATE / terasort.map_rate
    else:
        map_factor = MEASURED_TERAGEN_MAP_RATE / teragen.map_rate
    reduce_factor = MEASURED_TERASORT_REDUCE_RATE / terasort.reduce_rate
    return replace(
        profile,
        map_rate=Rate(map_factor * profile.map_rate),
        reduce_rate=Rate(reduce_factor * profile.reduce_rate),
    )

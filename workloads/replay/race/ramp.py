"""The trials of one platform's load ramp."""

from copy import copy
from dataclasses import dataclass
from itertools import batched
from typing import Self

from workloads.lab import Lab
from workloads.network.ramp import Arrivals, generate_arrival_times, shorten_step
from workloads.replay.packing import ShardJob
from workloads.replay.platforms import HadoopPlatform, JobDelays, JobPlatform
from workloads.replay.trials import compute_trial_metrics
from workloads.workload import Outcome, Value

UNLOADED_HADOOP_JOB_COUNT = 4


@dataclass
class PlatformRamp:
    """Runs the same stream of jobs at every load, so that the break-even is constant."""

    platform: JobPlatform
    shards: list[int]
    """The shard of each job."""
    window_size: int
    """The number of jobs whose transfers are due together: 1 for Hadoop."""
    core_limit_hz: float
    """The job rate that saturates the platform's cores."""
    arrivals: Arrivals
    seed: int

    def __post_init__(self) -> None:
        jobs = [ShardJob(0, shard) for shard in self.shards]
        transfer_count = self.platform.count_transfers(jobs)
        bits_per_job = 8 * self.platform.transfer_bytes * transfer_count / len(jobs)
        self.line_limit_hz = self.platform.transport.client.capacity_bps / bits_per_job
        self.saturation_hz = min(self.line_limit_hz, self.core_limit_hz)

    def shorten(self) -> Self:
        """Return a ramp with the same rates and the first windows, for steps without a queue."""
        ramp = copy(self)
        window_count = shorten_step(len(self.shards) // self.window_size)
        ramp.shards = self.shards[: window_count * self.window_size]
        return ramp

    async def run_unloaded(self, lab: Lab) -> Outcome:
        """Run one job or window at a time on `lab`."""
        shards = self.shards
        if isinstance(self.platform, HadoopPlatform):
            # Hadoop's jobs are identical, so a few suffice. Replay's windows differ.
            shards = shards[:UNLOADED_HADOOP_JOB_COUNT]
        delays, transfer_count = [], 0
        for window in batched(shards, self.window_size, strict=False):
            jobs = [ShardJob(lab.now, shard) for shard in window]
            delays += await self.platform.run_jobs(lab, jobs)
            transfer_count += self.platform.count_transfers(jobs)
        metrics = compute_trial_metrics(lab, self.platform, delays, transfer_count)
        return Outcome(metrics | self._compute_model_metrics(lab, 0))

    async def run_step(self, load: float, lab: Lab) -> Outcome:
        """Run all jobs on `lab`, at `load` times the rate that saturates the lines or cores."""
        mean_gap_s = 1 / load / self.saturation_hz
        arrivals_s = generate_arrival_times(self.arrivals, len(self.shards), mean_gap_s, self.seed)
        jobs = list(map(ShardJob, arrivals_s, self.shards, strict=True))
        delays = await self.platform.run_jobs(lab, jobs)
        transfer_count = self.platform.count_transfers(jobs)
        metrics = compute_trial_metrics(lab, self.platform, delays, transfer_count)
        metrics["carried_hz"] = len(jobs) / _compute_busy_time(arrivals_s, delays)
        return Outcome(metrics | self._compute_model_metrics(lab, load))

    def _compute_model_metrics(self, lab: Lab, load: float) -> dict[str, Value]:
        goodput_hz = self.line_limit_hz * lab.topology.efficiency
        return {
            "job_rate_hz": load * self.saturation_hz,
            "model_rate_hz": min(goodput_hz, self.core_limit_hz),
            "model_limit": "lines" if goodput_hz <= self.core_limit_hz else "cores",
        }


def _compute_busy_time(arrivals_s: list[float], delays: list[JobDelays]) -> float:
    """Return for how long a job was due and unfinished. Even an overloaded step may idle at first."""
    intervals_s = sorted(
        (arrival_s + delay.batch_wait_s, arrival_s + sum(delay))
        for arrival_s, delay in zip(arrivals_s, delays, strict=True)
    )
    busy_s = last_end_s = 0.0
    for due_s, end_s in intervals_s:
        busy_s += max(0, end_s - max(due_s, last_end_s))
        last_end_s = max(last_end_s, end_s)
    return busy_s

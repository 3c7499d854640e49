"""Hadoop and Replay on a lab: each takes the same jobs and returns their response times.

Only the transfers are emulated. Computation delays no transfer, so its time is added afterwards.
"""

import heapq
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from workloads.lab import Lab
from workloads.replay.packing import Packing, ShardJob
from workloads.replay.transport import ClientTransport, ScheduledTransfer


class JobDelays(NamedTuple):
    """A job's time in the system is the sum of these delays and its computation time."""

    batch_wait_s: float
    network_s: float
    """The wait for a circuit, plus the transfer."""
    core_wait_s: float


@dataclass
class HadoopPlatform:
    """Runs each job on its shard's worker, with dedicated resources, and sends the result."""

    transport: ClientTransport
    transfer_bytes: float
    """r times the shard size."""

    def count_transfers(self, jobs: Sequence[ShardJob]) -> int:
        """Count the transfers that `jobs` need: one each."""
        return len(jobs)

    async def run_jobs(self, lab: Lab, jobs: Sequence[ShardJob]) -> list[JobDelays]:
        """Run `jobs` on `lab`, and return the delays of each."""
        # Computation delays every result equally, which leaves the traffic unchanged.
        schedule = [ScheduledTransfer(job.arrival_s, job.shard) for job in jobs]
        end_times_s = await self.transport.send_concurrently(
            lab, schedule, self.transfer_bytes, "result"
        )
        return [
            JobDelays(batch_wait_s=0, network_s=end_s - job.arrival_s, core_wait_s=0)
            for job, end_s in zip(jobs, end_times_s, strict=True)
        ]


@dataclass
class ReplayPlatform:
    """Fetches each batch's shard to the client, and runs each job on one of the client's cores."""

    transport: ClientTransport
    transfer_bytes: float
    """The shard size."""
    packing: Packing
    uses_circuits: bool
    core_count: int
    job_time_s: float

    def count_transfers(self, jobs: Sequence[ShardJob]) -> int:
        """Count the transfers that `jobs` need: one for each uncached batch."""
        return sum(not batch.is_cached for batch in self.packing.pack_jobs(jobs))

    async def run_jobs(self, lab: Lab, jobs: Sequence[ShardJob]) -> list[JobDelays]:
        """Run `jobs` on `lab`, and return the delays of each."""
        batches = self.packing.pack_jobs(jobs)
        schedule = [
            ScheduledTransfer(batch.ready_s, batch.shard)
            for batch in batches
            if not batch.is_cached
        ]
        transport = self.transport
        send = transport.send_over_circuits if self.uses_circuits else transport.send_concurrently
        end_times_s = iter(await send(lab, schedule, self.transfer_bytes, "shard"))
        loaded_batches = [
            (batch.ready_s if batch.is_cached else next(end_times_s), batch) for batch in batches
        ]

        core_idle_times_s = [0.0] * self.core_count  # a min-heap
        delays = {}
        for loaded_s, batch in sorted(loaded_batches):
            for index in batch.job_indices:
                start_s = max(loaded_s, core_idle_times_s[0])
                heapq.heapreplace(core_idle_times_s, start_s + self.job_time_s)
                delays[index] = JobDelays(
                    batch_wait_s=batch.ready_s - jobs[index].arrival_s,
                    network_s=loaded_s - batch.ready_s,
                    core_wait_s=start_s - loaded_s,
                )
        return [delays[index] for index in range(len(jobs))]


type JobPlatform = HadoopPlatform | ReplayPlatform

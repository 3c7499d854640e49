"""Transfers from the workers that store the shards to the client's lines."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from workloads.lab import Lab, Transfer, sleep_until
from workloads.replay.client import ReplayClient


class ScheduledTransfer(NamedTuple):
    """A transfer from the worker that stores `shard`, which may start at `due_s`."""

    due_s: float
    shard: int


@dataclass
class ClientTransport:
    """Sends transfers to the client, over shared lines or over circuits."""

    client: ReplayClient
    placement: list[str]
    """Shards are assigned to these workers round-robin."""

    async def send_concurrently(
        self, lab: Lab, schedule: Sequence[ScheduledTransfer], size: float, purpose: str
    ) -> list[float]:
        """Start each transfer of `schedule` when due, on the line with the fewest active ones.

        Each sends `size` bytes on `lab`, labelled `purpose`. Return their end times.
        """
        active_counts = {line.peer: 0 for line in self.client.lines}

        def start_transfer(shard: int) -> asyncio.Future[Transfer]:
            adapter = min(active_counts, key=lambda name: active_counts[name])

            def release_line(_: asyncio.Future[Transfer]) -> None:
                active_counts[adapter] -= 1

            active_counts[adapter] += 1
            future = lab.transfer(self._get_worker(shard), adapter, size, purpose)
            future.add_done_callback(release_line)
            return future

        futures = []
        for due_s, shard in schedule:
            await sleep_until(lab, due_s)
            futures.append(start_transfer(shard))
        return [transfer.end_s for transfer in await asyncio.gather(*futures)]

    async def send_over_circuits(
        self, lab: Lab, schedule: Sequence[ScheduledTransfer], size: float, purpose: str
    ) -> list[float]:
        """Start each transfer of `schedule` once it is due and has exclusive use of a line.

        Each sends `size` bytes on `lab`, labelled `purpose`. Return their end times.
        """
        shared_queue = enumerate(schedule)
        end_times_s = [0.0] * len(schedule)

        async def serve_line(adapter: str) -> None:
            for index, (due_s, shard) in shared_queue:
                await sleep_until(lab, due_s)
                transfer = await lab.transfer(self._get_worker(shard), adapter, size, purpose)
                end_times_s[index] = transfer.end_s

        await asyncio.gather(*(serve_line(line.peer) for line in self.client.lines))
        return end_times_s

    def _get_worker(self, shard: int) -> str:
        return self.placement[shard % len(self.placement)]

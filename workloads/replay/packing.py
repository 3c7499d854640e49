"""Replay's packing of jobs into batches, each of which needs one transfer of its shard."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import batched
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import bdtrc

from workloads.replay.hotspots import sort_descending


class ShardJob(NamedTuple):
    """A job that reads one shard."""

    arrival_s: float
    shard: int
    """The shard's popularity rank: 0 is the hottest."""


class JobBatch(NamedTuple):
    """Jobs of one window that share one transfer of their shard."""

    ready_s: float
    """When the window closes."""
    shard: int
    job_indices: list[int]
    is_cached: bool


class Packing(NamedTuple):
    """The parameters by which jobs are grouped into batches."""

    window: int = 10
    """The number of jobs in a window."""
    window_s: float | None = None
    """The duration of a window. If set, it replaces `window`."""
    cap: int | None = None
    """The maximum batch size. Further jobs for the shard start another batch and transfer."""
    cache: int = 0
    """How many of the hottest shards are cached on the Replay node."""

    def pack_jobs(self, jobs: Sequence[ShardJob]) -> list[JobBatch]:
        """Group `jobs`, sorted by arrival time, into batches sorted by `ready_s`."""
        batches = []
        for ready_s, window in self._split_into_windows(jobs):
            indices_by_shard = defaultdict(list)
            for index in window:
                indices_by_shard[jobs[index].shard].append(index)
            for shard, indices in indices_by_shard.items():
                batches += [
                    JobBatch(ready_s, shard, list(batch_indices), shard < self.cache)
                    for batch_indices in batched(indices, self.cap or len(indices), strict=False)
                ]
        return batches

    def count_transfers(self, shards: Iterable[int]) -> int:
        """Count the transfers for jobs that request `shards` in order and all arrive at time 0."""
        batches = self.pack_jobs([ShardJob(0, shard) for shard in shards])
        return sum(not batch.is_cached for batch in batches)

    def compute_expected_transfers(self, curve: ArrayLike) -> float:
        """Return D(w): the expected transfers for one window of jobs sampled from `curve`."""
        request_counts = sort_descending(curve)
        distinct_counts, shard_counts = np.unique(request_counts[self.cache :], return_counts=True)
        probabilities = distinct_counts / request_counts.sum()
        # A shard needs one more transfer for each multiple of the cap that its job count exceeds.
        multiples = np.arange(0, self.window, self.cap or self.window)[:, None]
        return float((bdtrc(multiples, self.window, probabilities) * shard_counts).sum())

    def _split_into_windows(self, jobs: Sequence[ShardJob]) -> list[tuple[float, Sequence[int]]]:
        """Return the closing time and the job indices of each window."""
        if not self.window_s:
            windows = batched(range(len(jobs)), self.window, strict=False)
            return [(jobs[window[-1]].arrival_s, window) for window in windows]
        windows_by_number = defaultdict(list)
        for index, job in enumerate(jobs):
            # Rounded, because in floats 0.3 / 0.1 is just below 3.
            elapsed_windows = round(job.arrival_s / self.window_s, 9)
            windows_by_number[elapsed_windows // 1 + 1].append(index)
        return [(number * self.window_s, window) for number, window in windows_by_number.items()]

"""The traffic of a recorded trace on both platforms. Each input path counts as one shard."""

from collections import Counter, defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np

from topologies.errors import InputError
from workloads.replay.hotspots import PopularityCurve, classify_curve, compute_hotness
from workloads.replay.packing import Packing, ShardJob
from workloads.traces.swim import read_swim


class TraceTraffic(NamedTuple):
    """The totals of a trace. Each field is stored as the column `trace_FIELD`."""

    jobs: int
    paths: int
    hotspots: str
    hotness: float
    input_bytes: int
    hadoop_bytes: int
    """The jobs' shuffle bytes."""
    transfers: int
    replay_bytes: int
    """Each transfer is as large as the largest input in its batch."""


class Trace:
    """A SWIM trace with input paths, read from `path`."""

    def __init__(self, path: Path) -> None:
        self._jobs = read_swim(path)
        if self._jobs[0].path is None:
            raise InputError(
                f"{path.name} has no input paths (a seventh column), which are required to identify"
                " the jobs that read the same data"
            )
        if not any(job.input_bytes for job in self._jobs):
            raise InputError(f"no job in {path.name} reads any input: all input sizes are 0")
        ranking = Counter(job.path for job in self._jobs).most_common()
        self._shard_by_path = {input_path: shard for shard, (input_path, _) in enumerate(ranking)}
        self.popularity: PopularityCurve = np.array([job_count for _, job_count in ranking])

    def traffic(self, packing: Packing) -> TraceTraffic:
        """Compute both platforms' traffic, with Replay's jobs batched by `packing`."""
        jobs = self._jobs
        shard_jobs = [ShardJob(job.submit_s, self._shard_by_path[job.path]) for job in jobs]
        uncached_batches = []
        indices_by_cached_shard = defaultdict(list)
        for batch in packing.pack_jobs(shard_jobs):
            if batch.is_cached:
                indices_by_cached_shard[batch.shard].extend(batch.job_indices)
            else:
                uncached_batches.append(batch.job_indices)
        # The cache starts empty, so each cached path is transferred once.
        transfer_sizes = [
            max(jobs[index].input_bytes for index in indices)
            for indices in (*uncached_batches, *indices_by_cached_shard.values())
        ]
        return TraceTraffic(
            jobs=len(jobs),
            paths=len(self.popularity),
            hotspots=classify_curve(self.popularity),
            hotness=compute_hotness(self.popularity),
            input_bytes=sum(job.input_bytes for job in jobs),
            hadoop_bytes=sum(job.shuffle_bytes for job in jobs),
            transfers=len(transfer_sizes),
            replay_bytes=sum(transfer_sizes),
        )

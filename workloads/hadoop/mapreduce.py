"""One MapReduce job: maps read and compute, reducers fetch and compute, the last stage writes."""

import asyncio
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from random import Random

from workloads.hadoop.deployment import Config
from workloads.hadoop.hdfs import (
    READ,
    SHUFFLE,
    WRITE,
    Block,
    HdfsClient,
    HdfsFile,
    compute_block_sizes,
    compute_partition_size,
    find_best_locality,
    get_file_size,
)
from workloads.hadoop.jobs import HadoopJob
from workloads.hadoop.results import COMPUTE, CriticalPath, JobResult, PhaseRecord, TaskRecord
from workloads.hadoop.yarn.application import Application, ContainerGrant
from workloads.hadoop.yarn.resource_manager import ResourceManager

MAX_STARTUP_JITTER = 0.05
"""A task's startup takes up to this fraction longer: real tasks do not start simultaneously."""


def _split_input(file: HdfsFile, map_count: int | None) -> list[HdfsFile]:
    """Return one range of consecutive blocks of `file` per map. An empty file has empty splits."""
    if not file:
        return [file] * (map_count or 1)
    split_count = min(map_count or len(file), len(file))
    boundaries = (index * len(file) // split_count for index in range(split_count + 1))
    return [file[start:end] for start, end in pairwise(boundaries)]


def _find_preferred_nodes(split: HdfsFile) -> Sequence[str]:
    """Return the nodes that store the most bytes of `split`. Its map requests these."""
    if not split:
        return ()
    if len(split) == 1:
        return split[0].replicas
    bytes_by_node: Counter[str] = Counter()
    for block in split:
        bytes_by_node.update(dict.fromkeys(block.replicas, block.bytes))
    return [node for node, _ in bytes_by_node.most_common(len(split[0].replicas))]


def _partition_by_weight(total: int, weights: Sequence[int]) -> list[int]:
    """Divide `total` into integers in proportion to `weights`, or equally if all weights are 0."""
    if not any(weights):
        weights = [1] * len(weights)
    remaining_total, remaining_weight = total, sum(weights)
    sizes = []
    for weight in weights:
        size = remaining_total * weight // remaining_weight if weight else 0
        sizes.append(size)
        remaining_total -= size
        remaining_weight -= weight
    return sizes


class JobExecution:
    """One run of `job` on the input `file`. `seed` determines all of its random choices."""

    def __init__(
        self,
        job: HadoopJob,
        file: HdfsFile,
        client: HdfsClient,
        resource_manager: ResourceManager,
        config: Config,
        seed: str,
    ) -> None:
        self._job = job
        self._client = client
        self._lab = client.lab
        self._resource_manager = resource_manager
        self._config = config
        self._seed = seed
        self._job_start_s = config.job_start if job.job_start_s is None else job.job_start_s
        self._task_start_s = config.task_start if job.task_start_s is None else job.task_start_s
        self._splits = _split_input(file, job.maps)
        self._preferred_nodes = [_find_preferred_nodes(split) for split in self._splits]
        self._map_output_sizes = _partition_by_weight(
            job.shuffle_bytes if job.reduces else job.output_bytes,
            [get_file_size(split) for split in self._splits],
        )
        self._application = Application(
            self._preferred_nodes,
            job.reduces,
            resource_manager.nodes,
            client.policies,
            client.datanodes.where,
            config,
            Random(seed),
        )
        self._completed_maps: list[ContainerGrant] = []
        self._map_completed = asyncio.Event()
        self._output_by_task: dict[int, list[Block]] = {}
        self._result = JobResult(job.name, self._lab.now, client.moved_bytes)
        self._progress_paths: list[CriticalPath] = []
        """The critical path to the job's first request, and then to each map's completion."""
        self._release_paths: list[CriticalPath] = []
        """The critical path to each task's completion."""
        self._grant_count = 0

    async def run(self, submit_s: float) -> JobResult:
        """Run each task when YARN grants its container. The job time starts at `submit_s`."""
        await asyncio.sleep(self._job_start_s)
        self._progress_paths.append(CriticalPath(submit_s).extend("startup_s", self._lab.now))
        self._resource_manager.add_application(self._application)
        try:
            async with asyncio.TaskGroup() as group:
                for _ in range(len(self._splits) + self._job.reduces):
                    grant = await self._application.grants.get()
                    group.create_task(self._run_task(grant))
        finally:
            self._resource_manager.remove_application(self._application)
        result = self._result
        result.critical_path = self._release_paths[-1]
        result.submit_s, result.end_s = submit_s, result.critical_path.end_s
        result.delay_s = self._application.delay_s
        for task_index in sorted(self._output_by_task):
            result.output += self._output_by_task[task_index]
        return result

    async def _run_task(self, grant: ContainerGrant) -> None:
        # One generator per task makes its random choices independent of the order of events.
        rng = Random(f"{self._seed}/{grant.kind}/{grant.task_index}")
        compute_factor = 1 + self._config.compute_spread * rng.uniform(-1, 1)
        startup_s = self._task_start_s * (1 + MAX_STARTUP_JITTER * rng.random())
        granted_s = self._lab.now
        self._grant_count += 1
        path = self._find_predecessor_path(grant).extend("scheduler_s", granted_s)
        input_nodes = self._preferred_nodes[grant.task_index] if grant.kind == "map" else ()
        locality = find_best_locality(grant.node, input_nodes, self._lab.topology)
        run_phases = self._run_map if grant.kind == "map" else self._run_reducer
        try:
            await asyncio.sleep(startup_s)
            path = path.extend("startup_s", self._lab.now)
            path = await run_phases(grant, path, compute_factor, rng)
        finally:
            self._resource_manager.release(grant.node)
        self._release_paths.append(path)
        self._result.tasks.append(TaskRecord(*grant, locality, granted_s, path.end_s))

    def _find_predecessor_path(self, grant: ContainerGrant) -> CriticalPath:
        """Return the path to the event before which the latest `grant` was impossible.

        That is its request or, in a job with more tasks than the cluster has containers, a release.
        """
        map_count = self._application.slow_start_map_count if grant.kind == "reduce" else 0
        path = self._progress_paths[map_count]
        release_count = self._grant_count - self._resource_manager.capacity
        return max(path, self._release_paths[release_count - 1]) if release_count > 0 else path

    async def _run_map(
        self, grant: ContainerGrant, path: CriticalPath, compute_factor: float, rng: Random
    ) -> CriticalPath:
        split = self._splits[grant.task_index]
        start_s = self._lab.now
        for block in split:
            await self._client.read_block(grant.node, block, rng)
        self._record_phase(grant, READ, start_s)
        path = path.extend("network_s", self._lab.now)
        is_map_only = not self._job.reduces
        written_bytes = self._map_output_sizes[grant.task_index] if is_map_only else 0
        processed_bytes = max(get_file_size(split), written_bytes)
        await self._compute(grant, compute_factor * processed_bytes, self._job.map_bps)
        path = path.extend("computing_s", self._lab.now)
        if is_map_only:
            await self._write_output(grant, written_bytes, rng)
            path = path.extend("network_s", self._lab.now)
        self._completed_maps.append(grant)
        self._progress_paths.append(path)
        self._application.completed_map_count += 1
        self._map_completed.set()  # Wakes the fetchers that are waiting now.
        self._map_completed.clear()
        return path

    async def _run_reducer(
        self, grant: ContainerGrant, path: CriticalPath, compute_factor: float, rng: Random
    ) -> CriticalPath:
        job = self._job
        fetched_bytes = await self._fetch_map_outputs(grant, Random(rng.random()))
        path = max(path, self._progress_paths[-1]).extend("network_s", self._lab.now)
        await self._compute(grant, compute_factor * fetched_bytes, job.reduce_bps)
        path = path.extend("computing_s", self._lab.now)
        output_bytes = compute_partition_size(job.output_bytes, job.reduces, grant.task_index)
        await self._write_output(grant, output_bytes, rng)
        return path.extend("network_s", self._lab.now)

    async def _fetch_map_outputs(self, grant: ContainerGrant, rng: Random) -> int:
        """Fetch the partition of reducer `grant` from every map, and return the byte count.

        As in Hadoop, one fetch transfers all map outputs that are ready on a node.
        """
        ready_bytes_by_node: dict[str, int] = {}
        known_map_count = fetched_bytes = active_fetch_count = 0
        phase_start_s = 0.0

        def poll_completed_maps() -> None:
            nonlocal known_map_count
            new_maps = sorted(self._completed_maps[known_map_count:])
            known_map_count = len(self._completed_maps)
            rng.shuffle(new_maps)
            for _, map_index, node in new_maps:
                size = compute_partition_size(
                    self._map_output_sizes[map_index], self._job.reduces, grant.task_index
                )
                ready_bytes_by_node[node] = ready_bytes_by_node.get(node, 0) + size

        async def run_fetcher() -> None:
            nonlocal fetched_bytes, active_fetch_count, phase_start_s
            while ready_bytes_by_node or known_map_count < len(self._splits):
                poll_completed_maps()
                if not ready_bytes_by_node:
                    await self._map_completed.wait()
                    continue
                source = next(iter(ready_bytes_by_node))
                size = ready_bytes_by_node.pop(source)
                fetched_bytes += size
                if not active_fetch_count:
                    phase_start_s = self._lab.now
                active_fetch_count += 1
                await self._client.send(source, grant.node, size, SHUFFLE)
                active_fetch_count -= 1
                if not active_fetch_count:
                    self._record_phase(grant, SHUFFLE, phase_start_s)

        await asyncio.gather(*(run_fetcher() for _ in range(self._config.parallel_fetches)))
        return fetched_bytes

    async def _compute(self, grant: ContainerGrant, size: float, rate_bps: float) -> None:
        start_s = self._lab.now
        await asyncio.sleep(8 * size / rate_bps / self._config.compute_speed)
        self._record_phase(grant, COMPUTE, start_s)

    async def _write_output(self, grant: ContainerGrant, size: int, rng: Random) -> None:
        replication = self._job.replication or self._config.replication
        blocks = [
            self._client.place_block(grant.node, block_size, replication, rng)
            for block_size in compute_block_sizes(size, self._config.block_size)
        ]
        self._output_by_task[grant.task_index] = blocks
        start_s = self._lab.now
        for block in blocks:
            await self._client.write_block(grant.node, block)
        self._record_phase(grant, WRITE, start_s)

    def _record_phase(self, grant: ContainerGrant, activity: str, start_s: float) -> None:
        end_s = self._lab.now
        if end_s > start_s:
            phase = PhaseRecord(grant.kind, grant.task_index, activity, start_s, end_s)
            self._result.phases.append(phase)

"""A Hadoop cluster on a lab, for the duration of one trial.

cluster = Cluster(lab, Config(mode="distributed"), parse_policies("hadoop-virt"), seed)
file = await cluster.load("input", 12e9)
result = await cluster.run(get_profile("sort").job(12e9, maps=None, reduces=24), file)
"""

from collections import Counter
from itertools import cycle
from random import Random

from workloads.hadoop.deployment import Config
from workloads.hadoop.hdfs import HdfsClient, HdfsFile, compute_block_sizes, compute_partition_size
from workloads.hadoop.jobs import HadoopJob
from workloads.hadoop.locations import DataNodes, LocationView, get_true_view
from workloads.hadoop.mapreduce import JobExecution
from workloads.hadoop.policies import Policies
from workloads.hadoop.results import JobResult
from workloads.hadoop.yarn.resource_manager import ResourceManager
from workloads.lab import Lab


class Cluster:
    """HDFS and YARN on the workers of `lab`. `policies` use the locations that `view` returns."""

    def __init__(
        self,
        lab: Lab,
        config: Config,
        policies: Policies,
        seed: int,
        view: LocationView = get_true_view,
    ) -> None:
        self.deployment = config.create_deployment(lab.topology)
        self._lab = lab
        self._config = config
        self._policies = policies
        self._seed = seed
        self._view = view
        self._resource_manager = ResourceManager(self.deployment.containers, config)
        self._run_counts: Counter[str] = Counter()

    async def create_client(self) -> HdfsClient:
        """Return an HDFS client that uses the view's current worker locations."""
        datanodes = DataNodes(self.deployment.datanodes, await self._view(self._lab))
        return HdfsClient(self._lab, self._policies, datanodes)

    async def load(self, name: str, size: float, writers: int | None = None) -> HdfsFile:
        """Create the input file `name` of `size` bytes without transferring any data.

        Blocks are placed as if `writers` tasks had each written an equal partition. Without
        `writers`, one task writes each block.
        """
        client = await self.create_client()
        config, nodes = self._config, self._resource_manager.nodes
        size = round(size)
        if writers:
            partitions = [compute_partition_size(size, writers, index) for index in range(writers)]
        else:
            partitions = compute_block_sizes(size, config.block_size)
        rng = Random(f"{self._seed}/{name}")
        writer_nodes = cycle(rng.sample(nodes, len(nodes)))
        return [
            client.place_block(writer, block_size, config.replication, rng)
            for partition_size, writer in zip(partitions, writer_nodes, strict=False)
            for block_size in compute_block_sizes(partition_size, config.block_size)
        ]

    async def run(self, job: HadoopJob, file: HdfsFile = ()) -> JobResult:
        """Run `job` on the input `file`, which may be the `output` of an earlier result.

        Several jobs may run concurrently.
        """
        self._run_counts[job.name] += 1
        seed = f"{self._seed}/{job.name}/{self._run_counts[job.name]}"
        submit_s = self._lab.now
        client = await self.create_client()
        execution = JobExecution(job, file, client, self._resource_manager, self._config, seed)
        return await execution.run(submit_s)  # The job time includes the wait for the view.

"""The number of host failures that HDFS tolerates, and the cost of host-aware placement."""

import asyncio
from collections import Counter
from collections.abc import Callable
from functools import partial
from random import Random

from analysis.findings import Section
from analysis.results import Part
from topologies.model import Topology
from topologies.units import Size
from workloads.hadoop.cluster import Cluster
from workloads.hadoop.demand import estimate_demand
from workloads.hadoop.deployment import Config
from workloads.hadoop.fault_tolerance.report import build_section
from workloads.hadoop.hdfs import (
    Block,
    HdfsClient,
    HdfsFile,
    compute_loss_probability,
    compute_tolerance_level,
    find_lost_blocks,
)
from workloads.hadoop.jobs import HadoopJob, get_profile
from workloads.hadoop.outcome import build_outcome
from workloads.hadoop.policies import resolve_compared_policies
from workloads.hadoop.schedule import TaskCount, get_default_map_count
from workloads.lab import Lab, TransferError
from workloads.workload import Outcome, Plan, Trial, Value, Workload

MAX_READERS = 64
HEARTBEAT_BYTES = 1000

type ClusterFactory = Callable[[Lab], Cluster]


class FaultTolerance(Config, Workload, frozen=True, kw_only=True):
    """Writes a file with each policy, then disconnects hosts and reads the file back."""

    size: Size = Size(60e9)
    """The size of the file that TeraGen writes."""
    maps: TaskCount | None = None
    compare: tuple[str, ...] = ("placement",)
    """The policies to compare with the baseline."""

    def plan(self, topology: Topology, seed: int) -> Plan:
        """Plan a timed write and a fault trial per policy on `topology`, all with `seed`."""
        node_count = len(self.create_deployment(topology).containers)
        policies_by_name = resolve_compared_policies(self.compare)
        self.check_host_count(topology, self.replication, policies_by_name.values())
        map_count = self.maps or get_default_map_count(node_count)
        job = get_profile("teragen").job(self.size, map_count, 0)
        trials = []
        for name, policies in policies_by_name.items():
            create_cluster = partial(Cluster, config=self, policies=policies, seed=seed)
            run_write = partial(_run_write_trial, create_cluster, job)
            run_faults = partial(self._run_fault_trial, create_cluster, job, seed)
            trials += [
                Trial({"policy": name, "step": "write"}, run_write),
                Trial({"policy": name, "step": "cut"}, run_faults, has_faults=True),
            ]
        return Plan(trials, estimate_demand(topology, self, [(job, 0)]))

    async def _run_fault_trial(
        self, create_cluster: ClusterFactory, job: HadoopJob, seed: int, lab: Lab
    ) -> Outcome:
        """Write the file, then read it with 1, 2, ... of its critical hosts disconnected."""
        cluster = create_cluster(lab)
        topology = lab.topology
        file = (await cluster.run(job)).output
        client = await cluster.create_client()
        datanode_hosts = set(map(topology.host_of, cluster.deployment.datanodes))
        worker_hosts = set(map(topology.host_of, topology.workers))
        max_failure_count = min(self.replication, len(worker_hosts) - 1)
        cuts: list[dict[str, Value]] = []
        for failure_count in range(1, max_failure_count + 1):
            failed_hosts = _select_critical_hosts(file, failure_count, topology)
            lab.change(topology.with_nodes_down(*failed_hosts))
            readers = [
                worker
                for worker in topology.workers
                if topology.host_of(worker) not in failed_hosts
            ]
            unreadable_blocks = await _find_unreadable_blocks(client, file, readers, seed)
            lost_blocks = find_lost_blocks(file, failed_hosts, topology)
            cuts.append({
                "failures": len(failed_hosts),
                "hosts": " ".join(failed_hosts),
                "lost_blocks": len(lost_blocks),
                "unreadable_blocks": len(unreadable_blocks),
                "is_confirmed": unreadable_blocks == lost_blocks,
            })  # fmt: skip
        metrics: dict[str, Value] = {
            "blocks": len(file),
            "blocks_sharing_a_host": sum(
                len(block.get_hosts(topology)) < len(block.replicas) for block in file
            ),
            "tolerance_level": compute_tolerance_level(file, topology),
            "chance_of_loss": compute_loss_probability(file, len(datanode_hosts), topology),
        }
        return Outcome(metrics, {"cuts": cuts} if cuts else {})

    @classmethod
    def findings(cls, part: Part) -> Section:
        """Return the report section for `part`."""
        return build_section(part)


async def _run_write_trial(create_cluster: ClusterFactory, job: HadoopJob, lab: Lab) -> Outcome:
    return build_outcome([await create_cluster(lab).run(job)])


def _select_critical_hosts(file: HdfsFile, count: int, topology: Topology) -> list[str]:
    """Return `count` hosts whose failure loses a block of `file`, if any such set exists.

    They are the hosts of the blocks that span the fewest hosts, the most frequent set first.
    """
    block_counts = Counter(tuple(sorted(block.get_hosts(topology))) for block in file)
    host_sets = sorted(block_counts, key=lambda hosts: (len(hosts), -block_counts[hosts]))
    return list(dict.fromkeys(host for hosts in host_sets for host in hosts))[:count]


async def _find_dead_datanodes(client: HdfsClient, receiver: str) -> set[str]:
    """Return the DataNodes whose heartbeat does not reach `receiver`."""
    dead_nodes = set()

    async def send_heartbeat(node: str) -> None:
        try:
            await client.send(node, receiver, HEARTBEAT_BYTES, "heartbeat")
        except TransferError:
            dead_nodes.add(node)

    await asyncio.gather(*map(send_heartbeat, client.datanodes.all))
    return dead_nodes


async def _find_unreadable_blocks(
    client: HdfsClient, file: HdfsFile, readers: list[str], seed: int
) -> list[int]:
    """Return the indices of the blocks of `file` that `readers` fail to read.

    As in HDFS, the readers rely on heartbeats. They are not told which hosts are disconnected.
    """
    rng = Random(seed)
    readers = rng.sample(readers, min(len(readers), MAX_READERS))
    dead_nodes = await _find_dead_datanodes(client, readers[0])
    unreadable_blocks = []

    async def try_read(reader: str, block: Block) -> bool:
        live_replicas = tuple(node for node in block.replicas if node not in dead_nodes)
        if not live_replicas:
            return False
        try:
            await client.read_block(reader, Block(block.bytes, live_replicas), rng)
        except TransferError:
            return False
        return True

    async def run_reader(reader_index: int) -> None:
        for block_index in range(reader_index, len(file), len(readers)):
            if not await try_read(readers[reader_index], file[block_index]):
                unreadable_blocks.append(block_index)

    await asyncio.gather(*map(run_reader, range(len(readers))))
    return sorted(unreadable_blocks)

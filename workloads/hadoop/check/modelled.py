"""The check scenario on the Hadoop model."""

from collections.abc import Hashable, Sequence
from random import Random

from msgspec.structs import replace

from topologies.units import Size
from workloads.hadoop.check.metrics import CheckMetricsCollector
from workloads.hadoop.check.scenario import CheckScenario
from workloads.hadoop.cluster import Cluster
from workloads.hadoop.hdfs import compute_block_sizes
from workloads.hadoop.jobs import get_profile
from workloads.hadoop.locations import LocationMap
from workloads.hadoop.policies import HOST_AWARE, STOCK, Policies, Policy
from workloads.lab import Lab
from workloads.workload import Outcome


class HostsAsRacks(Policy):
    """Stock YARN with each host as a rack. Delay scheduling then waits for a host-local node."""

    def neighbourhoods(self, node: str, where: LocationMap) -> Sequence[Hashable]:
        """Return `node` and its host."""
        return node, where[node].host


async def run_model(scenario: CheckScenario, seed: int, lab: Lab) -> Outcome:
    """Run `scenario` on the model in `lab`. `seed` determines placement and scheduling."""
    collector = CheckMetricsCollector(lab, scenario)
    config = scenario.hadoop.build_model_config()
    policies = _select_policies(scenario)
    cluster = Cluster(lab, config, policies, seed)
    if scenario.needs_write:
        await _write_and_read(scenario, cluster, collector, Random(seed))
    if "sort" in scenario.steps:
        size = scenario.get_data_size("sort")
        input_config = replace(config, block_size=Size(scenario.split_bytes))
        file = await Cluster(lab, input_config, policies, seed).load("input", size)
        job = get_profile("sort").job(size, None, scenario.reducer_count)
        with collector.count_bytes("sort"):
            result = await cluster.run(job, file)
        maps = [task for task in result.tasks if task.kind == "map"]
        collector.record_map_locality([(task.node, file[task.number].replicas) for task in maps])
    return Outcome(collector.metrics)


def _select_policies(scenario: CheckScenario) -> Policies:
    """Return the policies that correspond to the real Hadoop settings of `scenario`."""
    hdfs = HOST_AWARE if scenario.hadoop.node_groups else STOCK
    yarn = HostsAsRacks() if scenario.hadoop.yarn_racks == "hosts" else STOCK
    return Policies(placement=hdfs, reading=hdfs, allocation=yarn, assignment=yarn)


async def _write_and_read(
    scenario: CheckScenario, cluster: Cluster, collector: CheckMetricsCollector, rng: Random
) -> None:
    """Transfer the blocks sequentially, because their order does not affect the byte counts."""
    client = await cluster.create_client()
    blocks = [
        (writer, reader, client.place_block(writer, size, scenario.hadoop.replication, rng))
        for writer in scenario.clients
        for reader in scenario.clients
        for size in compute_block_sizes(scenario.file_bytes, scenario.hadoop.block_size)
    ]
    collector.record_placement([(writer, block.replicas) for writer, _, block in blocks])
    with collector.count_bytes("write"):
        for writer, _, block in blocks:
            await client.write_block(writer, block)
    with collector.count_bytes("read"):
        for _, reader, block in blocks:
            await client.read_block(reader, block, rng)

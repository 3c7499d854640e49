"""Clusters, Hypothesis strategies and block placement for the tests of the Hadoop model."""

import asyncio
from random import Random

from hypothesis import strategies as st

from topologies.locations import WorkerLocation
from topologies.sources import load
from workloads.clock import Clock
from workloads.hadoop.deployment import Config
from workloads.hadoop.hdfs import Block
from workloads.hadoop.locations import DataNodes, get_locations
from workloads.hadoop.policies import HOST_AWARE, STOCK, Policies, Policy
from workloads.hadoop.yarn.application import Application
from workloads.hadoop.yarn.resource_manager import ResourceManager

PAPER_TOPOLOGY = load("hadoop-virt")
PAPER_DATANODES = DataNodes(
    Config().create_deployment(PAPER_TOPOLOGY).datanodes, get_locations(PAPER_TOPOLOGY)
)

CONTAINERS_PER_NODE = 6

SEEDS = st.integers(0, 2**32)
POLICIES = st.sampled_from([STOCK, HOST_AWARE])


@st.composite
def generate_locations(draw):
    """Draw worker locations. A host with one worker is equivalent to a bare-metal node."""
    worker_counts = st.lists(st.integers(1, 4), min_size=1, max_size=3)
    racks = draw(st.lists(worker_counts, min_size=1, max_size=3))
    locations = {}
    for rack_index, hosts in enumerate(racks):
        rack = f"r{rack_index}"
        for host_index, worker_count in enumerate(hosts):
            host = f"{rack}h{host_index}"
            for worker_index in range(worker_count):
                name = f"{host}v{worker_index}"
                locations[name] = WorkerLocation(name, "", rack, host)
    return locations


def place_blocks(policy, datanodes, block_count, seed=1):
    """Place `block_count` blocks with three replicas and random writers on `datanodes`."""
    rng = Random(seed)
    return [
        Block(1, tuple(policy.place(rng.choice(datanodes.all), 3, datanodes, rng)))
        for _ in range(block_count)
    ]


def create_requests(node_count, map_count, rack_count, data_rack_count, is_colocated):
    """Return each map's preferred nodes, the containers by node, and every node's location."""
    locations = {}
    for subnet in (1, 2):
        for index in range(node_count):
            address = f"127.0.{subnet}.{index + 1}"
            locations[address] = WorkerLocation(address, address, f"r{index % rack_count}", address)
    nodemanagers, others = list(locations)[:node_count], list(locations)[node_count:]
    datanodes = [
        node
        for index, node in enumerate(nodemanagers if is_colocated else others)
        if index % rack_count < data_rack_count
    ]
    rng = Random(1)
    rng.shuffle(nodemanagers)
    preferred_nodes = [rng.sample(datanodes, 3) for _ in range(map_count)]
    return preferred_nodes, dict.fromkeys(nodemanagers, CONTAINERS_PER_NODE), locations


def count_grants_by_round(preferred_nodes, containers, locations, **settings):
    """Return the number of maps with a container after each heartbeat round. No map completes.

    The nodes of `containers` send their heartbeats in that order.
    """
    config = Config(**settings)
    policies = Policies(allocation=FixedOrder())

    async def run_rounds():
        manager = ResourceManager(containers, config)
        application = Application(
            preferred_nodes, 0, manager.nodes, policies, locations, config, Random(1)
        )
        manager.add_application(application)
        await asyncio.sleep(config.heartbeat / 2)
        counts = []
        while application.has_pending_maps:
            await asyncio.sleep(config.heartbeat)
            counts.append(application.grants.qsize())
        return counts

    return Clock().run(run_rounds())


class FixedOrder(Policy):
    def offer_order(self, nodes, where, rng):
        return nodes

"""The time to schedule tasks and place their blocks on 1,000 workers. Transfers take no time."""

import time
from collections.abc import Callable, Coroutine
from random import Random
from typing import Any, cast

from testbed.cli.output import print_table
from topologies.model import Topology
from topologies.sources import load
from workloads.clock import Clock
from workloads.hadoop.cluster import Cluster
from workloads.hadoop.deployment import Config
from workloads.hadoop.jobs import get_profile
from workloads.hadoop.locations import get_locations
from workloads.hadoop.policies import parse_policies
from workloads.hadoop.yarn.application import Application
from workloads.hadoop.yarn.resource_manager import ResourceManager
from workloads.lab import Lab

TOPOLOGY = "leaf-spine,spines=2,leaves=25,hosts=5,vms=8"
TASK_COUNTS = (25_000, 50_000, 100_000)
TARGET_S = 10
"""For the largest of `TASK_COUNTS`."""

type SchedulingBenchmark = Callable[[Lab, str, int], Coroutine[Any, Any, None]]


class InstantLab:
    """The subset of `Lab` that the Hadoop model uses, with transfers that take no time."""

    def __init__(self, topology: Topology) -> None:
        self.topology = topology
        self.clock = Clock()

    @property
    def now(self) -> float:
        """The simulated time, in seconds."""
        return self.clock.now()

    async def transfer(self, src: str, dst: str, size: float, purpose: str) -> None:
        """Return immediately."""


async def schedule_tasks(lab: Lab, policy_name: str, task_count: int) -> None:
    """Place `task_count` blocks on `lab` under `policy_name`, and grant each task a container.

    Each container is released as soon as it is granted.
    """
    config, policies = Config(), parse_policies(policy_name)
    cluster = Cluster(lab, config, policies, 1)
    blocks = await cluster.load("input", task_count * config.block_size)
    manager = ResourceManager(cluster.deployment.containers, config)
    replicas = [block.replicas for block in blocks]
    locations = get_locations(lab.topology)
    application = Application(replicas, 0, manager.nodes, policies, locations, config, Random(1))
    manager.add_application(application)
    for _ in range(task_count):
        grant = await application.grants.get()
        manager.release(grant.node)


async def run_job(lab: Lab, policy_name: str, task_count: int) -> None:
    """Run a job on `lab` under `policy_name`, whose `task_count` tasks also read and compute."""
    config = Config()
    cluster = Cluster(lab, config, parse_policies(policy_name), 1)
    input_bytes = task_count * config.block_size
    blocks = await cluster.load("input", input_bytes)
    await cluster.run(get_profile("dfsio-read").job(input_bytes, None, 0), blocks)


def measure_benchmark(
    benchmark: SchedulingBenchmark, topology: Topology, policy_name: str, task_count: int
) -> float:
    """Return the seconds that `benchmark` takes for `topology`, `policy_name` and `task_count`."""
    lab = InstantLab(topology)
    start_s = time.perf_counter()
    lab.clock.run(benchmark(cast(Lab, lab), policy_name, task_count))
    return time.perf_counter() - start_s


def main() -> None:
    """Print a row for each policy and task count."""
    topology = load(TOPOLOGY)
    rows = []
    for policy_name in ("baseline", "hadoop-virt"):
        for task_count in TASK_COUNTS:
            schedule_s = measure_benchmark(schedule_tasks, topology, policy_name, task_count)
            job_s = measure_benchmark(run_job, topology, policy_name, task_count)
            row = {
                "policy": policy_name,
                "workers": len(topology.workers),
                "tasks": task_count,
                "target (s)": f"{TARGET_S * task_count / TASK_COUNTS[-1]:g}",
                "scheduled and placed (s)": f"{schedule_s:.2f}",
                "also run (s)": f"{job_s:.2f}",
            }
            rows.append(row)
    print_table(rows)


if __name__ == "__main__":
    main()

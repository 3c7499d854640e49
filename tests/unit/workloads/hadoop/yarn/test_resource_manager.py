"""The capacity scheduler's heartbeat rounds."""

import asyncio
from random import Random

import pytest

from tests.support.hadoop_model import FixedOrder, count_grants_by_round, create_requests
from topologies.locations import WorkerLocation
from workloads.clock import Clock
from workloads.hadoop.deployment import Config
from workloads.hadoop.policies import Policies
from workloads.hadoop.yarn.application import Application
from workloads.hadoop.yarn.resource_manager import ResourceManager

LOCATIONS = {node: WorkerLocation(node, "", "rack", node) for node in "abc"}


def submit_job(manager, map_count):
    """Submit `map_count` maps without input, to which the nodes are offered in reverse order."""
    application = Application(
        [()] * map_count,
        0,
        manager.nodes[::-1],
        Policies(allocation=FixedOrder()),
        LOCATIONS,
        Config(),
        Random(1),
    )
    manager.add_application(application)
    return application


async def collect_grants(application, count):
    loop = asyncio.get_running_loop()
    return [((await application.grants.get()).node, loop.time()) for _ in range(count)]


@pytest.mark.parametrize(
    ("scheduler", "case", "expected"),
    [
        ("heartbeat-2.7", (48, 100, 3, 1, False), [6, 14, 23, 39, 65, 93, 100]),
        ("heartbeat-2.7", (32, 48, 1, 1, False), [*range(19), 20, 23, 28, 36, 48]),
        (
            "heartbeat-2.7",
            (12, 60, 3, 1, False),
            [*range(10), 9, 10, 11, 12, 12, 13, 14, 15, 15, 16, 17, 18, 18, 19, 20, 21, 21, 23, 24,
             24, 25, 25, 31, 39, 47, 55, 60],
        ),
        (
            "heartbeat-3.5",
            (12, 60, 3, 1, False),
            [0, 3, 4, 5, 6, 7, 8, 10, 11, 15, 16, 21, 22, 26, 27, 32, 33, 38, 40, 45, 50, 60],
        ),
    ],
)  # fmt: skip
def test_grants_equal_those_of_a_real_resource_manager(scheduler, case, expected):
    """`expected` is what the driver of tests/integration/test_resource_manager.py printed."""
    assert count_grants_by_round(*create_requests(*case), scheduler=scheduler) == expected


def test_asynchronous_scheduler_offers_each_node_every_5_ms():
    """A rack-local container takes 33 offers, and 50 ms have 10 passes over the 32 nodes."""
    requests = create_requests(32, 48, 1, 1, False)
    assert count_grants_by_round(*requests, scheduler="asynchronous") == [48]
    counts = count_grants_by_round(*requests, scheduler="asynchronous", heartbeat=0.05)
    assert counts[0] == 10 * 32 // 33


def test_heartbeat_grants_one_off_switch_container_in_offer_order():
    async def run_job():
        manager = ResourceManager(dict.fromkeys("abc", 2), Config())
        return await collect_grants(submit_job(manager, 4), 4)

    assert Clock().run(run_job()) == [("c", 1), ("b", 1), ("a", 1), ("c", 2)]


@pytest.mark.parametrize(("release_s", "grant_s"), [(1000.4, 1001), (1000.6, 1002)])
def test_full_cluster_sets_no_timer_until_a_release(release_s, grant_s):
    """The only node's heartbeat is in the middle of each round."""
    deadlines = []

    async def run_jobs():
        manager = ResourceManager({"a": 1}, Config())
        first, second = submit_job(manager, 2), submit_job(manager, 1)
        await asyncio.sleep(release_s)
        manager.release("a")
        return await collect_grants(first, 2), second.grants.qsize()

    clock = Clock(advance=lambda deadline_s: deadlines.append(deadline_s) or deadline_s)
    first_grants, second_grant_count = clock.run(run_jobs())
    assert first_grants[-1] == ("a", grant_s) and second_grant_count == 0
    assert deadlines == [1, release_s, *range(1001, grant_s + 1)]


def test_removed_application_releases_its_allocated_containers():
    async def run_jobs():
        manager = ResourceManager({"a": 1, "b": 1}, Config())
        first = submit_job(manager, 2)
        await asyncio.sleep(0.9)
        second = submit_job(manager, 2)
        manager.remove_application(first)
        return await collect_grants(second, 2)

    assert Clock().run(run_jobs()) == [("b", 2), ("a", 2)]

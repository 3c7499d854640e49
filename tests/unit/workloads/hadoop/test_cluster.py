"""Complete jobs on a `Cluster`, with ideal links."""

import asyncio
import math
from collections import Counter
from itertools import accumulate

import pytest
from hypothesis import given
from hypothesis import strategies as st

from topologies.sources import load
from topologies.units import Size
from workloads.hadoop.cluster import Cluster
from workloads.hadoop.deployment import Config
from workloads.hadoop.hdfs import get_file_size
from workloads.hadoop.jobs import get_profile, load_profiles
from workloads.hadoop.locations import get_locations, get_true_view
from workloads.hadoop.policies import parse_policies
from workloads.hadoop.yarn.delay_scheduling import SCHEDULER_RULES
from workloads.memory import MemoryLab

ONE_RACK = load("leaf-spine,spines=1,leaves=1,hosts=6,vms=4")
MIXED = load({
    "rate": "10Gbit",
    "switches": ["leaf"],
    "hosts": [
        {"name": "a", "switch": "leaf", "vms": 4},
        {"name": "b", "switch": "leaf", "vms": 3},
    ],
    "metal": [{"name": "metal", "switch": "leaf"}],
})  # fmt: skip
BLOCK_BYTES = 256_000_000


def run_job(
    name, size, policy="baseline", topology=ONE_RACK, reduces=4, copies=1, seed=1, **settings
):
    view = settings.pop("view", get_true_view)

    async def run_trial(lab):
        cluster = Cluster(lab, Config(**settings), parse_policies(policy), seed, view)
        profile = get_profile(name)
        file = await cluster.load("input", size) if profile.reads_input else ()
        job = profile.job(size, None, reduces)
        return await asyncio.gather(*(cluster.run(job, file) for _ in range(copies)))

    lab = MemoryLab(topology)
    return *lab.run(run_trial), lab.transfers


def get_max_concurrency(spans):
    events = sorted(event for start, end in spans for event in ((start, 1), (end, -1)))
    return max(accumulate(delta for _, delta in events))


@given(
    name=st.sampled_from(list(load_profiles())),
    size=st.integers(1, 5 * BLOCK_BYTES),
    policy=st.sampled_from(["baseline", "hadoop-virt", "allocation", "assignment"]),
    mode=st.sampled_from(["default", "distributed"]),
    containers_per_host=st.integers(1, 4),
    slow_start=st.sampled_from([0, 0.05, 1]),
    locality_delay=st.sampled_from([0, 40]),
    scheduler=st.sampled_from(list(SCHEDULER_RULES)),
    host_local_delay=st.booleans(),
    heartbeat=st.sampled_from([0, 0.1, 1]),
    seed=st.integers(0, 1000),
)
def test_bytes_and_time_are_conserved(name, size, policy, **settings):
    *results, transfers = run_job(name, size, policy, MIXED, copies=2, **settings)
    profile, sent, counted = get_profile(name), Counter(), Counter()
    for result in results:
        bytes_by_purpose = Counter()
        for (purpose, _), count in result.moved_bytes.items():
            bytes_by_purpose[purpose] += count
        assert get_file_size(result.output) == round(size * profile.output)
        assert bytes_by_purpose == Counter(
            read=size if profile.reads_input else 0,
            shuffle=round(size * profile.shuffle),
            write=get_file_size(result.output) * (profile.replication or 3),
        )
        assert sum(result.compute_time_breakdown()) == pytest.approx(result.seconds)
        _, *components = result.critical_path
        assert sum(components) == pytest.approx(result.seconds) and min(components) > -1e-9
        for (purpose, locality), count in result.moved_bytes.items():
            if locality != "node":
                counted[purpose, locality] += count
    for transfer in transfers:
        sent[transfer.purpose, transfer.locality] += transfer.bytes
    assert sent == counted
    tasks = [task for result in results for task in result.tasks]
    for host in MIXED.endpoints:
        spans = [(task.granted_s, task.end_s) for task in tasks if MIXED.host_of(task.node) == host]
        assert not spans or get_max_concurrency(spans) <= settings["containers_per_host"]


def test_task_time_is_startup_plus_compute_plus_pipelined_write():
    result, transfers = run_job("teragen", BLOCK_BYTES, "placement", compute_speed=2)
    waiting_s, computing_s, transfer_s = result.compute_time_breakdown()
    assert 7 + 1 + 2 <= waiting_s <= 7 + 1 + 2.1, "job start, one heartbeat and task start"
    assert result.critical_path[1:] == pytest.approx((1, waiting_s - 1, transfer_s, computing_s))
    assert computing_s == pytest.approx(BLOCK_BYTES / 200e6)
    link_bps = ONE_RACK.get_host_link(ONE_RACK.workers[0]).rate_bps * ONE_RACK.efficiency
    assert transfer_s == pytest.approx(8 * BLOCK_BYTES / link_bps + ONE_RACK.latency_s)
    first, second, third = result.output[0].replicas
    assert {(transfer.src, transfer.dst) for transfer in transfers} == {
        (first, second),
        (second, third),
    }


def test_critical_path_crosses_both_stages():
    """Reducers are scheduled at the heartbeat at 7 s, requested at 8 s and granted at 9 s."""
    result, _ = run_job("sort", 4 * BLOCK_BYTES, locality_delay=0, job_start=0, task_start=0)
    path, compute_s = result.critical_path, BLOCK_BYTES / 50e6
    assert {task.granted_s for task in result.tasks} == {1, 9}
    assert path.computing_s == pytest.approx(2 * compute_s)
    assert path.scheduler_s == pytest.approx(9 - compute_s, abs=0.1)


def test_critical_path_includes_the_computing_of_earlier_waves():
    settings = {"containers_per_host": 1, "heartbeat": 0, "compute_speed": 0.1}
    result, _ = run_job("dfsio-read", 18 * BLOCK_BYTES, **settings)
    assert result.critical_path.computing_s == pytest.approx(3 * BLOCK_BYTES / 40e6)
    assert result.critical_path.scheduler_s == pytest.approx(0, abs=1e-9)


def test_host_aware_policies_keep_reads_host_local_in_distributed_mode():
    settings = {"mode": "distributed", "scheduler": "asynchronous"}

    def count_local_reads(policy):
        result, _ = run_job("dfsio-read", 48 * BLOCK_BYTES, policy, **settings)
        return result.maps_by_locality, result.moved_bytes["read", "host"] // BLOCK_BYTES

    stock_maps, stock_reads = count_local_reads("baseline")
    aware_maps, aware_reads = count_local_reads("hadoop-virt")
    assert aware_maps["host"] == aware_reads >= 44
    assert set(stock_maps) == {"host", "rack"} and stock_reads < 16
    scheduled_maps, scheduled_reads = count_local_reads("scheduling")
    assert scheduled_maps["host"] >= 44 and scheduled_reads < 32
    assert count_local_reads("allocation")[0]["host"] < 40, (
        "stock assignment loses the host locality"
    )


def test_most_maps_are_node_local_in_default_mode():
    result, transfers = run_job("dfsio-read", 48 * BLOCK_BYTES)
    assert result.maps_by_locality["node"] == 48 - len(transfers) >= 36


def test_bare_metal_node_has_no_host_local_peers():
    _, transfers = run_job(
        "sort", 12 * BLOCK_BYTES, "hadoop-virt", MIXED, reduces=9, mode="distributed"
    )
    assert {
        transfer.locality for transfer in transfers if "metal" in (transfer.src, transfer.dst)
    } == {"rack"}
    assert "host" in {transfer.locality for transfer in transfers}


def test_delay_scheduling_defers_host_local_maps_only_if_set():
    def get_last_grant_time(policy, **settings):
        result, _ = run_job(
            "dfsio-read", 24 * BLOCK_BYTES, policy, mode="distributed", job_start=0, **settings
        )
        last_grant_s = max(task.granted_s for task in result.tasks)
        assert last_grant_s - 2 <= result.delay_s <= last_grant_s
        return last_grant_s

    # On 12 nodes, each of the first 12 containers takes 13 heartbeats.
    assert get_last_grant_time("baseline") > 13
    assert get_last_grant_time("hadoop-virt", host_local_delay=True) > 13
    assert get_last_grant_time("hadoop-virt") == 1
    assert get_last_grant_time("baseline", locality_delay=0) == 1
    assert get_last_grant_time("baseline", scheduler="asynchronous") == 1


def test_delay_scheduling_improves_locality():
    def count_local_maps(delay):
        result, _ = run_job("dfsio-read", 48 * BLOCK_BYTES, replication=1, locality_delay=delay)
        return result.maps_by_locality["node"]

    assert count_local_maps(0) < 24 and count_local_maps(40) > 40


@pytest.mark.parametrize(("slow_start", "completed_map_count"), [(0.05, 2), (0.5, 12), (1, 24)])
def test_reducers_wait_for_the_slow_start(slow_start, completed_map_count):
    """A heartbeat schedules them, the next one requests them, and the third collects them."""
    result, _ = run_job("sort", 24 * BLOCK_BYTES, slow_start=slow_start, compute_spread=0.5)
    first_s = min(task.granted_s for task in result.tasks if task.kind == "reduce")
    map_end_times = sorted(task.end_s for task in result.tasks if task.kind == "map")
    assert first_s == math.ceil(map_end_times[completed_map_count - 1]) + 2


@pytest.mark.parametrize("limit", [1, 5])
def test_parallel_fetches_are_bounded(limit):
    _, transfers = run_job("sort", 24 * BLOCK_BYTES, reduces=1, parallel_fetches=limit)
    fetches = [
        (transfer.start_s, transfer.end_s)
        for transfer in transfers
        if transfer.purpose == "shuffle"
    ]
    assert get_max_concurrency(fetches) == limit


def test_early_reducers_hold_at_most_half_of_the_containers():
    result, _ = run_job("sort", 30 * BLOCK_BYTES, reduces=12, containers_per_host=1, slow_start=0)
    last_map_s = max(task.granted_s for task in result.tasks if task.kind == "map")
    reducers = [task for task in result.tasks if task.kind == "reduce"]
    assert sum(task.granted_s < last_map_s for task in reducers) == 3


def test_seed_determines_job_result():
    first, repeated, other = (
        run_job("sort", Size(4 * BLOCK_BYTES), seed=seed) for seed in (1, 1, 2)
    )
    assert first == repeated and first[0].output != other[0].output


def test_policies_use_the_view_and_metrics_use_the_true_topology():
    stale_locations = get_locations(ONE_RACK)

    async def get_stale_view(lab):
        return stale_locations

    migrated = ONE_RACK
    for vm in ONE_RACK.workers[1::2]:
        host_index = ONE_RACK.endpoints.index(ONE_RACK.host_of(vm))
        migrated = migrated.with_vm_on(vm, ONE_RACK.endpoints[host_index - 1])
    settings = {"nodemanagers": ONE_RACK.workers[::2], "datanodes": ONE_RACK.workers[1::2]}
    settings["scheduler"] = "asynchronous"
    current_result, _ = run_job("dfsio-read", 24 * BLOCK_BYTES, "hadoop-virt", migrated, **settings)
    stale_result, _ = run_job(
        "dfsio-read", 24 * BLOCK_BYTES, "hadoop-virt", migrated, view=get_stale_view, **settings
    )
    assert current_result.moved_bytes["read", "host"] >= 22 * BLOCK_BYTES
    assert stale_result.moved_bytes["read", "host"] <= 2 * BLOCK_BYTES

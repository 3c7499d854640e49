"""The job delays of Hadoop and Replay on ideal links."""

from functools import partial

import pytest

from topologies.sources import load
from workloads.memory import MemoryLab
from workloads.replay.client import attach_client
from workloads.replay.packing import Packing, ShardJob
from workloads.replay.platforms import HadoopPlatform, ReplayPlatform
from workloads.replay.transport import ClientTransport

TOPOLOGY = load("fat-tree,k=4,vms=0,rate=8Gbit,latency=0")
BYTES_PER_SECOND = 1e9 * TOPOLOGY.efficiency
JOBS = [ShardJob(0, 0), ShardJob(1, 1), ShardJob(2, 0)]


def create_transport(line_count=1):
    client = attach_client(TOPOLOGY, "rack", line_count, None)
    return ClientTransport(client, client.storage_workers)


def run_jobs(platform):
    """Return the rounded delays of `JOBS` on `platform`, and the transfers."""
    lab = MemoryLab(platform.transport.client.topology)
    delays = lab.run(partial(platform.run_jobs, jobs=JOBS))
    return [tuple(round(delay_s, 6) for delay_s in job) for job in delays], lab.transfers


def run_replay(uses_circuits=True, line_count=1, core_count=8, cache=0):
    transport, packing = create_transport(line_count), Packing(window=3, cache=cache)
    return run_jobs(
        ReplayPlatform(transport, BYTES_PER_SECOND, packing, uses_circuits, core_count, 0.25)
    )


def test_hadoop_sends_results_from_shard_workers():
    delays, transfers = run_jobs(HadoopPlatform(create_transport(), BYTES_PER_SECOND / 2))
    assert delays == [(0, 0.5, 0)] * 3
    assert [(transfer.src, transfer.dst) for transfer in transfers] == [
        (worker, "replay-client1") for worker in ("n1", "n2", "n1")
    ]


def test_circuits_serialize_transfers():
    delays, _ = run_replay(uses_circuits=True)
    assert delays == [(2, 1, 0), (1, 2, 0), (0, 1, 0)]


def test_transfers_share_line_without_circuits():
    delays, _ = run_replay(uses_circuits=False)
    assert delays == [(2, 2, 0), (1, 2, 0), (0, 2, 0)]


@pytest.mark.parametrize("uses_circuits", [True, False])
def test_two_lines_carry_transfers_in_parallel(uses_circuits):
    delays, _ = run_replay(uses_circuits, line_count=2)
    assert delays == [(2, 1, 0), (1, 1, 0), (0, 1, 0)]


def test_jobs_wait_for_core_and_cached_shards_are_not_transferred():
    delays, transfers = run_replay(core_count=1, cache=1)
    assert delays == [(2, 0, 0), (1, 1, 0), (0, 0, 0.25)]
    assert [transfer.src for transfer in transfers] == ["n2"]

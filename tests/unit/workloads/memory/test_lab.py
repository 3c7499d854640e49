"""Transfers and the virtual clock of `MemoryLab`."""

import asyncio

import pytest

from topologies.sources import load
from workloads.lab import TransferError
from workloads.memory import MemoryLab

LEAF_SPINE = "leaf-spine,spines=1,leaves=2,hosts=2,vms=2,rate=8Gbit,loopback=16Gbit,latency=0"
GIGABYTE_S = (4092 + 14) / (4092 - 52)
"""The time of 1 GB of payload, with its headers, at 8 Gbit/s."""


def test_max_min_rates_on_shared_link_after_idle_day():
    async def run_trial(lab):
        await asyncio.sleep(86400)
        return await asyncio.gather(
            *(lab.transfer("h1-vm1", "h2-vm1", size, "t") for size in (1e9, 2e9))
        )

    topology = load(LEAF_SPINE)
    transfers = MemoryLab(topology).run(run_trial)
    end_times_s = [(transfer.end_s - 86400) * topology.efficiency for transfer in transfers]
    assert end_times_s == pytest.approx([2, 3])


def test_host_failure_raises_transfer_error():
    async def run_trial(lab):
        transfer = lab.transfer("h1-vm1", "h2-vm1", 1e9, "t")
        await asyncio.sleep(0.1)
        lab.change(lab.topology.with_nodes_down("h2"))
        await transfer

    with pytest.raises(TransferError, match="h1-vm1 to h2-vm1"):
        MemoryLab(load(LEAF_SPINE)).run(run_trial)


def test_transfer_started_without_route_waits_for_link():
    async def run_trial(lab):
        connected = lab.topology
        lab.change(connected.with_nodes_down("spine1"))
        transfer = lab.transfer("h1-vm1", "h3-vm1", 1e9, "t")
        await asyncio.sleep(100)
        assert not any(lab.sent_bytes().values())
        lab.change(connected)
        return await transfer

    transfer = MemoryLab(load(LEAF_SPINE)).run(run_trial)
    assert (transfer.start_s, transfer.bytes) == (0, 1e9)
    assert transfer.end_s == pytest.approx(100 + GIGABYTE_S, rel=1e-9)


def test_transfer_without_route_leaves_its_share_to_others():
    async def run_trial(lab):
        connected = lab.topology
        transfers = [lab.transfer("h1-vm1", dst, 1e9, "t") for dst in ("h2-vm1", "h3-vm1")]
        await asyncio.sleep(GIGABYTE_S)
        lab.change(connected.with_nodes_down("spine1"))
        await asyncio.sleep(GIGABYTE_S)
        lab.change(connected)
        return await asyncio.gather(*transfers)

    transfers = MemoryLab(load(LEAF_SPINE)).run(run_trial)
    assert [transfer.end_s / GIGABYTE_S for transfer in transfers] == pytest.approx([1.5, 2.5])


def test_migration_moves_running_transfer_to_new_path():
    async def run_trial(lab):
        transfer = lab.transfer("h1-vm1", "h3-vm1", 1e9, "t")
        await asyncio.sleep(GIGABYTE_S / 2)
        lab.change(lab.topology.with_vm_on("h3-vm1", "h1"))
        return await transfer

    transfer = MemoryLab(load(LEAF_SPINE)).run(run_trial)
    assert transfer.end_s == pytest.approx((1 / 2 + 1 / 4) * GIGABYTE_S)


def test_default_latency_is_one_microsecond():
    lab = MemoryLab(load("leaf-spine,rate=8Gbit"))
    transfer = lab.run(lambda lab: lab.transfer("h1-vm1", "h2-vm1", 1000, "t"))
    assert transfer.seconds == pytest.approx(1e-6 + GIGABYTE_S / 1e6)


def run_ecmp_transfers(source, pairs, seed):
    """Return the end time of 1 GB between each of `pairs`, and the gigabytes on each used port."""

    async def run_trial(lab):
        await asyncio.gather(*(lab.transfer(*pair, 1e9, "t") for pair in pairs))

    lab = MemoryLab(load(source, {"routing": "ecmp", "latency": 0}), seed)
    lab.run(run_trial)
    sent_bytes = lab.sent_bytes().items()
    return lab.now, {(p.node, p.peer): size / 1e9 / GIGABYTE_S for p, size in sent_bytes if size}


def test_ecmp_seed_selects_one_whole_path():
    paths = set()
    for seed in range(40):
        arguments = "fat-tree,k=4,vms=0", [("n1", "n16")], seed
        _, gigabytes = run_ecmp_transfers(*arguments)
        assert list(gigabytes.values()) == pytest.approx([1] * 6)
        next_nodes, path = dict(gigabytes.keys()), ["n1"]
        for _ in range(6):
            path.append(next_nodes[path[-1]])
        assert path[-1] == "n16"
        assert run_ecmp_transfers(*arguments)[1] == gigabytes
        paths.add(tuple(path))
    assert len(paths) == 4


def test_ecmp_flows_contend_only_on_same_uplink():
    source = "leaf-spine,spines=2,leaves=2,hosts=2,vms=0,rate=8Gbit"
    uplink_counts = set()
    for seed in range(20):
        end_s, gigabytes = run_ecmp_transfers(source, [("n1", "n3"), ("n2", "n4")], seed)
        uplink_count = sum(node == "leaf1" for node, _ in gigabytes)
        assert end_s == pytest.approx(2 / uplink_count * GIGABYTE_S)
        uplink_counts.add(uplink_count)
    assert uplink_counts == {1, 2}


def test_ecmp_spreads_flows_of_dual_homed_nodes():
    source = {
        "rate": "8Gbit",
        "switches": ["s1", "s2"],
        "links": [["s1", "s2"]],
        "metal": [{"name": name, "switch": ["s1", "s2"]} for name in "ab"],
    }
    end_s, gigabytes = run_ecmp_transfers(source, [("a", "b")] * 20, seed=1)
    assert set(gigabytes) == {("a", "s1"), ("a", "s2"), ("s1", "b"), ("s2", "b")}
    assert gigabytes["a", "s1"] + gigabytes["a", "s2"] == pytest.approx(20)
    assert end_s == pytest.approx(max(gigabytes.values()) * GIGABYTE_S)

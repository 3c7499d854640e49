"""The `collective` workload in the simulation, with expected values from arithmetic."""

from collections import Counter

import pytest

from tests.support.helpers import get_public_data, plan_matrix, simulate_parts
from topologies.errors import InputError
from topologies.sources import load
from workloads.network.collective.placement import order_workers
from workloads.network.collective.workload import Collective

EFFICIENCY = (4092 - 52) / (4092 + 14)
LINK_BYTES_PER_S = 1e9 * EFFICIENCY
LATENCY_S = 1e-6
ONE_SWITCH = "leaf-spine,spines=0,leaves=1,hosts=8,vms=0,rate=8Gbit"
TWO_RACKS = "leaf-spine,spines=1,leaves=2,hosts=2,vms=0,rate=8Gbit,oversubscription=2,latency=0"
FOUR_RAILS = {
    "rate": "8Gbit",
    "switches": ["a[1-4]", "b[1-4]", "spine"],
    "metal": [{"name": "n[1-3]", "switch": "a[1-4]"}, {"name": "n[4-6]", "switch": "b[1-4]"}],
    "links": [["a[1-4],b[1-4]", "spine"]],
}
EXPERIMENT = {"workload": "collective", "backend": "simulation", "repeats": 1}


def simulate(topology, **settings):
    return simulate_parts(EXPERIMENT, topology=topology, **settings)["collective"]


@pytest.mark.parametrize(
    ("operation", "step_count"), [("ring-all-reduce", 14), ("all-gather", 7), ("all-to-all", 7)]
)
def test_time_and_bandwidths_on_one_switch(operation, step_count):
    trial = simulate(ONE_SWITCH, operation=operation, size="8kB").trials.iloc[0]
    time_s = step_count * (LATENCY_S + 1000 / LINK_BYTES_PER_S)
    assert [trial["time_s"], trial["ideal_time_s"]] == pytest.approx([time_s] * 2)
    assert trial["algorithm_bandwidth_bps"] == pytest.approx(64e3 / time_s)
    assert trial["bus_bandwidth_bps"] == pytest.approx(64e3 / time_s * step_count / 8)


def test_all_to_all_sends_once_between_each_pair():
    transfers = simulate(ONE_SWITCH, operation="all-to-all").table("transfers")
    assert len(transfers) == len(transfers.drop_duplicates(["src", "dst"])) == 8 * 7


@pytest.mark.parametrize(("rank_count", "stage_count", "fan_in"), [(2, 4, 1), (7, 5, 2)])
def test_tree_pipelines_its_chunks(rank_count, stage_count, fan_in):
    part = simulate(ONE_SWITCH, operation="tree-all-reduce", ranks=rank_count, chunks=4, size="8MB")
    time_s = 2 * stage_count * (LATENCY_S + fan_in * 1e6 / LINK_BYTES_PER_S)
    assert list(part.trials.iloc[0][["time_s", "ideal_time_s"]]) == pytest.approx([time_s] * 2)
    assert part.table("transfers")["bytes"].sum() == 2 * (rank_count - 1) * 8e6


def test_tree_beats_ring_only_on_small_buffers():
    operations = ["ring-all-reduce", "tree-all-reduce"]
    trials = simulate(ONE_SWITCH, operation=operations, size=["800B", "1GB"]).trials
    assert list(trials.loc[trials.groupby("size_bytes")["time_s"].idxmin(), "operation"]) == [
        "tree-all-reduce",
        "ring-all-reduce",
    ]


def test_rank_sends_only_after_it_has_received():
    slow_link = {"at": 0, "link": ["n1", "leaf1"], "rate": "1Gbit"}
    transfers = simulate(ONE_SWITCH, events=[slow_link]).table("transfers").sort_values("start_s")
    for rank, sent in transfers.groupby("src"):
        received_s = transfers.loc[transfers["dst"] == rank, "end_s"].to_numpy()
        assert (sent["start_s"].to_numpy()[1:] >= received_s[:-1]).all()


def test_round_robin_placement_shares_the_uplink():
    part = simulate(TWO_RACKS, placement=["packed", "round-robin"])
    link_bps = 8 * LINK_BYTES_PER_S
    assert list(part.trials["bus_bandwidth_bps"]) == pytest.approx([link_bps, link_bps / 2])
    assert list(part.trials["max_flow_count"]) == [1, 2]
    summary, bottleneck = Collective.findings(part).sentences
    assert "0.492 GB/s with placement round-robin (50% of the closed form)" in summary
    assert "spine1" in bottleneck and "(2 flows)" in bottleneck


def test_placements():
    topology, workers = load(TWO_RACKS), ["n3", "n1", "n4", "n2"]
    assert order_workers(topology, workers, "packed", 1) == ["n3", "n4", "n1", "n2"]
    assert order_workers(topology, topology.workers, "round-robin", 1) == ["n1", "n3", "n2", "n4"]
    assert len({tuple(order_workers(topology, workers, "random", seed)) for seed in range(9)}) > 1
    transfers = simulate(TWO_RACKS, workers="n[3,1,4]").table("transfers")
    assert set(transfers["src"] + transfers["dst"]) == {"n3n1", "n1n4", "n4n3"}


def assert_ring_uses_four_unshared_rails(part, rank_count, link_bps):
    size, step_count = 1e9, 2 * (rank_count - 1)
    stripe_wire_bytes = size / rank_count / 4 / EFFICIENCY
    counters = part.table("counters").groupby(["node", "port"], observed=True)["tx_bytes"].max()
    used_ports = counters[counters > 0]
    # A port that two flows cross would count twice as much.
    assert list(used_ports) == pytest.approx([step_count * stripe_wire_bytes] * len(used_ports))
    rails = Counter(port for node, port in used_ports.index if node in part.topology.workers)
    assert rails == {f"ib{rail}": rank_count for rail in range(4)}
    assert list(part.table("rails")["tx_bytes"]) == pytest.approx(
        [rank_count * step_count * stripe_wire_bytes] * 4
    )
    trial = part.trials.iloc[0]
    time_s = step_count * (LATENCY_S + 8 * stripe_wire_bytes / link_bps)
    assert [trial["time_s"], trial["ideal_time_s"]] == pytest.approx([time_s] * 2, rel=1e-5)
    assert trial["max_flow_count"] == 1


def test_ring_on_four_rails():
    assert_ring_uses_four_unshared_rails(simulate(FOUR_RAILS), 6, 8e9)


def test_ring_on_32_hosts_of_a_real_fabric():
    dump = get_public_data("ibnetdiscover/topograph-ndr.txt")
    part = simulate(str(dump), workers="a07-p1-dgx-03-c[01-18],a08-p1-dgx-04-c[01-14]")
    assert_ring_uses_four_unshared_rails(part, 32, 400e9)


def test_messages_use_the_rails_that_an_event_leaves():
    events = [None, {"at": 0, "node": "a4,b4", "state": "down"}]
    part = simulate(FOUR_RAILS, events=events, size="72GB")
    before, after = part.trials["bus_bandwidth_bps"]
    assert after / before == pytest.approx(3 / 4, rel=1e-5)
    rail_table = Collective.findings(part).tables[-1]
    assert [row["Rail 3"] == "0 B" for row in rail_table.rows] == [False, True]


def test_stripes_follow_the_adapter_rates():
    topology = {"latency": 0, "switches": ["a", "b"], "metal": [{"name": "n[1-2]"}]}
    topology["links"] = [
        {"ends": ["n[1-2]", "a"], "rate": "8Gbit"},
        {"ends": ["n[1-2]", "b"], "rate": "24Gbit"},
        ["a", "b"],
    ]
    bus_bps = simulate(topology).trials["bus_bandwidth_bps"].item()
    assert bus_bps == pytest.approx(32e9 * EFFICIENCY)


def test_emulation_skips_sizes_that_latency_dominates():
    settings = {"topology": ONE_SWITCH, "backend": "emulation"}
    matrix = plan_matrix(EXPERIMENT, size=["79kB", "81kB"], **settings)
    assert [group.columns["size_bytes"] for group in matrix.groups] == [81_000]
    assert "10 times the `latency` of 1 us" in matrix.parts[0]["notes"][0]
    with pytest.raises(InputError, match="nothing can run: The emulation skipped"):
        plan_matrix(EXPERIMENT, size="79kB", **settings)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"ranks": 9}, "needs 9 ranks"),
        ({"workers": "n[7-9]"}, "workers: unknown node 'n9'"),
        ({"size": "7B"}, "less than a byte"),
        ({"operation": "tree-all-reduce", "chunks": 10**5}, "the limit is 2,100,000"),
    ],
)
def test_invalid_settings_are_rejected(settings, message):
    with pytest.raises(InputError, match=message):
        plan_matrix(EXPERIMENT, topology=ONE_SWITCH, **settings)

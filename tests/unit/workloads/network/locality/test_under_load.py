"""The `locality-load` workload on ideal links."""

import re
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.fabrics import fabrics
from tests.support.helpers import plan_matrix, simulate_parts
from topologies.sources import load
from workloads.memory import MemoryLab
from workloads.network.locality.under_load.cross_traffic import CrossTraffic, UniformTraffic
from workloads.network.locality.under_load.workload import LocalityUnderLoad
from workloads.workload import NotApplicableError

GOODPUT = 4040 / 4106
TWO_HOSTS = "leaf-spine,spines=0,leaves=1,hosts=2,latency=0"
TWO_RACKS = "leaf-spine,spines=1,leaves=2,hosts=1,latency=0"


def simulate_ramp(topology, **settings):
    experiment = {"workload": "locality-load", "topology": topology, "repeats": 2}
    return simulate_parts(experiment, **{"step_length": 100} | settings)["locality-load"]


def compute_gaps(part, placement):
    """Return the mean gap over `placement` at each load, in ascending order of load."""
    times_s = part.trials.groupby(["placement", "load"])["completion_s"].mean()
    return list(times_s[placement] / times_s["host", 0])


@pytest.mark.parametrize("pairs", [1, 4])
def test_gap_on_one_shared_link_follows_remaining_capacity(pairs):
    part = simulate_ramp(TWO_HOSTS, pairs=pairs, loads=[0.2, 0.4])
    expected = [1 / (1 - load / GOODPUT) for load in (0, 0.2, 0.4)]
    assert compute_gaps(part, "rack") == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, GOODPUT * (1 - 1 / 1.5)),
        ({"speedup": 3, "loopback": 2}, GOODPUT * (1 - 2 / 3)),
        ({"speedup": 4, "oversubscription": 2, "loads": [0.2, 0.3]}, GOODPUT / 2 * (1 - 2 / 4)),
    ],
    ids=str,
)
def test_threshold_is_where_remaining_capacity_gives_speedup(settings, expected):
    (row,) = LocalityUnderLoad.findings(simulate_ramp(TWO_RACKS, **settings)).tables[0].rows
    assert int(re.match(r"\d+", row["Pays from"])[0]) == pytest.approx(100 * expected, abs=1)


def test_gap_grows_with_number_of_loaded_links():
    part = simulate_ramp("default", loads=[0.4])
    (_, rack_gap), (_, off_rack_gap) = compute_gaps(part, "rack"), compute_gaps(part, "off-rack")
    one_link_gap = 1 / (1 - 0.4 / GOODPUT)
    assert 1.1 * one_link_gap < rack_gap < one_link_gap**2
    assert off_rack_gap > 1.1 * rack_gap


def test_slow_uplink_pays_at_any_load_and_saturates_early():
    part = simulate_ramp(TWO_RACKS, oversubscription=4)
    assert compute_gaps(part, "off-rack") == pytest.approx([4, 4 / (1 - 0.4 / GOODPUT)], rel=0.01)
    assert part.trials["saturation_load"].min() == pytest.approx(GOODPUT / 4)
    assert "pays (a gap of 1.5) at any load" in LocalityUnderLoad.findings(part).sentences[1]


@pytest.mark.parametrize(("oversubscription", "expected_bps"), [(1.6, 5e9), (2, 4e9), (16, 4e9)])
def test_bottleneck_sets_scale_of_ramp_within_limit_for_cross_traffic(
    oversubscription, expected_bps
):
    workload = LocalityUnderLoad(oversubscription=oversubscription, loads=(0.01,))
    host_plan, off_rack_plan = workload.plans(load("fat-tree,vms=2,rate=8Gbit"), seed=1)
    assert host_plan.demand.flow_bps == pytest.approx(8e9)
    assert off_rack_plan.demand.flow_bps == pytest.approx(expected_bps)


def test_warm_up_reaches_steady_state_with_deep_queues():
    """In the steady state the link serves one period's arrivals in a period, and is never idle."""
    part = simulate_ramp(TWO_HOSTS, pairs=8, loads=[0.5], step_length=30)
    assert compute_gaps(part, "rack") == pytest.approx([1, 1 / (1 - 0.5 / GOODPUT)], rel=0.02)


def test_light_load_needs_almost_no_warm_up():
    trials = simulate_ramp(TWO_HOSTS, loads=[0.1], step_length=30).trials
    transfer_s = trials.loc[trials["placement"] == "host", "completion_s"].mean()
    assert trials["duration_s"].max() < 32 * transfer_s


def test_period_offers_load_with_few_arrivals():
    part = simulate_ramp(TWO_HOSTS, loads=[0.15], step_length=10)  # 1.5 arrivals in 10 times
    trials = part.trials[part.trials["load"] > 0]
    host_s = part.trials.loc[part.trials["placement"] == "host", "completion_s"].mean()
    assert list(trials["completion_s"] / host_s) == pytest.approx(
        [1 / (1 - 0.15 / GOODPUT)] * 2, rel=0.02
    )


def test_repeat_without_valid_host_local_trial_is_omitted():
    part = simulate_ramp(TWO_HOSTS, loads=[0.2])
    part.trials = part.trials.query("placement != 'host' or repeat == 1")
    sentence = LocalityUnderLoad.findings(part).sentences[1]
    assert f"{1 / (1 - 0.2 / GOODPUT):.2f} (one repeat, so no interval)" in sentence


def test_oversubscription_matches_topology_key():
    _, plan = LocalityUnderLoad(oversubscription=3).plans(load("leaf-spine,metal=1"), seed=1)
    expected = [link.rate_bps for link in load("leaf-spine,metal=1,oversubscription=3").links]
    assert [link.rate_bps for link in plan.topology.links] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("topology", "note"),
    [("hadoop-virt", "no rack has uplinks"), ("fat-tree,vms=0", "needs a host with two VMs")],
)
def test_preset_notes_what_topology_lacks(topology, note):
    assert note in " ".join(plan_matrix("tour", topology=topology, repeats=1).parts[1]["notes"])


def test_arrivals_offer_load_on_host_links_of_large_fabric():
    topology = load("leaf-spine,hosts=8,rate=8Gbit")
    cross_traffic = CrossTraffic(UniformTraffic(topology, 1), [("h1-vm1", "h2-vm1")])
    arrivals = cross_traffic.generate_arrivals(0.3, size=1e6, period_s=1, seed=1)
    senders = Counter(topology.host_of(arrival.pair[0]) for arrival in arrivals)
    receivers = Counter(topology.host_of(arrival.pair[1]) for arrival in arrivals)
    assert [senders["h1"], receivers["h2"]] == pytest.approx([300, 300], abs=2)
    assert len(arrivals) <= 601


@settings(max_examples=15)
@given(fabrics, st.integers(1, 3))
def test_transfers_have_placement_and_minimum_size_on_any_topology(topology, pairs):
    try:
        plans = LocalityUnderLoad(pairs=pairs, loads=(0.05,), step_length=10).plans(topology, 1)
    except NotApplicableError:
        machines = [workers for workers in topology.workers_on.values() if workers]
        assert len(machines) < 2 or all(len(workers) == 1 for workers in machines)
        return
    for plan, trial in [(p, trial) for p in plans for trial in p.trials]:
        lab = MemoryLab(topology)
        lab.run(trial.run)
        localities = {t.locality for t in lab.transfers if t.purpose == "locality"}
        assert localities == {trial.settings["placement"]}
        assert min(t.bytes for t in lab.transfers) >= plan.demand.min_transfer_bytes

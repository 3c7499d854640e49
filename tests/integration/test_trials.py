"""Transfers, counters and validation. Runs use the automatic scale, so a busy machine slows them."""

import asyncio
import os
from itertools import pairwise
from statistics import median

import pytest

import testbed
from testbed.backends.emulation.recording import record_trial
from testbed.backends.emulation.session import open_session, to_count_matrix
from testbed.backends.emulation.validation import validate_trial
from testbed.control.counters import TX_BYTES
from testbed.control.messages import Setup
from testbed.control.scale import Scale
from testbed.ovs.datapath import has_kernel_datapath
from topologies.routing import routes
from topologies.sources import load
from workloads.network.contention.report import select_contention_steps
from workloads.network.ramp import find_thresholds
from workloads.workload import Demand, Outcome, Trial

TWO_RACKS = "leaf-spine,spines=2,leaves=2,hosts=2,vms=2"
ONE_CASE = {"parts": "locality", "size": "16MB", "pairs": 1, "loopback": 2}


@pytest.fixture
def run(tmp_path_factory):
    def run(experiment, **settings):
        results = testbed.run(experiment, tmp_path_factory.mktemp("run"), {"repeats": 1} | settings)
        assert results.trials["valid"].all(), list(results.trials["reason"])
        return results

    return run


def build_traffic_experiment(**settings):
    return {"workload": "traffic", "settings": settings}


def get_final_counters(results, trial=1):
    rows = results.counters[results.counters["trial"] == trial]
    return rows[rows["time_s"] == rows["time_s"].max()].groupby(["node", "port"]).last()


@pytest.mark.parametrize(("flow_bps", "has_local_port"), [(None, True), (1e9, False)])
def test_userspace_bridges_omit_unused_ports_only_for_timed_transfers(flow_bps, has_local_port):
    setup = Setup(
        load("leaf-spine,spines=1,leaves=2,hosts=1"), Scale(1e3, flow_bps=flow_bps), "ovs"
    )

    async def show_bridge(lab):
        result = await lab.command("leaf1", ["ovs-ofctl", "show", "leaf1"])
        return Outcome({"text": result.stdout})

    with open_session(setup) as session:
        text = record_trial(session, Trial({}, show_bridge)).outcome.metrics["text"]
    assert " 1(leaf1" in text
    assert " 2(leaf1" in text
    assert ("LOCAL(leaf1)" in text) == (has_local_port or has_kernel_datapath())


@pytest.mark.parametrize("switch", ["linux", "ovs"])
def test_counters_match_bytes_on_every_link_of_path(run, switch):
    results = run("locality", switch=switch, **ONE_CASE)
    topology = load()
    for trial in results.trials.itertuples():
        transfers = results.transfers[results.transfers["trial"] == trial.trial]
        assert set(transfers["locality"]) == {trial.locality}
        assert trial.completion_s == pytest.approx(trial.ideal_completion_s, rel=0.05)
        counters = get_final_counters(results, trial.trial)
        path = routes(topology).path(*transfers.iloc[0][["src", "dst"]])
        wire_bytes = transfers["bytes"].sum() * (4092 + 14) / (4092 - 52)
        if trial.locality == "host":
            assert (
                counters.loc[topology.list_names("switch"), ["tx_bytes", "rx_bytes"]].sum().sum()
                == 0
            )
            # Its acknowledgements cross the same loopback.
            assert 1 <= counters.loc[(path[0].node, "loopback"), "tx_bytes"] / wire_bytes <= 1.035
        else:
            counted = [counters.loc[(port.node, port.interface), "tx_bytes"] for port in path]
            assert counted == pytest.approx([wire_bytes] * len(path), rel=0.01)


@pytest.mark.parametrize(
    ("switch", "routing"), [("linux", "static"), ("linux", "ecmp"), ("ovs", "ecmp")]
)
def test_all_core_switches_carry_cross_pod_traffic(switch, routing):
    async def send_across_pods(lab):
        names = lab.topology.workers
        await asyncio.gather(
            *(lab.transfer(a, b, 20_000, "t") for a in names[:8] for b in names[8:])
        )
        return Outcome({})

    topology = load("fat-tree,k=4,vms=0,rate=20Mbit", {"routing": routing})
    with open_session(Setup(topology, Scale(max_segment_bytes=0), switch)) as session:
        counters = record_trial(session, Trial({}, send_across_pods)).series.to_table()
    carried = counters.groupby("node")["tx_bytes"].max()
    assert all(carried[f"core{number}"] > 20_000 for number in range(1, 5))


def test_incast_flows_finish_together(run):
    results = run(build_traffic_experiment(pattern="incast", senders=30))
    ends = results.transfers["end_s"]
    assert len(ends) == 30
    assert ends.min() / ends.max() >= 0.85
    assert results.counters["drops"].sum() == 0


def test_flow_keeps_rate_against_reverse_flows(run):
    reverse = {"pattern": "pairs", "pairs": [["h3-vm1", "h1-vm1"]] * 8, "size": "100GB"}
    experiment = build_traffic_experiment(pattern="pairs", pairs=[["h1-vm1", "h3-vm1"]])
    results = run(experiment, background=reverse, topology=TWO_RACKS, byte_scale=10)
    assert results.trials["throughput_bps"].item() >= 0.95 * 54.5e9 * load().efficiency
    assert (results.transfers.query("purpose == 'background'")["bytes"] > 0).sum() == 8


def find_paced_threshold(results):
    steps = select_contention_steps(results.trials)
    assert steps["busiest_port"].iloc[-1] == steps["aimed_port"].iloc[-1]
    return find_thresholds(steps, 2)[0].load


@pytest.mark.slow
def test_paced_threshold_equals_goodput_on_both_data_planes(run):
    ramp = {
        "arrivals": "paced",
        "bottleneck": "rack",
        "topology": TWO_RACKS.replace("leaves=2", "leaves=3"),
        "loads": [0.9, 1, 1.06],
    }
    linux = find_paced_threshold(run("contention", step_length=80, **ramp))
    assert linux == pytest.approx(load().efficiency, rel=0.05)
    assert find_paced_threshold(
        run("contention", switch="ovs", step_length=40, **ramp)
    ) == pytest.approx(linux, rel=0.1)


def test_poisson_responses_match_processor_sharing(run):
    steps = run("contention", arrivals="poisson", bottleneck="host", loads=[0.3, 0.6]).trials.query(
        "load > 0"
    )
    assert list(steps["mean_response_s"]) == pytest.approx(
        list(steps["ideal_response_s"]), rel=0.15
    )


def test_cpu_overload_makes_trial_invalid(cli, tmp_path):
    (tmp_path / "e.yaml").write_text(
        "workload: traffic\nrepeats: 1\nbyte_scale: 1\nsettings: {size: 30MB}"
    )
    result = cli("run", "e.yaml", "--scale", "0.1", "--out", "r", status=3)
    assert "There is no valid result" in result.stdout
    assert "CPUs were" in result.stdout or "scheduling lag" in result.stdout


@pytest.mark.parametrize("switch", ["linux", "ovs"])
def test_transfer_survives_uplink_failure(run, switch):
    uplink = routes(load(TWO_RACKS)).path("h1-vm1", "h3-vm1")[1]
    events = [{"at": "10ms", "link": [uplink.node, uplink.peer], "state": "down"}]
    experiment = build_traffic_experiment(pattern="pairs", pairs=[["h1-vm1", "h3-vm1"]])
    results = run(
        experiment,
        events=events,
        topology=TWO_RACKS,
        switch=switch,
        byte_scale=10 if switch == "linux" else 100,
    )
    assert results.transfers["bytes"].item() == 256e6
    uplinks = get_final_counters(results).query("node == 'leaf1' and tier == 'rack'")["tx_bytes"]
    assert uplinks.min() > 30e6


def test_utilization_follows_rate_changes(run):
    events = [
        {"at": "10ms", "link": ["h1", "leaf1"], "rate": "14Gbit"},
        {"at": "20ms", "link": ["h4", "leaf2"], "rate": "100Gbit"},
    ]
    experiment = build_traffic_experiment(pattern="pairs", pairs=[["h1-vm1", "h3-vm1"]])
    results = run(experiment, events=events, topology=TWO_RACKS, byte_scale=10)
    assert 0.9 <= results.trials["busiest_use"].item() <= 1
    rates = results.counters.query("node == 'h1' and port == 'ib0'")["rate_bps"]
    assert list(rates.unique()) == [54.5e9, 14e9]


def test_transfers_fail_if_no_route_can_come():
    async def cut_midway(lab):
        transfer = lab.transfer("h1-vm1", "h3-vm1", 1e9, "test")
        await asyncio.sleep(0.05)
        lab.change(lab.topology.with_nodes_down("h3"))
        await asyncio.gather(
            transfer, lab.transfer("h2-vm1", "h3-vm2", 1e3, "test"), return_exceptions=True
        )
        return Outcome({})

    with open_session(Setup(load(TWO_RACKS + ",rate=200Mbit"), Scale())) as session:
        trial = Trial({}, cut_midway)
        recording = record_trial(session, trial)
        assert all(link.up for link in session.client.get_setup().topology.links)
    assert [(t.src, t.bytes > 0, t.error) for t in recording.lab.transfers] == [
        ("h1-vm1", True, "No route to host"),
        ("h2-vm1", False, "No route to host"),
    ]
    reason = validate_trial(recording, trial, Demand(1, 1, None)).columns["reason"]
    assert "from h1-vm1 to h3-vm1 failed" in reason


def test_transfer_in_sequence_starts_when_previous_one_ends():
    async def send_in_sequence(lab):
        for _ in range(21):
            await lab.transfer("h1-vm1", "h3-vm1", 250_000, "test")
        return Outcome({})

    with open_session(Setup(load(TWO_RACKS + ",rate=200Mbit"), Scale())) as session:
        transfers = record_trial(session, Trial({}, send_in_sequence)).lab.transfers
    gaps_s = [later.start_s - earlier.end_s for earlier, later in pairwise(transfers)]
    assert min(gaps_s) > -1e-9
    assert median(gaps_s) == pytest.approx(0, abs=1e-9)


def test_idle_connections_close_before_their_routes_are_removed():
    """A later reset would cause an ICMP error, which the failed host's loopback counts."""

    async def fail_host_with_idle_connections(lab):
        await asyncio.gather(*(lab.transfer("h3-vm1", "h1-vm1", 1, "test") for _ in range(1000)))
        lab.change(lab.topology.with_nodes_down("h3"))
        return Outcome({})

    with open_session(Setup(load(TWO_RACKS + ",rate=200Mbit"), Scale())) as session:
        recording = record_trial(session, Trial({}, fail_host_with_idle_connections))
    assert [transfer.error for transfer in recording.lab.transfers] == [""] * 1000
    final_sample, change_sample = recording.samples[-1], recording.lab.changes[0].sample
    assert list(to_count_matrix(final_sample)[:, TX_BYTES]) == list(
        to_count_matrix(change_sample)[:, TX_BYTES]
    )


def test_transfer_fails_after_stall_timeout(monkeypatch):
    async def block_midway(lab):
        transfer = lab.transfer("h1-vm1", "h3-vm1", 1e9, "test")
        await asyncio.sleep(0.05)
        await lab.command("h3-vm1", ["ip", "link", "set", "ib0", "down"])
        await transfer

    monkeypatch.setattr("testbed.backends.emulation.session.STALL_TIMEOUT_S", 0.1)
    monkeypatch.setattr("testbed.control.tcp.WINDOWS_PER_RTO", 1)
    with open_session(Setup(load(TWO_RACKS + ",rate=200Mbit"), Scale())) as session:
        recording = record_trial(session, Trial({}, block_midway))
    assert recording.failure.endswith("no data received within the stall timeout")


def test_cpu_time_trial_is_invalid_under_foreign_load():
    async def run_empty_trial(lab):
        return Outcome({})

    trial = Trial({}, run_empty_trial, counts_bytes=True, measures_cpu_time=True)
    with open_session(Setup(load(TWO_RACKS), Scale(56))) as session, open(os.devnull) as null:
        spin = ["timeout", "20", "sh", "-c", "while :; do :; done"]
        hogs = [
            session.client.spawn("h1", spin, [null.fileno()] * 3) for _ in os.sched_getaffinity(0)
        ]
        validation = validate_trial(record_trial(session, trial), trial, Demand(1, 1, None))
        assert all(hog.poll() is None for hog in hogs)
    assert "other programs kept the CPUs" in validation.columns["reason"]


def test_unexplained_bytes_make_trial_invalid():
    async def run_with_foreign_traffic(lab):
        with open(os.devnull) as null:
            argv = ["ping", "-qc20", "-i.002", "-s3000", "h3-vm1"]
            session.client.spawn("h1-vm1", argv, [null.fileno()] * 3).wait()
        await lab.transfer("h1-vm1", "h3-vm1", 1e6, "test")
        return Outcome({})

    with open_session(Setup(load(TWO_RACKS + ",rate=200Mbit"), Scale())) as session:
        trial = Trial({}, run_with_foreign_traffic)
        validation = validate_trial(record_trial(session, trial), trial, Demand(1, 1, None))
    assert "from the bytes transferred" in validation.columns["reason"]


@pytest.mark.slow
def test_compare_passes_repeat_and_fails_slower_links(cli, tmp_path):
    for out, rate in (("a", "56Gbit"), ("b", "56Gbit"), ("slow", "44.8Gbit")):
        testbed.run("locality", tmp_path / out, ONE_CASE | {"topology": f"{TWO_RACKS},rate={rate}"})
    cli("compare", "a", "b")
    result = cli("compare", "a", "slow", status=4)
    assert "rate_bps: 5.6e+10, then 4.48e+10" in result.stdout
    assert any("completion_s" in line and "CHANGED" in line for line in result.stdout.splitlines())

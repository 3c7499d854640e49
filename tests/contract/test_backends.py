"""What both back ends must agree on, with expected values from arithmetic.

h1 and h2 are on leaf1, and h3 and h4 on leaf2. Links have 8 Gbit/s, and loopbacks 16 Gbit/s.
"""

import pytest

import testbed
from topologies.errors import InputError

WIRE_BYTES_PER_BYTE = (4092 + 14) / (4092 - 52)
SIZE = 100_000_000
TRANSFER_S = SIZE * WIRE_BYTES_PER_BYTE * 8 / 8e9
"""Of `SIZE` bytes alone on a link."""
EMULATION_COLUMNS = {
    "scale", "byte_scale", "cpu_busy", "held_up", "rate_shortfall", "timing_error",
    "counter_error", "drops", "model_error", "unmodelled",
}  # fmt: skip


def get_durations(results):
    """Return the durations of the workload's transfers, by source and then by start time."""
    transfers = results.transfers.query("purpose == 'traffic'").sort_values(["src", "start_s"])
    return list(transfers["end_s"] - transfers["start_s"])


def get_final_counters(results):
    return results.counters.groupby(["node", "peer"]).last()


def test_single_flow_runs_at_link_goodput(run_flows, tolerance):
    results = run_flows(("h1-vm1", "h3-vm1", SIZE, 0))
    assert get_durations(results) == pytest.approx([TRANSFER_S], rel=tolerance)
    transfer = results.transfers.iloc[0]
    assert list(transfer[["bytes", "locality", "error"]]) == [SIZE, "off-rack", ""]


def test_flows_share_bottleneck_equally(run_flows, tolerance):
    results = run_flows(
        ("h1-vm1", "h3-vm1", SIZE, 0),
        ("h2-vm1", "h4-vm1", 2 * SIZE, 0),
    )
    assert get_durations(results) == pytest.approx([2 * TRANSFER_S, 3 * TRANSFER_S], rel=tolerance)


def test_flow_within_host_uses_only_loopback(run_flows, tolerance):
    results = run_flows(("h1-vm1", "h1-vm2", SIZE, 0))
    assert get_durations(results) == pytest.approx([TRANSFER_S / 2], rel=tolerance)
    trial = results.trials.iloc[0]
    assert trial["loopback_tier_bytes"] == pytest.approx(SIZE * WIRE_BYTES_PER_BYTE, rel=tolerance)
    assert trial["host_tier_bytes"] == trial["rack_tier_bytes"] == 0


@pytest.mark.parametrize("backend", ["simulation"])
def test_delay_adds_once_for_each_link(run_flows, tolerance):
    """On the emulation, TCP's handshake and slow start add round trips."""
    results = run_flows(("h1-vm1", "h3-vm1", SIZE, 0), topology_keys={"delay": "8ms"})
    assert get_durations(results) == pytest.approx([TRANSFER_S + 4 * 0.008], rel=tolerance)


def test_latency_adds_once_for_each_transfer(run_flows, tolerance):
    results = run_flows(
        ("h1-vm1", "h3-vm1", SIZE, 0),
        ("h2-vm1", "h2-vm2", 2 * SIZE, 0),
        topology_keys={"latency": "100ms"},
    )
    assert get_durations(results) == pytest.approx([TRANSFER_S + 0.1] * 2, rel=tolerance)
    assert results.trials["duration_s"].item() == pytest.approx(TRANSFER_S + 0.1, rel=tolerance)


def test_rate_change_slows_running_flow(run_flows, tolerance):
    events = [{"at": "40ms", "link": ["h1", "leaf1"], "rate": "4Gbit"}]
    results = run_flows(("h1-vm1", "h3-vm1", SIZE, 0), events=events)
    assert get_durations(results) == pytest.approx([0.04 + 2 * (TRANSFER_S - 0.04)], rel=tolerance)
    rates_bps = results.counters.query("node == 'h1' and peer == 'leaf1'")["rate_bps"]
    assert list(rates_bps.unique()) == [8e9, 4e9]


def test_flows_share_remaining_uplink_while_other_is_down(run_flows, tolerance):
    events = [
        {"at": "500ms", "link": ["leaf1", "spine1"], "state": "down"},
        {"at": "1500ms", "link": ["leaf1", "spine1"], "state": "up"},
    ]
    pairs = [("h1-vm1", "h3-vm1"), ("h2-vm1", "h4-vm1")]
    flows = [(*pair, SIZE, start_s) for start_s in (0, 1, 2) for pair in pairs]
    results = run_flows(*flows, topology_keys={"spines": 2}, events=events)
    transfers = results.transfers
    end_times_s = transfers.groupby(transfers["start_s"].round())["end_s"].max()
    expected_s = [TRANSFER_S, 2 * TRANSFER_S, TRANSFER_S]
    assert list(end_times_s - [0, 1, 2]) == pytest.approx(expected_s, rel=tolerance)


def test_flow_pauses_while_its_only_spine_is_down(run_flows, tolerance):
    events = [
        {"at": "30ms", "node": "spine1", "state": "down"},
        {"at": "80ms", "node": "spine1", "state": "up"},
    ]
    results = run_flows(("h1-vm1", "h3-vm1", SIZE, 0), events=events)
    assert get_durations(results) == pytest.approx([TRANSFER_S + 0.05], rel=tolerance)


def test_flow_resumes_after_its_only_link_comes_up(run_flows, tolerance):
    events = [
        {"at": "30ms", "link": ["h3", "leaf2"], "state": "down"},
        {"at": "80ms", "link": ["h3", "leaf2"], "state": "up"},
    ]
    results = run_flows(("h1-vm1", "h3-vm1", SIZE, 0), events=events)
    assert results.transfers["bytes"].item() == SIZE
    assert get_durations(results) == pytest.approx([TRANSFER_S + 0.05], rel=tolerance)
    host_link_bytes = get_final_counters(results).loc[("h1", "leaf1"), "tx_bytes"]
    assert host_link_bytes == pytest.approx(SIZE * WIRE_BYTES_PER_BYTE, rel=0.005)


def test_disconnected_vm_pauses_while_its_neighbor_continues(run_flows, tolerance):
    """The flows share h1's link, except for the 50 ms in which h1-vm2 has all of it."""
    events = [
        {"at": "30ms", "link": ["h1-vm1", "h1"], "state": "down"},
        {"at": "80ms", "link": ["h1", "h1-vm1"], "state": "up"},
    ]
    results = run_flows(("h1-vm1", "h3-vm1", SIZE, 0), ("h1-vm2", "h4-vm1", SIZE, 0), events=events)
    expected_s = [2 * TRANSFER_S, 2 * TRANSFER_S - 0.05]
    assert get_durations(results) == pytest.approx(expected_s, rel=tolerance)


def test_flow_without_route_starts_once_it_has_one(run_flows, tolerance):
    events = [
        {"at": "0s", "link": ["h3", "leaf2"], "state": "down"},
        {"at": "1h", "link": ["h3", "leaf2"], "state": "up"},
    ]
    results = run_flows(("h1-vm1", "h3-vm1", SIZE, 1), events=events)
    assert results.transfers["end_s"].item() - 3600 == pytest.approx(TRANSFER_S, rel=tolerance)


def test_flows_continue_through_migration_of_either_end(run_flows, tolerance):
    results = run_flows(
        ("h1-vm1", "h3-vm1", SIZE, 0),
        ("h3-vm1", "h1-vm1", SIZE, 0),
        events=[{"at": "50ms", "migrate": ["h3-vm1", "h2"]}],
    )
    assert get_durations(results) == pytest.approx([TRANSFER_S] * 2, rel=tolerance)


def test_flow_across_three_bottlenecks_gets_max_min_rate(run_flows, tolerance):
    """It shares its first link, the uplink and its last link, each with another flow."""
    results = run_flows(
        ("h1-vm1", "h4-vm1", SIZE, 0),
        ("h1-vm2", "h2-vm1", 2 * SIZE, 0),
        ("h3-vm1", "h5-vm1", 2 * SIZE, 0),
        ("h6-vm1", "h4-vm2", 2 * SIZE, 0),
        topology_keys={"hosts": 3},
    )
    expected_s = [2 * TRANSFER_S, 3 * TRANSFER_S, 3 * TRANSFER_S, 3 * TRANSFER_S]
    assert get_durations(results) == pytest.approx(expected_s, rel=tolerance)


def test_small_flow_does_not_wait_behind_large_ones(run_flows, tolerance):
    results = run_flows(
        ("h1-vm1", "h3-vm1", SIZE, 0),
        ("h1-vm2", "h3-vm1", SIZE, 0),
        ("h2-vm1", "h3-vm1", SIZE // 25, 0.05),
    )
    assert get_durations(results)[2] == pytest.approx(3 * TRANSFER_S / 25, rel=tolerance)


@pytest.mark.parametrize(("rate_bps", "size"), [(0.4e9, "1GB"), (6e9, "1kB")])
def test_background_with_rate_is_steady_load(run_flows, tolerance, rate_bps, size):
    pairs = [["h2-vm1", "h4-vm1"]]
    background = {"pattern": "pairs", "pairs": pairs, "size": size, "rate": f"{rate_bps}bit"}
    results = run_flows(("h1-vm1", "h3-vm1", SIZE, 0), background=background)
    expected_s = 8 * SIZE / (8e9 / WIRE_BYTES_PER_BYTE - rate_bps)
    assert get_durations(results) == pytest.approx([expected_s], rel=tolerance)
    assert results.trials["background_bps"].item() == pytest.approx(rate_bps, rel=tolerance)
    load_bytes = get_final_counters(results).loc[("h2", "leaf1"), "tx_bytes"]
    assert load_bytes / WIRE_BYTES_PER_BYTE == pytest.approx(
        rate_bps / 8 * expected_s, rel=tolerance
    )


def test_background_that_would_fill_link_is_refused(run_flows):
    background = {"pattern": "pairs", "pairs": [["h2-vm1", "h4-vm1"]] * 2, "rate": "4Gbit"}
    with pytest.raises(InputError, match=r"would fill a link, which happens at 3\.94 Gbit/s"):
        run_flows(("h1-vm1", "h3-vm1", SIZE, 0), background=background)


def test_migration_changes_path_and_locality(run_flows, tolerance):
    results = run_flows(
        ("h1-vm1", "h3-vm1", SIZE, 0),
        ("h1-vm1", "h3-vm1", SIZE, 1),
        events=[{"at": "500ms", "migrate": ["h3-vm1", "h1"]}],
    )
    assert get_durations(results) == pytest.approx([TRANSFER_S, TRANSFER_S / 2], rel=tolerance)
    assert list(results.transfers["locality"]) == ["off-rack", "host"]


def test_background_flow_takes_half_of_shared_link(run_flows, tolerance):
    background = {"pattern": "pairs", "pairs": [["h2-vm1", "h4-vm1"]], "size": "1kB"}
    results = run_flows(("h1-vm1", "h3-vm1", SIZE, 0), background=background)
    assert get_durations(results) == pytest.approx([2 * TRANSFER_S], rel=tolerance)
    background_bytes = results.transfers.query("purpose == 'background'")["bytes"].item()
    assert background_bytes == pytest.approx(SIZE, rel=2 * tolerance)


def test_counters_have_wire_bytes_of_each_port_and_tier(run_flows, backend):
    """The emulation's counters also have the acknowledgements, which flow the other way."""
    results = run_flows(("h1-vm1", "h3-vm1", SIZE, 0), ("h1-vm2", "h2-vm1", 2 * SIZE, 0))
    wire_bytes = SIZE * WIRE_BYTES_PER_BYTE
    max_error_bytes = 0.05 * wire_bytes if backend == "emulation" else 1
    counters = get_final_counters(results)
    multiples = dict.fromkeys(counters.index, 0) | {
        ("h1", "leaf1"): 3,
        ("leaf1", "h2"): 2,
        ("leaf1", "spine1"): 1,
        ("spine1", "leaf2"): 1,
        ("leaf2", "h3"): 1,
    }
    for (node, peer), multiple in multiples.items():
        expected_bytes = pytest.approx(multiple * wire_bytes, abs=max_error_bytes)
        assert counters.loc[(node, peer), "tx_bytes"] == expected_bytes
        assert counters.loc[(peer, node), "rx_bytes"] == expected_bytes
    trial = results.trials.iloc[0]
    for tier, multiple in {"loopback": 0, "host": 6, "rack": 2, "core": 0}.items():
        expected_bytes = pytest.approx(multiple * wire_bytes, abs=multiple * max_error_bytes / 2)
        assert trial[f"{tier}_tier_bytes"] == expected_bytes
    assert trial["busiest_port"] == "h1:ib0 to leaf1"


@pytest.mark.parametrize("vms", [0, 2])
def test_machine_uses_both_adapters_in_both_directions(run_flows, tolerance, vms):
    machine = {"name": "a", "switch": ["leaf", "leaf"]}
    topology = {"rate": "8Gbit", "latency": 0, "switches": ["leaf"]}
    topology["metal"] = [{"name": name, "switch": "leaf"} for name in "bc"]
    if vms:
        topology["hosts"] = [machine | {"vms": vms}]
    else:
        topology["metal"].append(machine)
    pairs = list(zip(["a-vm1", "a-vm2"] if vms else "aa", "bc", strict=True))
    flows = [(*pair, SIZE, 0) for pair in pairs] + [(dst, src, SIZE, 0) for src, dst in pairs]
    results = run_flows(*flows, topology=topology)
    assert get_durations(results) == pytest.approx([TRANSFER_S] * 4, rel=tolerance)


def test_ring_all_reduce_runs_at_the_rate_of_both_rails(backend, tolerance, tmp_path):
    topology = {"rate": "8Gbit", "latency": 0, "switches": ["leaf[1-2]"]}
    topology["metal"] = [{"name": "n[1-3]", "switch": "leaf[1-2]"}]
    topology["links"] = [["leaf1", "leaf2"]]
    experiment = {"workload": "collective", "topology": topology, "backend": backend, "repeats": 1}
    results = testbed.run(experiment, tmp_path / "results", {"size": 6 * SIZE})
    assert results.trusted["time_s"].item() == pytest.approx(4 * TRANSFER_S, rel=tolerance)
    rail_bytes = 3 * 4 * SIZE * WIRE_BYTES_PER_BYTE
    assert list(results.tables["rails"]["tx_bytes"]) == pytest.approx([rail_bytes] * 2, rel=0.01)


def test_backends_write_same_files_and_columns(tmp_path):
    experiment = {
        "topology": "leaf-spine,spines=1,leaves=1,hosts=2,vms=0",
        "repeats": 1,
        "workload": "traffic",
    }
    emulated, simulated = (
        testbed.run(experiment, tmp_path / backend, {"backend": backend})
        for backend in ("emulation", "simulation")
    )
    emulated_files, simulated_files = (
        {path.relative_to(directory) for path in directory.rglob("*")}
        for directory in (tmp_path / "emulation", tmp_path / "simulation")
    )
    assert emulated_files == simulated_files
    assert set(emulated.trials) - EMULATION_COLUMNS == set(simulated.trials) - {"sharing"}
    assert emulated.trials["backend"].item() == "emulation"
    assert simulated.trials["backend"].item() == "simulation"
    assert set(emulated.tables) == set(simulated.tables) == {"transfers", "counters"}
    for name, table in emulated.tables.items():
        assert list(table.dtypes.items()) == list(simulated.tables[name].dtypes.items())

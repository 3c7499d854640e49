"""The Hadoop model on a live testbed."""

import pytest

import analysis
from tests.support.helpers import simulate_parts

SMALL_TOPOLOGY = "leaf-spine,spines=1,leaves=1,hosts=4,vms=4,loopback=109Gbit"


@pytest.fixture
def run_preset(cli, tmp_path):
    def run_preset(preset, **settings):
        output_directory = tmp_path / f"run{len(list(tmp_path.iterdir()))}"
        assignments = [f"--set={key}={value}" for key, value in ({"repeats": 1} | settings).items()]
        cli("run", preset, "--out", output_directory, *assignments, timeout=600)
        return analysis.load(output_directory)

    return run_preset


def test_switch_counters_confirm_inter_host_byte_reduction(run_preset):
    settings = {"topology": SMALL_TOPOLOGY, "mode": "distributed", "compare": "reading+scheduling"}
    results = run_preset("hadoop-job", job="terasort", **settings)
    transfers, counters = results.transfers, results.counters
    transfer_bytes = transfers[transfers["locality"] != "host"].groupby("trial")["bytes"].sum()
    port_bytes = counters[counters["node"] == "leaf1"].groupby(["trial", "port"])["tx_bytes"].max()
    counter_bytes = port_bytes.groupby("trial").sum() * results.trials["payload_share"].iloc[0]
    assert transfer_bytes[1] - transfer_bytes[2] > 1e9
    assert counter_bytes[1] - counter_bytes[2] == pytest.approx(
        transfer_bytes[1] - transfer_bytes[2], rel=0.03
    )


@pytest.mark.slow
def test_detected_topology_keeps_reads_host_local(run_preset):
    settings = {"topology": SMALL_TOPOLOGY, "mode": "distributed", "job": "dfsio-read"}
    settings["scheduler"] = "asynchronous"  # Heartbeats put more maps on a host than it has blocks.
    baseline, host_aware = run_preset("hadoop-job", detect="yes", **settings).trials[
        "rack_locality_bytes"
    ]
    assert baseline > host_aware == 0


def assert_times_agree(actual, expected):
    for column in ("job_s", "transfer_s"):
        assert list(actual[column]) == pytest.approx(list(expected[column]), rel=0.1), column


@pytest.mark.slow
def test_times_agree_with_ideal_links_at_two_scales(run_preset):
    settings = {"topology": SMALL_TOPOLOGY, "job": "dfsio-write", "maps": 6, "repeats": 1}
    ideal = simulate_parts("hadoop-job", **settings)["hadoop-virt"].trials
    fast, slow = (
        run_preset("hadoop-job", scale=scale, byte_scale=200, **settings) for scale in (500, 2000)
    )
    assert_times_agree(fast.trials, slow.trials)
    assert_times_agree(fast.trials, ideal)


@pytest.mark.slow
@pytest.mark.timeout(900)
@pytest.mark.parametrize(
    ("mode", "scale", "byte_scale"), [("distributed", 500, 200), ("default", 800, 120)]
)
def test_sort_times_on_paper_cluster_are_independent_of_scale(run_preset, mode, scale, byte_scale):
    fast, slow = (
        run_preset("hadoop-job", mode=mode, scale=rate_scale, byte_scale=byte_scale)
        for rate_scale in (scale, 4 * scale)
    )
    assert_times_agree(fast.trials, slow.trials)


@pytest.mark.slow
def test_unreadable_blocks_match_fsck(run_preset):
    results = run_preset("fault-tolerance", topology=SMALL_TOPOLOGY, size="8GB")
    cuts = results.tables["cuts"].merge(results.trials, on="trial")
    assert len(cuts) == 6 and cuts["is_confirmed"].all()
    assert ((cuts["unreadable_blocks"] > 0) == (cuts["failures"] > cuts["tolerance_level"])).all()
    baseline, host_aware = cuts.groupby("policy")["tolerance_level"].max()
    assert baseline < host_aware == 2

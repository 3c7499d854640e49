"""Timed events and background traffic."""

import pytest

import analysis
import testbed
from analysis.comparison import compare_runs
from testbed.runner.manifest import build_manifest, check_same_experiment
from testbed.runner.planning import plan_experiment
from tests.support.helpers import plan_matrix, simulate_parts
from topologies.errors import InputError
from topologies.sources import load
from workloads.experiments.overrides import apply_assignments
from workloads.network.traffic.workload import Traffic

LEAF_SPINE = "leaf-spine,spines=1,leaves=2,hosts=2,vms=2,rate=8Gbit,latency=0"


def test_background_traffic_shares_link_but_is_not_reported_as_flow():
    pairs = {"pattern": "pairs", "pairs": [["h1-vm1", "h2-vm1"]]}
    experiment = {"workload": "traffic", "topology": LEAF_SPINE, "settings": pairs, "repeats": 1}
    alone = simulate_parts(experiment)["traffic"]
    with_background = simulate_parts(experiment | {"background": pairs | {"size": "100MB"}})[
        "traffic"
    ]
    assert with_background.trials["makespan_s"].item() == pytest.approx(
        2 * alone.trials["makespan_s"].item()
    )
    assert set(with_background.table("transfers")["purpose"]) == {"traffic", "background"}
    section = Traffic.findings(with_background)
    assert section.sentences[0].startswith("1 flow (pairs) moved 256 MB in")
    # Two flows share an 8 Gbit/s link. Only the foreground flow may appear in the CDF.
    expected_s = 8 * 256e6 / (4e9 * load(LEAF_SPINE).efficiency)
    assert section.figures[0].series[0].x == pytest.approx([expected_s] * 101)


def test_event_changes_rate_during_transfer():
    settings = {"pattern": "pairs", "pairs": [["h1-vm1", "h2-vm1"]], "size": "2GB"}
    events = [{"at": "1s", "link": ["h1", "leaf1"], "rate": "4Gbit"}]
    part = simulate_parts(
        {"workload": "traffic", "topology": LEAF_SPINE, "settings": settings, "events": events}
    )
    wire_gb = 2 / load(LEAF_SPINE).efficiency
    assert part["traffic"].trials["makespan_s"].mean() == pytest.approx(1 + 2 * (wire_gb - 1))


def test_events_and_background_traffic_are_noted():
    events = [{"at": at, "link": ["h1", "leaf1"], "rate": "16Gbit"} for at in ("1ms", "1h")]
    settings = {
        "topology": LEAF_SPINE,
        "events": events,
        "background": {"size": "1GB"},
        "repeats": 1,
    }
    background_note, event_note = plan_matrix("traffic", **settings).parts[0]["notes"]
    assert "Background traffic (permutation)" in background_note
    assert "at 1 ms, 1 h" in event_note
    assert simulate_parts("traffic", **settings)["traffic"].trials["missed_events"].item() == 1


def test_background_traffic_is_excluded_from_bottleneck_bytes():
    settings = {"jobs": 20, "circuits": True, "cache": 0, "repeats": 1, "topology": LEAF_SPINE}
    trials = simulate_parts("replay-stream", background={"size": "1GB"}, **settings)[
        "replay-stream"
    ].trials
    assert list(trials["bottleneck_bytes"]) == pytest.approx(list(trials["model_bytes"]))


SPINE_DOWN = {"at": 0, "node": "spine1", "state": "down"}
TWO_UPLINKS = {
    "workload": "traffic",
    "topology": "leaf-spine,spines=2,leaves=2,hosts=2,vms=0,rate=8Gbit,latency=0",
    "backend": "simulation",
    "repeats": 1,
    "settings": {"pattern": "pairs", "pairs": [["n[1-2]", "n[3-4]"]]},
}


def test_swept_events_are_labelled_resumed_and_compared(tmp_path):
    experiment = TWO_UPLINKS | {"matrix": {"events": [None, [SPINE_DOWN]]}}
    results = testbed.run(experiment, tmp_path / "a")
    makespans_s = results.trials.set_index("events")["makespan_s"]
    assert makespans_s["spine1 down at 0s"] == pytest.approx(2 * makespans_s["none"])
    assert "(events spine1 down at 0s)" in (tmp_path / "a" / "report.html").read_text()

    replanned = plan_matrix(tmp_path / "a" / "manifest.json")
    check_same_experiment(results.manifest, build_manifest(replanned))
    comparison = compare_runs(results, analysis.load(tmp_path / "a"), 0.1)
    assert {change.case for change in comparison.changes} == {
        "events none",
        "events spine1 down at 0s",
    }


@pytest.mark.parametrize(
    ("assignment", "event_counts"),
    [
        ("events=none", [0]),
        ("events=[{at: 0, node: spine[1,2], state: down}, {at: 1s, node: spine1, state: up}]", [2]),
        ("events=[none, {at: 0, node: spine1, state: down}]", [0, 1]),
        ("traffic.events=[[], [{at: 0, node: spine1, state: down}]]", [0, 1]),
    ],
)
def test_assignment_sets_or_sweeps_events(assignment, event_counts):
    experiment = TWO_UPLINKS | {"matrix": {"events": [[], [SPINE_DOWN] * 3]}}
    matrix = plan_experiment(experiment, lambda spec: apply_assignments(spec, [assignment]))
    assert [len(group.events) for group in matrix.groups] == event_counts


def test_equal_events_in_sweep_are_rejected():
    with pytest.raises(InputError, match="each only once"):
        plan_matrix(TWO_UPLINKS, events=[SPINE_DOWN, [SPINE_DOWN | {"at": "0ms"}]])

"""The directory that `analyze` writes, and its confirmation on the simulation back end."""

import json
import shlex
from functools import partial

import pytest

import testbed
from testbed.cli.dispatch import dispatch
from testbed.runner import analyzing
from testbed.runner.reporting import build_sections
from tests.support.analyzed_fabrics import (
    GOODPUT_BPS,
    build_dumbbell,
    build_short_trunk,
    write_tables,
)
from topologies.errors import InputError
from workloads.fabric_analysis import analyzer, confirmation


@pytest.fixture(autouse=True)
def skip_engines_and_most_patterns(monkeypatch):
    monkeypatch.setattr(analyzer, "MAX_PAIRINGS", 8)
    monkeypatch.setattr(analyzing, "analyze_fabric", partial(analyzer.analyze_fabric, engines=()))


def simulate_confirmation(analysis, output_directory):
    experiment = shlex.split(analysis.confirmation.command)[-1]
    return testbed.run(experiment, output_directory, {"backend": "simulation"})


@pytest.mark.parametrize(
    "source",
    [
        "fat-tree,k=4,routing=ecmp",
        "leaf-spine,spines=1,leaves=2,hosts=2,vms=2",
        build_dumbbell(3)
        | {"metal": [{"name": f"n{n}", "switch": ["a", "a", "b"]} for n in range(3)]},
    ],
    ids=["ecmp", "vms", "several adapters"],
)
def test_confirmation_reproduces_the_threshold(source, tmp_path):
    analysis = testbed.analyze(source, tmp_path / "it's a, directory")
    (threshold_bps,) = simulate_confirmation(analysis, tmp_path / "run").trials["threshold_bps"]
    assert threshold_bps == pytest.approx(analysis.confirmation.threshold.load_bps, rel=1e-3)


@pytest.mark.parametrize("max_flows", [512, 20])
def test_confirmation_of_a_short_trunk_and_of_a_sample(tmp_path, monkeypatch, max_flows):
    monkeypatch.setattr(confirmation, "MAX_FLOWS", max_flows)
    analysis = testbed.analyze(build_short_trunk(), tmp_path / "out")
    results = simulate_confirmation(analysis, tmp_path / "run")
    assert list(results.trials["flows"]) == [min(36, max_flows)]
    assert list(results.trials["threshold_bps"]) == pytest.approx([GOODPUT_BPS * 17 / 36], rel=1e-3)
    (sentence,) = build_sections(results)["saturation"].sentences
    assert "computed 4.65 Gbit/s" in sentence
    assert "prediction is 4.65 Gbit/s" in sentence


def test_confirmation_keeps_the_loaded_routes(tmp_path):
    """Three of the four nodes of `b` are routed over one cable. Static routes would balance them."""
    keys = build_dumbbell(4, cable_count=2)
    changes = {("a", f"b{number}"): 5 + number // 4 for number in range(1, 5)}
    write_tables(keys, tmp_path / "tables", changes)
    analysis = testbed.analyze(keys | {"tables": str(tmp_path / "tables")}, tmp_path / "out")
    (trial,) = simulate_confirmation(analysis, tmp_path / "run").trials.itertuples()
    assert trial.threshold_bps == pytest.approx(GOODPUT_BPS / 3, rel=1e-3)
    assert trial.busiest_port == "a:port5 to b"


def test_json_has_the_fixed_keys(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("testbed.cli.commands.analyze.configure_process", lambda: None)
    monkeypatch.chdir(tmp_path)
    assert (
        dispatch(["analyze", "leaf-spine,spines=1,leaves=2,hosts=3", "--json", "--nodes", "3"]) == 0
    )
    data = json.loads(capsys.readouterr().out)
    assert data["unrouted_pair_count"] == 0
    assert 1 / 3 < data["effective_bisection_bandwidth"] < 1
    assert data["placement"]["host_list"] == "h[1-3]"
    links = {
        (link["node"], link["port"], link["peer"]): link["route_count"] for link in data["links"]
    }
    assert links == dict.fromkeys(
        [("leaf1", 4, "spine1"), ("leaf2", 4, "spine1"), ("spine1", 1, "leaf1"), ("spine1", 2, "leaf2")], 9
    )  # fmt: skip
    (directory,) = (tmp_path / "results").iterdir()
    assert json.loads((directory / "analysis.json").read_text()) == data
    assert "leaf1 port 4 to spine1 port 1" in (directory / "report.html").read_text()


def test_existing_files_stay_and_a_failure_leaves_nothing(tmp_path, monkeypatch):
    testbed.analyze(build_dumbbell(), tmp_path)
    contents = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for path in (tmp_path, tmp_path / "report.html"):
        with pytest.raises(InputError, match="not an empty directory"):
            testbed.analyze(build_dumbbell(3), path)
    # The last file has a name that cannot be written.
    monkeypatch.setattr(analyzing, "REPORT_FILE", 300 * "x")
    with pytest.raises(OSError, match="too long"):
        testbed.analyze(build_dumbbell(), tmp_path / "new")
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == contents

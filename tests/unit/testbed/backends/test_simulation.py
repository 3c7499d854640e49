"""Whole runs on the simulation back end: what it refuses, what it reports, and what it needs."""

import re

import pytest
import yaml

import testbed
from tests.support.helpers import simulate_parts
from topologies.errors import InputError
from workloads.experiments.spec import PRESETS

TWO_NODES = "leaf-spine,spines=1,leaves=1,hosts=2,vms=0,rate=8Gbit,latency=0"
GIGABYTE_S = (4092 + 14) / (4092 - 52)
"""The time of 1 GB of payload, with its headers, at 8 Gbit/s."""
TRAFFIC = {"backend": "simulation", "topology": TWO_NODES, "repeats": 1, "workload": "traffic"}
EMULATED_PRESETS = ["detection", "hadoop-check", "reroute"]
SLOW_PRESETS = [
    "hadoop-confirm", "hadoop-gains", "hadoop-map", "hadoop-virt", "hadoop-virt-full", "replay",
    "replay-model",
]  # fmt: skip
SIMULATED_PRESETS = [
    pytest.param(path.stem, marks=[pytest.mark.slow] if path.stem in SLOW_PRESETS else [])
    for path in sorted(PRESETS.glob("*.yaml"))
    if path.stem not in EMULATED_PRESETS
]
LOSSY_TOPOLOGY = {
    "switches": ["s1", "s2"],
    "metal": [{"name": "a", "switch": "s1"}, {"name": "b", "switch": "s2"}],
    "links": [{"ends": ["s1", "s2"], "loss": 0.01}],
}
REFUSED_EXPERIMENTS = {
    "outside programs": {"workload": "detection", "topology": "hadoop-virt"},
    "`loss`, which the link": {"topology": LOSSY_TOPOLOGY},
    "`loss`, which the event": {"events": [{"at": "1s", "link": ["n1", "leaf1"], "loss": 0.01}]},
    "OpenFlow apps": {"switch": "ovs", "app": "reroute"},
    "`sharing: credit`": {"backend": "emulation", "sharing": "credit"},
}
USER_WORKLOAD = """
from workloads.workload import Demand, Outcome, Plan, Trial, Workload

class Undeclared(Workload, frozen=True):
    def plan(self, topology, seed):
        async def run_trial(lab):
            await lab.command("n1", ["true"])
            return Outcome({})

        return Plan([Trial({}, run_trial)], Demand(8e9, 8e9, None))
"""


def assert_refused(cli, tmp_path, experiment, message):
    (tmp_path / "experiment.yaml").write_text(yaml.safe_dump(experiment))
    result = cli("run", "experiment.yaml", "--out", "results", status=None)
    assert result.returncode not in (0, 3)
    assert message in result.stderr
    assert "use --backend" in result.stderr
    assert not (tmp_path / "results").exists()


@pytest.mark.parametrize("message", REFUSED_EXPERIMENTS)
def test_unsupported_feature_is_refused_before_any_output(cli, tmp_path, message):
    assert_refused(cli, tmp_path, TRAFFIC | REFUSED_EXPERIMENTS[message], message)


def test_undeclared_program_is_refused_before_any_output(cli, tmp_path):
    (tmp_path / "custom.py").write_text(USER_WORKLOAD)
    experiment = TRAFFIC | {
        "workload": "custom:Undeclared",
        # Each of these wraps the trial, and so its exception, in a task group.
        "background": {"pattern": "permutation"},
        "events": [{"at": "1s", "link": ["n1", "leaf1"], "state": "down"}],
    }
    assert_refused(cli, tmp_path, experiment, "'true' in n1")


@pytest.mark.parametrize("preset", EMULATED_PRESETS)
def test_preset_with_outside_programs_is_refused(tmp_path, preset):
    with pytest.raises(InputError, match="use --backend emulation"):
        testbed.run(preset, tmp_path / "results", {"backend": "simulation"})
    assert not (tmp_path / "results").exists()


@pytest.mark.parametrize("preset", SIMULATED_PRESETS)
def test_preset_runs_with_valid_trials(tmp_path, preset):
    results = testbed.run(preset, tmp_path, {"backend": "simulation", "repeats": 1})
    assert len(results.trials) == results.manifest["planned_trials"] > 0
    assert results.trials["valid"].all(), set(results.trials["reason"])
    assert set(results.trials["backend"]) == {"simulation"}


def test_credit_deadlock_makes_trial_invalid(tmp_path):
    """On a ring of 7 switches, each flow crosses 3 links clockwise."""
    numbers = range(7)
    ring = {
        "switches": [f"s{n}" for n in numbers],
        "metal": [{"name": f"n{n}", "switch": f"s{n}"} for n in numbers],
        "links": [[f"s{n}", f"s{(n + 1) % 7}"] for n in numbers],
    }
    experiment = TRAFFIC | {
        "topology": ring,
        "settings": {"pattern": "pairs", "pairs": [[f"n{n}", f"n{(n + 3) % 7}"] for n in numbers]},
        "matrix": {"sharing": ["max-min", "credit"]},
    }
    trials = testbed.run(experiment, tmp_path).trials.set_index("sharing")
    assert trials["valid"].to_dict() == {"max-min": True, "credit": False}
    assert "did not converge" in trials.loc["credit", "reason"]


@pytest.mark.parametrize("background_start_s", [None, 0, 0.5])
def test_link_that_stays_down_makes_trial_invalid(tmp_path, background_start_s):
    background = None
    if background_start_s is not None:
        flow_table = tmp_path / "background.csv"
        flow_table.write_text(f"src,dst,bytes,start_s\nn3,n4,100000000,{background_start_s}\n")
        background = {"pattern": "csv", "file": str(flow_table)}
    settings = {
        "topology.hosts": 4,
        "pattern": "pairs",
        "pairs": [["n1", "n2"]],
        "background": background,
        "events": [{"at": "10ms", "link": ["n2", "leaf1"], "state": "down"}],
    }
    trial = testbed.run(TRAFFIC, tmp_path / "results", settings).trials.iloc[0]
    assert not trial["valid"]
    assert "No route to host" in trial["reason"]


def test_ideal_makespan_under_ecmp_includes_uplinks():
    """4 flows hash onto 2 uplinks, so the busier one has 2, 3 or 4."""
    pairs = [[f"n{number}", f"n{number + 4}"] for number in range(1, 5)]
    topology = "leaf-spine,spines=2,leaves=2,hosts=4,vms=0,rate=8Gbit,latency=0,routing=ecmp"
    settings = {"topology": topology, "pattern": "pairs", "pairs": pairs, "size": "1GB"}
    trials = simulate_parts(TRAFFIC, repeats=20, **settings)["traffic"].trials
    flows_on_busiest_uplink = trials["makespan_s"] / GIGABYTE_S
    assert set(flows_on_busiest_uplink.round(6)) == {2, 3, 4}
    assert list(trials["ideal_makespan_s"]) == pytest.approx(list(trials["makespan_s"]))
    assert list(trials["rack_tier_bytes"]) == pytest.approx([4 * 2 * 1e9 * GIGABYTE_S] * 20)


def test_dry_run_estimates_large_run(cli):
    """All-to-all among 128 workers has 16,256 flows."""
    arguments = ["--topology", "fat-tree,k=8,vms=0", "--set", "pattern=all-to-all"]
    output = cli("run", "traffic", *arguments, "--set", "repeats=1", "--dry-run").stdout
    assert re.search(r"About \d.* on this machine", output)
    assert "cannot be estimated" not in output

"""The pairing of two runs' repeats, and the verdicts and exit statuses that follow."""

import json
import math
import random
from argparse import ArgumentParser
from copy import deepcopy
from dataclasses import replace
from itertools import product

import pandas as pd
import pytest

import analysis
import testbed
from analysis.comparison import compare_runs
from analysis.metrics import get_direction, list_metrics
from testbed.cli.commands import compare
from topologies.errors import InputError
from topologies.parsing.spec import to_builtins
from topologies.sources import load

pytestmark = pytest.mark.filterwarnings("error")

TOPOLOGY = "leaf-spine,spines=2,leaves=2,hosts=2,vms=0,rate=40Gbit"
EXPERIMENT = {
    "workload": "traffic",
    "backend": "simulation",
    "topology": f"{TOPOLOGY},routing=ecmp",
    "settings": {"pattern": "pairs", "size": "1GB", "pairs": [["n1", "n4"], ["n2", "n3"]]},
}
ECMP = {"routing": "ecmp"}


@pytest.fixture(scope="module")
def runs_directory(tmp_path_factory):
    """Return a directory with the simulated runs `base`, and `slow` with half its uplink rate."""
    directory = tmp_path_factory.mktemp("runs")
    testbed.run(EXPERIMENT, directory / "base")
    testbed.run(EXPERIMENT, directory / "slow", {"topology.uplink": "20Gbit"})
    return directory


@pytest.fixture(scope="module")
def make_run(runs_directory):
    """Return a function that builds a run with the given values of one metric, by repeat."""
    template = analysis.load(runs_directory / "base")

    def make(values, metric="job_s", backend="emulation", first_seed=1, app=None, **options):
        topology = load(TOPOLOGY, options)
        manifest = deepcopy(template.manifest)
        manifest["topology"] = to_builtins(topology)
        manifest["experiment"]["app"] = app
        seeds = range(first_seed, first_seed + len(values))
        trials = pd.DataFrame({"seed": seeds, "group": seeds, metric: values}).assign(
            part="traffic", topology=topology.name, backend=backend, valid=True, duration_s=1.0
        )
        return replace(template, manifest=manifest, trials=trials)

    return make


def compare_metric(a, b, **options):
    (change,) = compare_runs(a, b, 0.1, **options).changes
    return change


def test_equal_ratios_are_significant_despite_unequal_differences(make_run):
    change = compare_metric(make_run([1, 10, 100]), make_run([2, 20.1, 199]))
    assert change.verdict == "changed"
    assert change.share == pytest.approx((2 * 2.01 * 1.99) ** (1 / 3) - 1)


@pytest.mark.parametrize(
    ("options_a", "options_b", "expected"),
    [
        ({}, {}, True),
        ({}, {"backend": "simulation"}, True),
        ({}, {"rate": "10Gbit", "mtu": 1500}, True),
        ({}, {"first_seed": 2}, True),
        ({}, {"first_seed": 3}, False),
        ({}, {"spines": 3}, False),
        ({}, ECMP, False),
        ({}, {"app": "mine.py"}, False),
        (ECMP, ECMP, False),
        (ECMP, ECMP | {"backend": "simulation"}, False),
        (ECMP | {"backend": "simulation"}, ECMP | {"backend": "simulation"}, True),
        ({"backend": "simulation"}, ECMP | {"backend": "simulation"}, False),
        (ECMP | {"spines": 1}, ECMP | {"spines": 1}, True),
        (ECMP | {"metric": "ideal_s"}, ECMP | {"metric": "ideal_s"}, True),
    ],
)
def test_pairs_only_where_seeds_give_same_paths(make_run, options_a, options_b, expected):
    change = compare_metric(make_run([1, 2, 3], **options_a), make_run([2, 3, 4], **options_b))
    assert change.is_paired is expected


def test_halved_uplinks_never_pass_for_any_ecmp_collisions(make_run):
    rng = random.Random(1)
    # A collision doubles the time, and so do the slower uplinks. The order of repeats is irrelevant.
    for collisions_a, collisions_b in product(range(4), repeat=2):
        a, b = (
            make_run([time * rng.gauss(1, 0.002) for time in times], **ECMP)
            for times in (
                [2] * collisions_a + [1] * (3 - collisions_a),
                [4] * collisions_b + [2] * (3 - collisions_b),
            )
        )
        assert compare_metric(a, b).verdict == "inconclusive"
        assert compare_metric(a, b, regressions_only=True).verdict == "inconclusive"


@pytest.mark.parametrize(
    ("before", "after", "options", "expected"),
    [
        ([1, 2, 4], [1.01, 1.99, 4.02], {}, "ok"),
        ([1, 2, 4], [1.01, 2, 4.02, 50, 60], {}, "ok"),
        ([1, 1, 1], [1.1, 1.1, 1.1], {}, "ok"),
        ([1, 1, 1], [1, 1, 2], {}, "inconclusive"),
        ([1, 1, 1], [1.2, 1.2, 4], {}, "inconclusive"),
        ([1, 1, 1], [1.2, 1.2, 4], {"backend": "simulation"}, "changed"),
        ([1, 1, 1], [1, 1, 2], {"backend": "simulation"}, "inconclusive"),
        ([1, 1, 1], [1, 1, 2], {"metric": "p99_response_s"}, "ok"),
        ([1, 1, 1], [1.2, 1.2, 4], {"metric": "p99_response_s"}, "inconclusive"),
        ([1, 1, 1], [2, 2, 2], {"metric": "p99_response_s"}, "changed"),
        ([1], [1.05], {}, "ok"),
        ([1], [2], {}, "inconclusive"),
        ([1], [2], {"backend": "simulation"}, "changed"),
        ([0, 0, 0], [0, 0, 0], {}, "ok"),
        ([0, 0, 0], [5, 5, 5], {}, "changed"),
        ([0, 0, 0], [0, 0, 5], {}, "inconclusive"),
        ([-2, -2, -2], [-3, -3.01, -2.99], {}, "changed"),
        ([1, math.nan, math.inf, 2], [2, 1, 1, 4], {}, "changed"),
        ([7, 7, 7], [7, 7, 7], ECMP, "ok"),
        ([1, 1.01] * 3, [2, 2.01] * 3, ECMP, "changed"),
        ([1, 2] * 3, [2.01, 1.01] * 3, ECMP, "ok"),
    ],
)
def test_verdict(make_run, before, after, options, expected):
    change = compare_metric(make_run(before, **options), make_run(after, **options))
    assert change.verdict == expected


@pytest.mark.parametrize(
    ("metric", "direction", "before", "after", "expected"),
    [
        ("job_s", None, 2, 1, "improved"),
        ("job_s", None, 1, 2, "changed"),
        ("goodput_bps", None, 1, 2, "improved"),
        ("goodput_bps", None, 2, 0, "changed"),
        ("score", None, 1, 2, "changed"),
        ("score", None, 2, 1, "changed"),
        ("score", "higher", -2, -1, "improved"),
        ("score", "higher", 0, -1, "changed"),
        ("uptime_s", "higher", 2, 1, "changed"),
    ],
)
def test_regressions_only(make_run, metric, direction, before, after, expected):
    a, b = make_run([before] * 3, metric), make_run([after] * 3, metric)
    change = compare_metric(a, b, metrics={metric: direction}, regressions_only=True)
    assert change.verdict == expected


def test_equal_simulated_times_on_other_seeds_are_inconclusive(make_run):
    a, b = (make_run([2] * 3, backend="simulation", first_seed=seed, **ECMP) for seed in (1, 11))
    assert compare_metric(a, b).verdict == "inconclusive"


def test_selected_metric_must_be_in_both_runs(make_run):
    comparison = compare_runs(make_run([1, 1]), make_run([math.nan] * 2), 0.1, {"job_s": None})
    assert comparison.unmatched == ["traffic, all, job_s: only in A"]


def test_unknown_metric_lists_choices(make_run):
    with pytest.raises(InputError, match=r"unknown metric 'duration_s'.* have job_s$"):
        compare_runs(make_run([1]), make_run([1]), 0.1, {"duration_s": None})


def test_lists_changed_topology_key_of_part(runs_directory):
    a, b = (analysis.load(runs_directory / name) for name in ("base", "slow"))
    assert compare_runs(a, b, 0.1).settings == [
        "traffic.settings.topology.uplink: unset, then 20Gbit"
    ]


def test_checks_are_not_metrics():
    trials = pd.DataFrame(dict.fromkeys(["cpu_busy", "timing_error", "background_bps"], (0.5,)))
    assert list_metrics(trials, ()) == ["background_bps"]
    assert get_direction("background_bps") is None


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("base slow", 4),
        ("base slow --regressions-only", 4),
        ("slow base --regressions-only", 0),
        ("base slow --metric flows,payload_bytes --metric fairness", 0),
        ("base slow --regressions-only --metric makespan_s:Higher", 0),
    ],
)
def test_exit_status(runs_directory, monkeypatch, arguments, expected):
    monkeypatch.chdir(runs_directory)
    parser = ArgumentParser()
    compare.configure(parser)
    assert compare.main(parser.parse_args(arguments.split())) == expected


def test_inconclusive_exit_status(cli, runs_directory, tmp_path):
    testbed.run(EXPERIMENT, tmp_path / "other", {"seed": 2, "topology.uplink": "20Gbit"})
    result = cli("compare", runs_directory / "base", "other", "--json", status=5)
    verdicts = {row["metric"]: row["verdict"] for row in json.loads(result.stdout)["changes"]}
    assert (verdicts["makespan_s"], verdicts["flows"]) == ("inconclusive", "ok")

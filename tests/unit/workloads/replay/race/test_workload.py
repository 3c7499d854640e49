"""The `replay` workload on ideal links."""

import pytest

from analysis.report.plots import render_figure
from tests.support.helpers import plan_matrix
from tests.support.replay import simulate_race
from topologies.errors import InputError
from workloads.replay.race.report import describe_winner
from workloads.replay.race.summary import RaceSummary
from workloads.replay.race.workload import Replay


def test_winner_changes_at_break_even():
    part = simulate_race(hotspots=["D", "E"], r=[0.001, 0.4, 0.6, 0.75, 1], repeats=2)
    summary = RaceSummary(part.trials)
    assert describe_winner(summary, "E") == "Hadoop wins up to r = 0.4, and Replay from r = 0.6"
    assert describe_winner(summary, "D") == "Hadoop wins up to r = 0.75, and Replay from r = 1"
    for name, expected in summary.curves["break_even"].items():
        assert summary.estimate_break_even(name).mean == pytest.approx(expected, rel=0.02)
    trials = part.trials
    assert list(trials["bottleneck_bytes"]) == pytest.approx(list(trials["model_bytes"]), rel=1e-6)
    replay = trials.query("platform == 'replay' and load > 1")
    assert list(replay["carried_hz"]) == pytest.approx(list(replay["model_rate_hz"]), rel=1e-3)
    transfers = replay["bottleneck_bytes"] * part.topology.efficiency / 256e6
    assert list(transfers / replay["jobs"]) == pytest.approx(list(replay["break_even"]), rel=0.01)
    section = Replay.findings(part)
    assert [row["Verdict"] for row in section.tables[0].rows] == ["Does not hold", *["Holds"] * 3]
    assert b"break-even" in render_figure(section.figures[0], "svg")


def test_poisson_threshold_is_below_line_rate():
    part = simulate_race(arrivals="poisson", r=1, step_length=30, repeats=2)
    ramps = RaceSummary(part.trials).hadoop_ramps
    assert 0.3 < (ramps["sustained_hz"] / ramps["model_rate_hz"]).mean() < 0.8


def test_response_time_excludes_batch_wait():
    trials = simulate_race(loads=[0.01, 0.1]).trials
    ramp = trials.query("platform == 'replay'").set_index("load")
    assert ramp["batch_wait_s"][0.01] == pytest.approx(10 * ramp["batch_wait_s"][0.1])
    assert ramp["mean_response_s"][0.01] == pytest.approx(ramp["mean_response_s"][0])


@pytest.mark.parametrize(
    "settings",
    [
        {"topology": "hadoop-virt"},
        {"topology": "leaf-spine,spines=0,leaves=1,hosts=1,vms=0"},
        {"topology": "leaf-spine,oversubscription=8,routing=ecmp", "client": "core"},
        {"lines": 2},
        {"circuits": False},
        {"cap": 1},
        {"window": 1, "cache": 3},
        {"hotspots": [], "curve": [1, 50, 3, 9]},
    ],
    ids=str,
)
def test_sustained_rates_match_model(settings):
    part = simulate_race(**settings)
    ramps = RaceSummary(part.trials).ramps
    assert list(ramps["sustained_hz"]) == pytest.approx(list(ramps["model_rate_hz"]), rel=0.1)
    assert "wins" in Replay.findings(part).sentences[0]


def test_cache_of_all_shards_is_rejected():
    with pytest.raises(InputError, match="holds every shard"):
        plan_matrix("replay", cache=100)

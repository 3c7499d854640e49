"""The sentences and tables of the `replay` report."""

import pytest

from tests.support.replay import simulate_race
from workloads.replay.race.report import build_section, describe_winner
from workloads.replay.race.summary import RaceSummary


def test_equal_rates_are_undecided():
    summary = RaceSummary(simulate_race(r=[0.5, 0.705]).trials)
    assert describe_winner(summary, "B") == (
        "Hadoop wins at every r that is decided; the winner is undecided at r = 0.705"
    )


def test_distant_steps_give_no_rate_and_no_verdict():
    settings = {"hotspots": "A", "r": [0.5], "arrivals": "poisson", "step_length": 20}
    part = simulate_race(loads=[0.1, 2], **settings)
    assert RaceSummary(part.trials).ramps["sustained_hz"].isna().all()
    section = build_section(part)
    assert "no winner was found" in section.sentences[0]
    assert section.tables[0].rows[0]["Verdict"] == "Undecided"
    assert "Replay wins" in build_section(simulate_race(**settings)).sentences[0]


def test_disjoint_brackets_decide_without_a_ratio():
    # The brackets span a factor of 9.84. The capacities differ by 0.705 / r: 705 and 1.41.
    summary = RaceSummary(simulate_race(loads=[0.1, 2], r=[0.001, 0.5]).trials)
    assert list(summary.verdicts.loc["B"]) == ["hadoop", "undecided"]
    assert summary.rate_ratios.isna().all(axis=None)


def test_interpolated_rates_in_overlapping_brackets_are_undecided():
    # The brackets span a factor of 0.984 / 0.85 = 1.16, and the capacities differ by 1.08.
    summary = RaceSummary(simulate_race(loads=[0.85, 1.1], r=[0.65]).trials)
    assert summary.rate_ratios.loc["B", 0.65] < 0.97
    assert summary.verdicts.loc["B", 0.65] == "undecided"


def test_core_limit_is_reported():
    part = simulate_race(cores=2, job_time="1s")
    sustained_hz = RaceSummary(part.trials).replay_ramps["sustained_hz"].item()
    assert sustained_hz == pytest.approx(2, rel=0.15)
    sentences = build_section(part).sentences
    assert "Hadoop wins at every r" in sentences[0]
    assert "cores saturate before" in sentences[1]


def test_upstream_bottleneck_is_reported():
    default_sentences = build_section(simulate_race()).sentences
    assert not any("higher utilization" in sentence for sentence in default_sentences)
    sentence = build_section(simulate_race(line_rate="112Gbit")).sentences[1]
    assert "higher utilization" in sentence
    assert "agg1:port1 to leaf1" in sentence


def test_ramp_without_threshold_has_no_winner():
    section = build_section(simulate_race(loads=[0.2, 0.3]))
    assert "no winner was found" in section.sentences[0]
    assert "not reached" in section.tables[1].rows[0]["Sustained, measured"]

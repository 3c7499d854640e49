"""The Replay workloads on the emulation back end."""

import pytest

import analysis
from workloads.replay.race.report import describe_winner
from workloads.replay.race.summary import RaceSummary


def run_preset(cli, tmp_path, preset, *overrides, **options):
    """Run `preset` with `overrides`, check validity and byte counts, and return its trials."""
    set_options = [f"--set={override}" for override in overrides]
    cli("run", preset, "--out", "out", *set_options, **options)
    results = analysis.load(tmp_path / "out")
    assert results.trials["valid"].all()
    trials = results.part(preset).trials
    assert list(trials["bottleneck_bytes"]) == pytest.approx(list(trials["model_bytes"]), rel=0.02)
    return trials


def test_measured_winner_changes_at_break_even(cli, tmp_path):
    overrides = "parts=replay", "repeats=1", "step_length=10", "loads=0.8,1.2,2"
    trials = run_preset(cli, tmp_path, "replay", *overrides, "hotspots=E", "r=0.001,0.3,0.8")
    winner = describe_winner(RaceSummary(trials), "E")
    assert winner == "Hadoop wins up to r = 0.3, and Replay from r = 0.8"


@pytest.mark.slow
def test_core_client_receives_over_two_lines(cli, tmp_path):
    overrides = "repeats=1", "jobs=40", "cache=0", "job_rate=60"
    trials = run_preset(cli, tmp_path, "replay-stream", *overrides, "client=core", "lines=2")
    assert set(trials["closest_switch"]) == {"core1"}
    transfers = analysis.load(tmp_path / "out").transfers
    assert transfers.query("purpose == 'shard'")["dst"].nunique() == 2


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_default_preset_matches_model_in_every_class(cli, tmp_path):
    summary = RaceSummary(run_preset(cli, tmp_path, "replay", timeout=880))
    r_values = summary.rate_ratios.columns
    for name, break_even in summary.curves["break_even"].items():
        hadoop_win_count = (summary.rate_ratios.loc[name] < 1).sum()
        assert abs(hadoop_win_count - (r_values < break_even).sum()) <= 1

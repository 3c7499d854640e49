"""The `replay-model` workload."""

import pytest

from tests.support.helpers import plan_matrix, simulate_parts
from tests.support.replay import write_trace
from topologies.errors import InputError
from workloads.replay.analytic.workload import ReplayModel


def test_trace_without_paths_is_rejected_during_planning(tmp_path):
    path = tmp_path / "jobs.tsv"
    path.write_text("job0\t1\t1\t5\t5\t5\n")
    with pytest.raises(InputError, match="no input paths"):
        plan_matrix("replay-model", trace=str(path))


def test_too_many_jobs_per_run_are_rejected():
    with pytest.raises(InputError, match="jobs in one run"):
        plan_matrix("replay-model", r=0.0001, thresholds=10_000)


def test_findings_contain_paper_figures_and_claims(tmp_path):
    part = simulate_parts("replay-model", runs=5000, trace=str(write_trace(tmp_path)))[
        "replay-model"
    ]
    cells = part.table("replay_ttc").query("reading == 'bursts'")
    assert cells.groupby("hotspots")["runs"].sum().to_dict() == dict.fromkeys("ABCDE", 1000)
    overshoot = cells.query("r == 0.5").groupby("threshold")["overshoot"].mean()
    assert overshoot[1] > 5 > 1.5 > overshoot[1000]
    section = ReplayModel.findings(part)
    assert "Replay wins" in section.sentences[0]
    assert "450 B in 3 transfers, 0.9 times" in section.sentences[0]
    assert sum("Figure 5" in figure.title for figure in section.figures) == 5
    verdicts = {row["The paper says"]: row["Verdict"] for row in section.tables[0].rows}
    assert verdicts["Replay wins even at r = 0.0001"] == "Does not hold"


@pytest.mark.slow
def test_run_command_writes_report(cli, tmp_path):
    options = ["--set", "runs=1000", "--set", "r=0.1", "--set", "thresholds=1,10"]
    assert "break-even" in cli("run", "replay-model", *options, "--out", "out").stdout
    assert "Figure 4" in (tmp_path / "out" / "report.html").read_text()

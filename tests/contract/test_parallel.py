"""Groups that run at the same time."""

import json
import os
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import pandas as pd
import pytest

import analysis
from tests.support.interrupted_runs import GROUP_COUNT
from tests.support.leaks import assert_processes_exit, read_machine_state
from tests.support.paths import PROJECT_ROOT

EXPERIMENT = {
    "workload": "tests.support.process_probe:ProcessProbe",
    "topology": "leaf-spine,spines=1,leaves=2,hosts=1,vms=0",
    "repeats": 2,
}


@pytest.fixture
def run_probe(cli, tmp_path, monkeypatch):
    """Return a function that runs the experiment into `out`, and returns the process."""
    monkeypatch.setenv("PYTHONPATH", str(PROJECT_ROOT))
    (tmp_path / "e.yaml").write_text(json.dumps(EXPERIMENT))

    def run(backend, out, *options, status=0):
        return cli("run", "e.yaml", "--backend", backend, "--out", out, *options, status=status)

    return run


@pytest.mark.parametrize("backend", ["simulation"])
def test_workers_give_the_results_of_one_process(run_probe, backend, tmp_path):
    run_probe(backend, "parallel")
    run_probe(backend, "serial", "--jobs", 1)
    parallel, serial = (pd.read_csv(tmp_path / d / "trials.csv") for d in ("parallel", "serial"))
    assert parallel["pid"].nunique() == 2
    assert (serial["pid"] == serial["runner_pid"]).all()
    assert not any(Path(f"/proc/{pid}").exists() for pid in parallel["pid"])
    varying = ["pid", "runner_pid", "start_wall", "end_wall"]
    pd.testing.assert_frame_equal(parallel.drop(columns=varying), serial.drop(columns=varying))


@pytest.mark.parametrize("backend", ["simulation"])
@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        (["--set", "behavior=die"], 1, "the process that ran a group was killed by signal 9"),
        (["--set", "behavior=use-reserved-name"], 2, "seed"),
        (["--jobs", 0], 2, "jobs is 0; expected a whole number of at least 1"),
    ],
)
def test_failure_ends_the_run_with_its_cause(run_probe, backend, options, status, message):
    assert message in run_probe(backend, "out", *options, status=status).stderr


def test_emulated_group_that_fails_beside_others_runs_again_alone(run_probe, tmp_path):
    settings = ["--set", "behavior=fail-in-worker", "--jobs", 2]
    assert "runs again at the end, alone" in run_probe("emulation", "out", *settings).stderr
    trials = pd.read_csv(tmp_path / "out" / "trials.csv").sort_values("start_wall")
    assert list(trials["valid"]) == [True, True]
    assert all(a.end_wall < b.start_wall for a, b in pairwise(trials.itertuples()))


@pytest.mark.slow
@pytest.mark.timeout(1500)
def test_200_interruptions_of_concurrent_groups_lose_and_leak_nothing(tmp_path):
    (temporary_directory := tmp_path / "tmp").mkdir()
    environment = os.environ | {"TMPDIR": str(temporary_directory), "PYTHONPATH": str(PROJECT_ROOT)}
    initial_state = read_machine_state()
    argv = [sys.executable, "-m", "tests.support.interrupted_runs", "200"]
    output = subprocess.check_output(argv, cwd=tmp_path, env=environment, text=True)
    assert_processes_exit(str(temporary_directory))
    assert (read_machine_state(), os.listdir(temporary_directory)) == (initial_state, [])
    runs = [analysis.load(tmp_path / name).trials for name in output.split()]
    assert [sorted(trials["repeat"]) for trials in runs] == [[*range(1, GROUP_COUNT + 1)]] * 20
    # Groups of interrupted runs were kept, and some of them had overlapped.
    assert sum(trials["runner_pid"].nunique() > 1 for trials in runs) >= 10
    trials = pd.concat(runs).sort_values("start_wall")
    assert any(a.end_wall > b.start_wall for a, b in pairwise(trials.itertuples()))

import json
import os
import random
import signal
import subprocess
import time

import pandas as pd
import pytest

import analysis
import testbed
from analysis.storage.directory import Directory
from tests.conftest import TESTBED
from tests.support.paths import PROJECT_ROOT
from topologies.errors import InputError

EXPERIMENT = {"workload": "tests.support.computing:Computing", "matrix": {"level": [1, 2, 3]}}
IDENTITY = ["trial", "group", "level", "repeat", "seed", "side"]


@pytest.fixture
def experiment(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(PROJECT_ROOT))
    (tmp_path / "e.yaml").write_text(json.dumps(EXPERIMENT))
    return tmp_path / "e.yaml"


def test_results_are_not_overwritten_and_manifest_reruns(tmp_path):
    first = testbed.run(EXPERIMENT, tmp_path / "a")
    with pytest.raises(InputError, match="never overwritten"):
        testbed.run(EXPERIMENT, tmp_path / "a")
    second = testbed.run(tmp_path / "a" / "manifest.json", tmp_path / "b")
    assert len(first.trials) == len(first.tables["extra"]) == 18
    pd.testing.assert_frame_equal(first.trials[IDENTITY], second.trials[IDENTITY])


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can change a file's owner")
def test_results_belong_to_sudo_user(tmp_path, monkeypatch):
    monkeypatch.setenv("SUDO_UID", "1234")
    monkeypatch.setenv("SUDO_GID", "5678")
    testbed.run(EXPERIMENT, tmp_path / "new" / "r", {"repeats": 1})
    owners = {path.name: (path.stat().st_uid, path.stat().st_gid) for path in tmp_path.rglob("*")}
    assert {"new", "r", "trials.csv", "report.html"} <= owners.keys()
    assert set(owners.values()) == {(1234, 5678)}
    assert tmp_path.stat().st_uid == 0


def test_resume_refuses_changed_experiment(tmp_path):
    testbed.run(EXPERIMENT, tmp_path, {"repeats": 1})
    with pytest.raises(InputError, match="repeats: 1, then 2"):
        testbed.run(EXPERIMENT, tmp_path, {"repeats": 2}, resume=True)


def test_failed_trial_does_not_stop_other_trials(cli, experiment, tmp_path):
    result = cli("run", experiment, "--set", "level=-1,1", "--out", "r", status=3)
    assert "6 trials of plain" in result.stdout
    assert "a negative level" in (tmp_path / "r" / "report.html").read_text()
    assert list(analysis.load(tmp_path / "r").trials["valid"]) == [False] * 6 + [True] * 6
    assert "\x1b" not in result.stderr


def test_resume_after_repeated_kills_gives_all_trials(experiment, tmp_path):
    out, rng, kept = tmp_path / "r", random.Random(1), pd.DataFrame()
    settings = {"pause": 0.02, "repeats": 12}
    argv = [
        *TESTBED,
        "run",
        experiment,
        "--out",
        out,
        "--resume",
        *(f"--set={k}={v}" for k, v in settings.items()),
    ]
    for signal_number in (signal.SIGKILL, signal.SIGINT, signal.SIGKILL, signal.SIGTERM):
        with subprocess.Popen(argv, stderr=subprocess.PIPE, stdout=subprocess.DEVNULL) as run:
            assert b"trials" in run.stderr.readline()
            time.sleep(rng.uniform(0, 0.15))
            run.send_signal(signal_number)
            assert b"Traceback" not in run.stderr.read()
        loaded = analysis.load(out).trials
        assert len(loaded) > len(kept)
        kept = loaded
    resumed = testbed.run(out / "manifest.json", out, resume=True).trials
    uninterrupted = testbed.run(
        EXPERIMENT, tmp_path / "uninterrupted", settings | {"pause": 0}
    ).trials
    pd.testing.assert_frame_equal(resumed[IDENTITY], uninterrupted[IDENTITY])
    assert list(resumed.set_index("trial").loc[kept["trial"], "value_s"]) == list(kept["value_s"])
    assert sorted(os.listdir(out)) == sorted(os.listdir(tmp_path / "uninterrupted"))


def test_interrupted_merge_loses_and_duplicates_nothing(tmp_path, monkeypatch):
    def fail_on_trials(directory, name, content):
        if directory.path / name == tmp_path / "trials.csv":
            raise OSError(28, "No space left on device")
        write_atomically(directory, name, content)

    write_atomically = Directory.write_atomically
    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(Directory, "write_atomically", fail_on_trials)
        testbed.run(EXPERIMENT, tmp_path)
    before = analysis.load(tmp_path)
    after = testbed.run(EXPERIMENT, tmp_path, resume=True)
    assert len(before.tables["extra"]) == len(after.tables["extra"]) == 18
    pd.testing.assert_frame_equal(before.trials, after.trials)


def test_user_text_is_escaped(cli, experiment, tmp_path):
    text = "=<script>$x^$</script>"
    results = testbed.run(EXPERIMENT, tmp_path / "r", {"text": text, "title": text})
    cli("report", "r", "--figures", "svg", "--tables")
    assert set(results.trials["text"]) == {text}
    assert "<script>" not in (tmp_path / "r" / "report.html").read_text()
    assert f",'{text}," in (tmp_path / "r" / "trials.csv").read_text()
    assert (
        tmp_path / "r" / "tables" / "01-tests-support-computing-computing-t.csv"
    ).read_text() == f"text\n'{text}\n"
    assert len(list((tmp_path / "r" / "figures").glob("*.svg"))) == 1

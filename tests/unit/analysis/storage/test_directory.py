"""Ownership of result files, and links in a results directory."""

import os
import shutil

import pytest

import testbed
from testbed.cli.dispatch import dispatch

EXPERIMENT = {"workload": "tests.support.computing:Computing", "repeats": 2}
SUDO_UID = 1234


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    path = tmp_path_factory.mktemp("template")
    testbed.run(EXPERIMENT, path)
    return path


@pytest.fixture
def results_directory(template, tmp_path):
    return shutil.copytree(template, tmp_path / "stored")


@pytest.fixture
def sudo(monkeypatch):
    if os.geteuid():
        pytest.skip("changing the owner of a file needs root")
    monkeypatch.setenv("SUDO_UID", str(SUDO_UID))
    monkeypatch.setenv("SUDO_GID", str(SUDO_UID))


def list_chowned(directory):
    paths = [directory, *directory.rglob("*")]
    return {str(path.relative_to(directory)) for path in paths if path.lstat().st_uid == SUDO_UID}


def test_existing_output_directory_keeps_its_owner(sudo, tmp_path):
    testbed.run(EXPERIMENT, tmp_path)
    assert list_chowned(tmp_path) == set(os.listdir(tmp_path))


@pytest.mark.parametrize("exists", [False, True])
def test_results_parent_is_chowned_only_if_created(sudo, tmp_path, monkeypatch, exists):
    monkeypatch.chdir(tmp_path)
    if exists:
        (tmp_path / "results").mkdir()
    testbed.run(EXPERIMENT)
    expected = {str(path.relative_to(tmp_path)) for path in tmp_path.rglob("*")}
    assert list_chowned(tmp_path) == expected - ({"results"} if exists else set())


def test_report_and_resume_chown_only_new_files(sudo, results_directory):
    (results_directory / "tables").mkdir()
    for name in ("notes.txt", "tables/notes.txt"):
        (results_directory / name).touch()
    testbed.run(EXPERIMENT, results_directory, resume=True)
    assert dispatch(["report", str(results_directory), "--figures", "svg", "--tables"]) == 0
    assert list_chowned(results_directory) == {
        "report.html",
        "figures",
        "figures/01-tests-support-computing-computing-plain.svg",
        "tables/01-tests-support-computing-computing-t.csv",
    }


@pytest.mark.parametrize("create_link", [os.symlink, os.link])
def test_report_does_not_write_through_a_file_link(sudo, results_directory, tmp_path, create_link):
    (target := tmp_path / "target").write_text("unchanged")
    (results_directory / "report.html").unlink()
    for name in ("report.html", ".report.html.draft"):
        create_link(target, results_directory / name)
    assert dispatch(["report", str(results_directory)]) == 0
    assert (target.read_text(), target.stat().st_uid) == ("unchanged", 0)
    assert (results_directory / ".report.html.draft").exists()


def test_report_does_not_follow_a_directory_link(results_directory, tmp_path, capsys):
    (target := tmp_path / "target").mkdir()
    (results_directory / "tables").symlink_to(target)
    assert dispatch(["report", str(results_directory), "--tables"]) == 1
    assert str(results_directory / "tables") in capsys.readouterr().err
    assert os.listdir(target) == []

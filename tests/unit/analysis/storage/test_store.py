"""Damaged result files, and recovery from an interrupted run."""

import codecs
import json
import os
import shutil

import pandas as pd
import pytest

import analysis
import testbed
from analysis.storage import store
from testbed.cli.dispatch import dispatch
from testbed.runner import execution
from topologies.errors import InputError

EXPERIMENT = {"workload": "tests.support.computing:Computing", "repeats": 3}
MANIFEST_KEYS = [
    "format_version", "title", "started", "experiment", "folder", "files", "parts",
    "planned_trials", "seeds", "scale", "limits", "versions", "machines", "topology",
    "other_topologies", "topology_sources", "parts.0.notes", "machines.0.cpu", "topology.nodes",
    "experiment.seed", "limits.cpu_busy",
]  # fmt: skip


@pytest.fixture(scope="module")
def templates(tmp_path_factory):
    path = tmp_path_factory.mktemp("templates")
    testbed.run(EXPERIMENT, path / "merged")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(store, "merge_pending_groups", store.load)
        patch.setattr(execution, "STORE_INTERVAL_S", 0)
        testbed.run(EXPERIMENT, path / "unmerged")
    return path


@pytest.fixture
def merged(templates, tmp_path):
    return shutil.copytree(templates / "merged", tmp_path / "merged")


@pytest.fixture
def unmerged(templates, tmp_path):
    return shutil.copytree(templates / "unmerged", tmp_path / "unmerged")


def remove_checksums(directory):
    for path in directory.rglob("checksums.json"):
        path.unlink()


def remove_last_row(content):
    return b"".join(content.splitlines(keepends=True)[:-1])


def assert_reported(directory, file, capsys):
    for arguments in (["report", directory], ["compare", directory, directory]):
        assert dispatch(list(map(str, arguments))) == 2
        assert str(directory / file) in capsys.readouterr().err


@pytest.mark.parametrize("has_checksums", [True, False])
@pytest.mark.parametrize(
    ("file", "corrupt"),
    [
        ("trials.csv", lambda content: content + content.splitlines(keepends=True)[-1]),
        ("trials.csv", lambda content: content[:-2]),
        ("trials.csv", remove_last_row),
        ("trials.csv", lambda content: b""),
        ("extra.parquet", lambda content: content[:-20]),
        ("manifest.json", lambda content: content[:-20]),
    ],
)
def test_structural_damage_names_the_file(merged, capsys, file, corrupt, has_checksums):
    if not has_checksums:
        remove_checksums(merged)
    (merged / file).write_bytes(corrupt((merged / file).read_bytes()))
    assert_reported(merged, file, capsys)


def test_changed_parquet_value_is_detected(merged, capsys):
    content = (merged / "extra.parquet").read_bytes()
    old, new = ((seed).to_bytes(8, "little") for seed in (1001, 1009))
    (merged / "extra.parquet").write_bytes(content.replace(old, new))
    assert_reported(merged, "extra.parquet", capsys)


def test_changed_csv_value_is_detected(merged, capsys):
    (merged / "trials.csv").write_text(
        (merged / "trials.csv").read_text().replace(",1.0,", ",7.0,")
    )
    assert_reported(merged, "trials.csv", capsys)


@pytest.mark.parametrize("file", ["extra.parquet", "counters.parquet", "trials.csv"])
def test_missing_table_is_detected(merged, capsys, file):
    (merged / file).unlink()
    assert_reported(merged, file, capsys)


@pytest.mark.parametrize("key_path", MANIFEST_KEYS)
def test_missing_manifest_key_is_named(merged, key_path):
    parent = manifest = json.loads((merged / "manifest.json").read_text())
    *parent_keys, key = key_path.split(".")
    for parent_key in parent_keys:
        parent = parent[int(parent_key) if parent_key.isdecimal() else parent_key]
    del parent[key]
    (merged / "manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(InputError, match=rf"manifest\.json is damaged: .*`{key}`"):
        analysis.load(merged)


def test_crlf_and_byte_order_mark_are_not_damage(merged):
    expected, path = analysis.load(merged).trials, merged / "trials.csv"
    path.write_bytes(codecs.BOM_UTF8 + path.read_bytes().replace(b"\n", b"\r\n"))
    pd.testing.assert_frame_equal(analysis.load(merged).trials, expected)


def test_results_without_checksums_load(merged, unmerged):
    for directory in (merged, unmerged):
        remove_checksums(directory)
        results = analysis.load(directory)
        assert list(results.tables["extra"].sort_values("trial")["trial"]) == [1, 2, 3, 4, 5, 6]
        assert list(results.trials["seed"]) == [1001, 1001, 1002, 1002, 1003, 1003]


@pytest.mark.parametrize("has_checksums", [True, False])
@pytest.mark.parametrize(
    ("file", "corrupt"),
    [
        ("trials.csv", lambda content: b""),
        ("trials.csv", remove_last_row),
        ("extra.parquet", lambda content: content[:-20]),
    ],
)
def test_resume_reruns_only_the_damaged_group(unmerged, file, corrupt, has_checksums):
    before = analysis.load(unmerged).trials
    if not has_checksums:
        remove_checksums(unmerged)
    path = unmerged / "pending" / "2" / file
    path.write_bytes(corrupt(path.read_bytes()))
    with pytest.raises(InputError, match=rf"(?s)pending/2/{file}.*--resume"):
        analysis.load(unmerged)
    after = testbed.run(EXPERIMENT, unmerged, resume=True)
    is_rerun = after.trials["value_s"] != before["value_s"]
    assert list(is_rerun) == [False, False, True, True, False, False]
    assert len(after.tables["extra"]) == 6


@pytest.mark.parametrize("has_checksums", [True, False])
def test_directory_loads_before_every_rename(unmerged, monkeypatch, has_checksums):
    """A kill leaves one of these states. The resumed run merges twice."""

    def load_and_rename(*arguments, **options):
        results = analysis.load(unmerged)
        row_counts.append((len(results.trials), len(results.tables["extra"])))
        rename(*arguments, **options)

    if not has_checksums:
        remove_checksums(unmerged)
    shutil.rmtree(unmerged / "pending" / "2")
    row_counts, rename = [], os.replace
    monkeypatch.setattr(os, "replace", load_and_rename)
    testbed.run(EXPERIMENT, unmerged, resume=True)
    assert row_counts == sorted(row_counts)
    assert set(row_counts) == {(4, 4), (6, 6)}

"""The code that a report on untrusted results may import."""

import json
import shutil

import pytest

import analysis
import testbed
from testbed.cli.dispatch import dispatch
from testbed.runner.reporting import build_sections

EXPERIMENT = {"workload": "tests.support.computing:Computing", "repeats": 2}
MODULE_WITH_SIDE_EFFECT = "open({marker!r}, 'w').close()\n"
WORKLOAD_SOURCE = """
from analysis.findings import Section
from workloads.hadoop.policies import parse_policies
from workloads.workload import Workload

class Custom(Workload, frozen=True):
    @classmethod
    def findings(cls, part):
        if ":" in part.settings["text"]:
            parse_policies(part.settings["text"])
        return Section("Custom", [f"custom findings of {len(part.trials)} trials"])
"""


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    path = tmp_path_factory.mktemp("template")
    testbed.run(EXPERIMENT, path)
    return path


@pytest.fixture
def results_directory(template, tmp_path):
    return shutil.copytree(template, tmp_path / "stored")


def set_workload(directory, workload, text="plain"):
    manifest = json.loads((directory / "manifest.json").read_text())
    manifest["parts"][0]["workload"] = workload
    manifest["parts"][0]["settings"]["text"] = text
    manifest["folder"] = str(directory)
    (directory / "manifest.json").write_text(json.dumps(manifest))


@pytest.mark.parametrize(
    ("file", "search_path", "workload", "text"),
    [
        ("stored/case1.py", "stored", "case1:Custom", ""),
        ("stored/case2.py", ".", "stored.case2:Custom", ""),
        ("stored/case3/__init__.py", "stored", "case3.missing:Custom", ""),
        ("stored/nested/case4.py", "stored/nested", "case4:Custom", ""),
        ("other/case5.py", ".", "other.case5:Custom", ""),
        ("case6.py", ".", "case6:NotDeclared", ""),
        ("stored/case7.py", ".", "trusted_workload:Custom", "stored.case7:Custom"),
        ("case8.py", ".", "trusted_workload:Custom", "case8:Custom"),
    ],
)
def test_named_module_is_not_imported(
    results_directory, tmp_path, monkeypatch, file, search_path, workload, text
):
    shutil.copytree(results_directory, tmp_path / "other")
    marker = tmp_path / "marker"
    (tmp_path / file).parent.mkdir(exist_ok=True)
    (tmp_path / file).write_text(
        MODULE_WITH_SIDE_EFFECT.format(marker=str(marker)) + WORKLOAD_SOURCE
    )
    (tmp_path / "trusted_workload.py").write_text(WORKLOAD_SOURCE)
    monkeypatch.syspath_prepend(tmp_path / search_path)
    set_workload(results_directory, workload, text)
    assert dispatch(["report", str(results_directory)]) == 0
    assert not marker.exists()
    page = (results_directory / "report.html").read_text()
    assert "findings of this part are omitted" in page
    assert "All 4 trials are valid" in page


@pytest.mark.parametrize("arguments", [("report", "."), ("compare", ".", ".")])
def test_commands_import_nothing_from_the_working_results_directory(
    cli, results_directory, tmp_path, arguments
):
    marker = tmp_path / "marker"
    for module in ("custom", "numexpr", "nt"):  # pandas and pathlib try to import the last two
        source = MODULE_WITH_SIDE_EFFECT.format(marker=str(marker)) + WORKLOAD_SOURCE
        (results_directory / f"{module}.py").write_text(source)
    set_workload(results_directory, "custom:Custom")
    cli(*arguments, cwd=results_directory)
    assert not marker.exists()


def test_report_loads_a_workload_from_the_working_directory(cli, results_directory, tmp_path):
    (tmp_path / "custom.py").write_text(WORKLOAD_SOURCE)
    set_workload(results_directory, "custom:Custom")
    assert "custom findings of 4 trials" in cli("report", "stored").stdout


def test_report_follows_inheritance_and_reexports(results_directory, tmp_path, monkeypatch):
    (package := tmp_path / "user_package").mkdir()
    (package / "base.py").write_text(WORKLOAD_SOURCE)
    (package / "derived.py").write_text("from . import base\nclass Derived(base.Custom): pass\n")
    (package / "__init__.py").write_text("from .derived import Derived as Exported\n")
    monkeypatch.syspath_prepend(tmp_path)
    set_workload(results_directory, "user_package:Exported")
    (section,) = build_sections(analysis.load(results_directory)).values()
    assert section.sentences == ["custom findings of 4 trials"]

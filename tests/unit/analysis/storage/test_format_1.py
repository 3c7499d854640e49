"""Results that release 0.1.0 wrote must open, whole, in every later release.

`tests/data/format-1` is the unchanged output of that release, without its report. `findings.txt`
holds what it printed.
"""

import csv
import re
import shutil

import pyarrow.parquet
import pytest

import analysis
from testbed.runner.reporting import build_sections
from tests.support.helpers import plan_matrix
from tests.support.paths import PROJECT_ROOT
from topologies.errors import InputError

FIXTURE = PROJECT_ROOT / "tests" / "data" / "format-1"
NUMBER = r"\d+(?:[.,]\d+)*"


@pytest.fixture(scope="module")
def results():
    return analysis.load(FIXTURE)


def test_trials_have_the_stored_values(results):
    with (FIXTURE / "trials.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == len(results.trials) == 37
    for row, loaded in zip(rows, results.trials.to_dict("records"), strict=True):
        for column, text in row.items():
            value = loaded[column]
            if not text:
                assert value != value, column
            elif isinstance(value, str | bool):
                assert str(value) == text, column
            else:
                assert value == pytest.approx(float(text), rel=1e-12), column


def test_tables_have_the_stored_values(results):
    paths = sorted(FIXTURE.glob("*.parquet"))
    assert sorted(results.tables) == [path.stem for path in paths]
    for path in paths:
        loaded = pyarrow.Table.from_pandas(results.tables[path.stem], preserve_index=False)
        assert loaded.to_pylist() == pyarrow.parquet.read_table(path).to_pylist(), path.name


def test_findings_have_the_figures_of_the_first_release(results):
    sections = build_sections(results).values()
    text = " ".join(sentence for section in sections for sentence in section.sentences)
    expected = (FIXTURE / "findings.txt").read_text()
    decimals = {number for number in re.findall(NUMBER, expected) if "." in number}
    assert len(decimals) == 31
    assert decimals <= set(re.findall(NUMBER, text))


def test_report_is_written(cli, tmp_path):
    shutil.copytree(FIXTURE, tmp_path / "run")
    assert "All 37 trials are valid" in cli("report", "run").stdout
    assert (tmp_path / "run" / "report.html").read_text().count("<svg") > 20


def test_stored_experiment_keeps_its_loopback_rate():
    topology = plan_matrix(FIXTURE / "manifest.json", parts="locality").groups[0].topology
    assert topology.node("h1").loopback_bps == 2 * 56e9


def test_unknown_part_is_named(results):
    with pytest.raises(InputError, match="unknown part 'missing'"):
        results.part("missing")

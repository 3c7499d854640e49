import pytest

import analysis
import testbed
from testbed.runner.reporting import build_sections
from topologies.errors import InputError

EXPERIMENT = {"workload": "tests.support.computing:Computing", "matrix": {"level": [1, 2, 3]}}


def test_damaged_or_newer_results_raise_input_error(cli, tmp_path):
    assert "no results" in cli("report", ".", status=2).stderr
    testbed.run(EXPERIMENT, tmp_path / "r", {"repeats": 1})
    (tmp_path / "r" / "counters.parquet").write_text("x")
    with pytest.raises(InputError, match="damaged"):
        analysis.load(tmp_path / "r")
    (tmp_path / "r" / "manifest.json").write_text('{"format_version": 99}')
    with pytest.raises(InputError, match="later release"):
        analysis.load(tmp_path / "r")


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda text: text[: text.rindex(",True")], "is truncated"),
        (lambda text: text[: text.rindex("\n", 0, -1) + 1], "lacks trials that"),
        (lambda text: text.replace(",", ";"), "has no column"),
        (lambda text: text.replace("value_s", "mine"), "value_s.*lack the column"),
    ],
)
def test_damaged_trials_table_gives_no_findings(tmp_path, damage, cause):
    testbed.run(EXPERIMENT, tmp_path, {"repeats": 1})
    (tmp_path / "checksums.json").unlink()
    (tmp_path / "trials.csv").write_text(damage((tmp_path / "trials.csv").read_text()))
    with pytest.raises(InputError, match=cause):
        build_sections(analysis.load(tmp_path))


def test_foreign_parquet_file_is_ignored(tmp_path):
    testbed.run(EXPERIMENT, tmp_path, {"repeats": 1}).trials[["level"]].to_parquet(
        tmp_path / "mine.parquet"
    )
    assert "mine" not in analysis.load(tmp_path).tables
    (tmp_path / "trials.csv").unlink()
    with pytest.raises(InputError, match=r"trials\.csv"):
        analysis.load(tmp_path)

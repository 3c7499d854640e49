"""The command that `analyze` prints, run as printed on the emulation."""

import json
import subprocess

import pytest
import yaml

import analysis
from tests.support.analyzed_fabrics import GOODPUT_BPS, build_short_trunk
from tests.support.helpers import get_public_data

pytestmark = [pytest.mark.slow, pytest.mark.timeout(500)]


def measure_threshold(output, working_directory):
    result = subprocess.run(
        ["sh", "-c", f"exec {output.splitlines()[-1]}"],
        cwd=working_directory,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    assert "a measured" in " ".join(result.stdout.split())
    (directory,) = (working_directory / "results").iterdir()
    (threshold_bps,) = analysis.load(directory).trials["threshold_bps"]
    return threshold_bps


def test_emulation_confirms_a_short_trunk(cli, tmp_path):
    (tmp_path / "fabric.yaml").write_text(yaml.dump(build_short_trunk()))
    output = cli("analyze", "fabric.yaml", "--out", "a report").stdout
    assert measure_threshold(output, tmp_path) == pytest.approx(GOODPUT_BPS * 17 / 36, rel=0.05)


def test_emulation_confirms_the_short_trunk_of_loginoff(cli, tmp_path):
    output = cli("analyze", get_public_data("ibnetdiscover/loginoff.txt"), "--out", "out").stdout
    assert "\n\n- Uneven cabling: ib1 has 3 cables to ib8" in output
    threshold = json.loads((tmp_path / "out/analysis.json").read_text())["confirmation"][
        "threshold"
    ]
    assert "ib1" in (threshold["link"]["node"], threshold["link"]["peer"])
    assert measure_threshold(output, tmp_path) == pytest.approx(threshold["load_bps"], rel=0.05)


def test_real_tables_of_plafrim(cli):
    dump, tables = map(get_public_data, ("ibnetdiscover/plafrim.txt", "forwarding/plafrim/ibroute"))
    data = json.loads(cli("analyze", f"{dump},tables={tables}", "--json").stdout)
    counts = [link["route_count"] for link in data["links"]]
    assert (len(counts), min(counts), max(counts), data["unrouted_pair_count"]) == (
        152,
        60,
        2646,
        0,
    )
    assert data["effective_bisection_bandwidth"] == pytest.approx(0.379, abs=0.01)

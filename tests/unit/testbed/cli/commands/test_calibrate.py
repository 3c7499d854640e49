"""From measurements through `calibrate` and a simulated run to the report's inputs."""

import json
from pathlib import Path

import pytest

import analysis
import testbed
from analysis.report.page import render_report
from testbed.cli.dispatch import dispatch
from testbed.runner.manifest import build_manifest
from tests.support.helpers import get_public_data, plan_matrix, simulate_parts
from tests.support.measurements import build_job, format_osu, format_rumen
from tests.support.paths import PROJECT_ROOT

LOGS = ("bw.out", "latency.out", "--host-local", "vms.out")


@pytest.fixture
def calibrate(tmp_path, monkeypatch, capsys):
    """Return a function that runs the command, and writes its output to site.yaml."""
    monkeypatch.chdir(tmp_path)
    Path("bw.out").write_text(format_osu())
    Path("vms.out").write_text(format_osu(rows="65536 1500.00"))
    Path("latency.out").write_text(format_osu("Latency", "Latency (us)", "0 2.00"))
    Path("jobs.json").write_text(format_rumen(build_job("a"), build_job("b", 100)))

    def run(*arguments, status=0):
        assert dispatch(["calibrate", *map(str, arguments)]) == status
        output = capsys.readouterr()
        Path("site.yaml").write_text(output.out)
        return output.err if status else output.out

    return run


def get_statuses(experiment="site.yaml", **settings):
    """Return the status of each input of `experiment`, by its name."""
    matrix = plan_matrix(experiment, backend="simulation", repeats=1, **settings)
    statuses = {}
    for entry in build_manifest(matrix)["inputs"]:
        statuses.setdefault(entry["name"], []).append(entry["status"])
    return {name: "+".join(values) for name, values in statuses.items()}


def test_json_figures(calibrate):
    result = json.loads(calibrate("jobs.json", *LOGS, "--json"))
    assert (result["bandwidth_bps"], result["latency_s"]) == (8e9, 2e-6)
    assert [
        (job["map_count"], job["reduce_count"], job["duration_s"]) for job in result["jobs"]
    ] == [(3, 1, 40)] * 2


def test_unusable_input_prints_no_yaml(calibrate):
    Path("failed.json").write_text(format_rumen(build_job(outcome="FAILED")))
    assert "it failed" in calibrate("bw.out", "failed.json", status=2)
    assert not Path("site.yaml").read_text()
    assert "unknown job 'c'" in calibrate("jobs.json", "--job", "c", status=2)


def test_calibrated_topology_has_the_measured_goodput(calibrate):
    calibrate(*LOGS)
    (part,) = simulate_parts("site.yaml", size="1GB", repeats=1).values()
    goodput = part.trials.groupby("locality")["throughput_bps"].mean()
    assert (goodput["rack"], goodput["host"]) == pytest.approx((8e9, 12e9), rel=1e-4)


@pytest.mark.parametrize("selection", [(), ("--job", "b")])
def test_job_definitions_reproduce_the_duration(calibrate, selection):
    calibrate("jobs.json", *selection)
    (part,) = simulate_parts("site.yaml", repeats=1).values()
    assert part.trials["job_s"].mean() == pytest.approx(40, abs=3)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, ("measured", "measured", "measured")),
        ({"topology": "site.yaml,k=6"}, ("measured", "measured", "measured")),
        ({"topology": "hadoop-virt,calibration=site.yaml"}, ("measured", "measured", "measured")),
        ({"topology.rate": "9Gbit"}, ("assumed", "measured", "measured")),
        ({"topology.rate": ["8.1307Gbit", "9Gbit"]}, ("measured+assumed", "measured", "measured")),
        ({"topology.mtu": 1500}, ("assumed", "assumed", "measured")),
        ({"topology.latency": "1us"}, ("measured", "measured", "assumed")),
        ({"loopback": 1}, ("measured", "assumed", "measured")),
        ({"topology": "default,loopback=54.5Gbit"}, ("published", "assumed", "published")),
        ({"topology": "default,rate=54.5Gbit,loopback=1Gbit"}, ("assumed", "assumed", "published")),
    ],
)
def test_overridden_topology_value_is_assumed(calibrate, settings, expected):
    calibrate(*LOGS)
    statuses = get_statuses(**settings)
    assert (statuses["Host links"], statuses["Loopback"], statuses["Latency"]) == expected


def test_edited_values_are_assumed(calibrate):
    text = calibrate("bw.out", "jobs.json", "--job", "a")
    edited = text.replace("map_rate: 10 MB/s", "map_rate: 11 MB/s", 1)
    Path("site.yaml").write_text(edited.replace("  rate: 8.1307", "  rate: 9", 1))
    statuses = get_statuses(size="1GB")
    assert {statuses[name] for name in ("Host links", "a: map_rate", "a: size")} == {"assumed"}
    assert {statuses[name] for name in ("a: reduce_rate", "a: maps", "a: job_start")} == {
        "measured"
    }


def test_built_in_job_statuses():
    statuses = get_statuses("hadoop-job", job=["sort", "cloudburst"], slow_start=0.05)
    assert statuses["sort: shuffle"] == statuses["replication"] == "published"
    assert statuses["sort: map_rate"] == statuses["cloudburst: shuffle"] == "assumed"
    assert statuses["slow_start"] == "assumed"


def test_only_recorded_compute_rates_are_published():
    statuses = get_statuses("hadoop-job", job=["terasort", "sort"], compute_rates="measured")
    assert (statuses["terasort: map_rate"], statuses["sort: map_rate"]) == ("published", "assumed")


def test_provenance_reaches_the_report_and_a_rerun(calibrate):
    Path("bw.out").rename("<b>.out")
    calibrate("<b>.out")
    results = testbed.run("site.yaml", "first", {"backend": "simulation", "repeats": 1})
    measured_table = (
        render_report(results, {}).partition("Measured inputs")[2].partition("</table>")[0]
    )
    assert "&lt;b&gt;.out (osu_bw" in measured_table
    Path("site.yaml").unlink()
    assert get_statuses("first/manifest.json")["Host links"] == "measured"


def test_format_1_report_claims_no_provenance():
    report = render_report(analysis.load(PROJECT_ROOT / "tests/data/format-1"), {})
    assert "do not record where their inputs came from" in report


@pytest.mark.parametrize(("job_number", "other_duration_s"), [(1205, 92.052), (1206, 99.375)])
def test_public_teragen_job_predicts_the_other(calibrate, job_number, other_duration_s):
    trace = get_public_data("rumen/2jobs2min-rumen-jh.json")
    calibrate(trace, "--job", f"job_1369942127770_{job_number}")
    (part,) = simulate_parts("site.yaml", repeats=1).values()
    assert part.trials["job_s"].mean() == pytest.approx(other_duration_s, rel=0.15)

"""Reports of simulated, emulated and mixed runs state where their figures come from."""

import html
from copy import deepcopy
from dataclasses import replace

import pandas as pd
import pytest

import analysis
import testbed
from analysis.findings import Chart, Section
from analysis.joining import join_sections
from analysis.report.page import render_report
from analysis.results import get_provenance
from testbed.runner.reporting import build_sections
from tests.support.paths import PROJECT_ROOT

TOPOLOGY = "leaf-spine,spines=1,leaves=2,hosts=2,vms=2"
SETTINGS_BY_WORKLOAD = {
    "locality": {"size": "16MB"},
    "contention": {"loads": [0.6, 1.0, 1.3], "step_length": 10},
    "traffic": {"pattern": "incast", "senders": 2},
    "hadoop-virt": {"job": "terasort", "size": "1GB"},
    "fault-tolerance": {"size": "1GB"},
    "replay": {"hotspots": "E", "r": [0.2, 1], "step_length": 10, "loads": [0.6, 1.2, 2]},
    "replay-stream": {"jobs": 20, "job_rate": 60},
}


def simulate(directory, workload, settings, **keys):
    experiment = {"topology": TOPOLOGY, "backend": "simulation", "workload": workload}
    return testbed.run(experiment | {"settings": settings} | keys, directory)


def render_text(results):
    """Return the report of `results` without findings, on one line."""
    return " ".join(html.unescape(render_report(results, {})).split())


@pytest.fixture(scope="module")
def simulated(tmp_path_factory):
    directory = tmp_path_factory.mktemp("simulated")
    return simulate(directory, "traffic", SETTINGS_BY_WORKLOAD["traffic"], repeats=2)


@pytest.fixture
def mixed(simulated):
    """Return a run whose makespans are 4 s and 6 s if emulated, and 3 s and 5 s if simulated."""
    computed = simulated.trials.assign(makespan_s=[3.0, 5.0])
    measured = computed.drop(columns="sharing").assign(
        trial=[3, 4], group=[3, 4], backend="emulation", makespan_s=[4.0, 6.0],
        scale=[100.0, 200.0], byte_scale=50.0,
    )  # fmt: skip
    manifest = deepcopy(simulated.manifest) | {"planned_trials": 4}
    manifest["parts"][0]["swept"] = ["backend"]
    tables = {
        name: pd.concat([table, table.assign(trial=table["trial"] + 2)], ignore_index=True)
        for name, table in simulated.tables.items()
    }
    return analysis.Results(manifest, pd.concat([computed, measured], ignore_index=True), tables)


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"backend": ["simulation", "simulation"]}, "computed"),
        ({"backend": ["emulation", "simulation"]}, "measured"),
        ({"backend": [None, "simulation"]}, "measured"),
        ({"trial": [1]}, "measured"),
    ],
)
def test_provenance_is_computed_only_if_every_trial_is_simulated(columns, expected):
    assert get_provenance(pd.DataFrame(columns)) == expected


@pytest.mark.parametrize("workload", SETTINGS_BY_WORKLOAD)
def test_simulated_report_claims_no_measurement(tmp_path, workload):
    matrix = {"sharing": ["max-min", "credit"]}
    results = simulate(tmp_path, workload, SETTINGS_BY_WORKLOAD[workload], repeats=1, matrix=matrix)
    page = (tmp_path / "report.html").read_text().replace("unless you measured it", "")
    assert [word for word in ("easured", "TCP", "emulat", "Data plane") if word in page] == []
    text = " ".join(build_sections(results)[workload].sentences)
    assert all(phrase in text for phrase in ("computed", "sharing max-min", "sharing credit"))
    assert "<code>sharing: credit</code>" in page


def test_simulated_report_describes_only_its_sharing_model(simulated):
    text = render_text(simulated)
    assert "Back end: simulation with max-min sharing (computed)." in text
    assert "<h3>The simulation</h3>" in text
    assert "sharing: credit" not in text


def test_report_of_first_release_describes_only_the_emulation():
    text = render_text(analysis.load(PROJECT_ROOT / "tests" / "data" / "format-1"))
    assert "<h3>The emulation</h3>" in text
    assert "Data plane linux, seed 1." in text
    assert "simulat" not in text


def test_report_without_network_describes_no_backend(tmp_path):
    text = render_text(testbed.run({"workload": "tests.support.computing:Computing"}, tmp_path))
    assert [word for word in ("emulat", "simulat", "Data plane") if word in text] == []


def test_mixed_report_describes_both_backends(mixed):
    mixed.manifest["experiment"]["parts"][0]["settings"]["switch"] = "ovs"
    text = render_text(mixed)
    assert "<h3>The emulation</h3>" in text
    assert "<h3>The simulation</h3>" in text
    assert "Rates were divided by 100 to 200 and bytes by 50;" in text
    assert "Data plane ovs in the emulation, seed 1." in text


def test_findings_are_computed_for_each_backend(mixed):
    section = build_sections(mixed)["traffic"]
    emulation_sentence, simulation_sentence = section.sentences
    assert emulation_sentence.startswith("In the emulation: ")
    assert "a measured 5 s" in emulation_sentence
    assert simulation_sentence.startswith("In the simulation: ")
    assert "a computed 4 s" in simulation_sentence
    assert len(section.method) == 1


def test_table_sets_backends_side_by_side(mixed):
    [row] = build_sections(mixed)["traffic"].tables[0].rows
    assert (row["Metric"], row["Difference"]) == ("makespan_s", "-20.0%")
    assert row["Emulation, measured"].startswith("5 s (")
    assert row["Simulation, computed"].startswith("4 s (")


def test_table_omits_repeat_that_is_invalid_on_one_backend(mixed):
    results = replace(mixed, trials=mixed.trials.assign(valid=[True, True, True, False]))
    [row] = build_sections(results)["traffic"].tables[0].rows
    assert row["Difference"] == "-25.0%"


def test_backend_without_valid_trial_has_no_findings(mixed):
    results = replace(mixed, trials=mixed.trials.assign(valid=[True, True, False, False]))
    section = build_sections(results)["traffic"]
    assert [table.title for table in section.tables] == ["Flows, computed, in the simulation"]


def test_corresponding_figures_are_adjacent():
    def build_section(*titles):
        return Section("", [], [Chart(title, "", "", []) for title in titles])

    section = join_sections({
        "in A": build_section("Extra", "Rate, measured", "Time"),
        "in B": build_section("Rate, computed", "Time"),
    })  # fmt: skip
    assert [figure.title for figure in section.figures] == [
        "Rate, measured, in A",
        "Rate, computed, in B",
        "Time, in A",
        "Time, in B",
        "Extra, in A",
    ]

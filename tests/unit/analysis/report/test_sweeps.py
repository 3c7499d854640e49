"""The columns of swept topology keys, and the figures over numeric sweeps."""

import math
from copy import deepcopy
from dataclasses import replace
from itertools import product

import pandas as pd
import pytest

import testbed
from analysis.comparison import compare_runs
from analysis.findings import Section
from analysis.report.plots import render_figure
from analysis.report.sweeps import MAX_FIGURES, Axis, add_sweep_figures
from analysis.results import Part
from testbed.runner.manifest import check_same_experiment
from testbed.runner.planning import plan_experiment
from testbed.runner.reporting import build_sections

pytestmark = pytest.mark.filterwarnings("error")

EXPERIMENT = {
    "topology": "leaf-spine,spines=1,leaves=2,hosts=1,vms=0,latency=0",
    "backend": "simulation",
    "workload": "traffic",
    "repeats": 2,
    "settings": {"pattern": "pairs", "pairs": [["n1", "n2"]], "size": "1GB"},
    "matrix": {"topology.rate": ["40Gbit", "10Gbit", "20Gbit"]},
}
PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"


@pytest.fixture(scope="module")
def run_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("sweep")


@pytest.fixture(scope="module")
def rate_sweep(run_directory):
    return testbed.run(EXPERIMENT, run_directory)


def build_figures(matrix, compute_metrics, section=None):
    """Return the sweep figures of two repeats of `matrix`, with metrics from `compute_metrics`."""
    rows = [
        dict(zip(matrix, values, strict=True)) | compute_metrics(*values) | {"seed": seed}
        for values in product(*matrix.values())
        for seed in (1, 2)
    ]
    part = Part("part", {}, list(matrix), {}, pd.DataFrame(rows), {})
    return add_sweep_figures(section or Section("", []), part, [], list(matrix)).figures


@pytest.mark.parametrize(
    ("key", "values", "column", "expected"),
    [
        ("topology.rate", ["QDR", "1GB/s"], "topology_rate_bps", [32e9, 8e9]),
        ("topology.uplink", [None, "5Gbit"], "topology_uplink_bps", [None, 5e9]),
        ("topology.latency", [0, "2ms"], "topology_latency_s", [0, 0.002]),
        ("topology.oversubscription", ["3:2", 4], "topology_oversubscription", [1.5, 4]),
        ("Topology.Hosts", ["1", 2], "topology_hosts", [1, 2]),
        ("topology.routing", ["static", "ECMP"], "topology_routing", ["static", "ecmp"]),
    ],
)
def test_column_of_topology_key(key, values, column, expected):
    matrix = plan_experiment(EXPERIMENT | {"matrix": {key: values}}, lambda spec: spec)
    assert matrix.parts[0]["swept"] == [column]
    assert [group.columns[column] for group in matrix.groups[::2]] == expected


def test_swept_topologies_have_column_without_swept_keys():
    sources = [EXPERIMENT["topology"], "fat-tree,vms=0"]
    axes = {"topology": sources, "topology.mtu": [1500, 9000]}
    matrix = plan_experiment(EXPERIMENT | {"matrix": axes}, lambda spec: spec)
    assert matrix.parts[0]["swept"] == ["topology_source", "topology_mtu"]
    assert {group.columns["topology_source"] for group in matrix.groups} == set(sources)


def test_makespan_curve_over_rate(rate_sweep):
    chart = build_sections(rate_sweep)["traffic"].figures[0]
    (curve,) = chart.series
    assert (chart.x_label, chart.y_label) == ("Topology rate (Gbit/s)", "Makespan (ms)")
    assert curve.x == [10, 20, 40]
    efficiency = (4092 - 52) / (4092 + 14)
    assert curve.y == pytest.approx([8000 / gbps / efficiency for gbps in curve.x], rel=1e-3)


def test_split_by_topology_ends_sweep_of_topology_key(rate_sweep):
    assert [part.swept for part in rate_sweep.part("traffic").split_by_topology()] == [[]] * 3


def test_run_without_topology_columns_compares_and_resumes(rate_sweep):
    manifest = deepcopy(rate_sweep.manifest)
    manifest["parts"][0]["swept"] = ["topology"]
    manifest["parts"][0]["columns"].remove("topology_rate_bps")
    trials = rate_sweep.trials.drop(columns="topology_rate_bps")
    old_run = replace(rate_sweep, manifest=manifest, trials=trials)
    check_same_experiment(manifest, rate_sweep.manifest)
    for a, b in ((old_run, rate_sweep), (rate_sweep, old_run)):
        comparison = compare_runs(a, b, 0.1)
        assert comparison.unmatched == []
        assert len({change.case for change in comparison.changes}) == 3
        assert {change.share for change in comparison.changes} == {0}


def test_compare_separates_rates_that_round_alike(rate_sweep):
    rates_bps = 1e12 + rate_sweep.trials["topology_rate_bps"] / 1e3
    run = replace(rate_sweep, trials=rate_sweep.trials.assign(topology_rate_bps=rates_bps))
    assert len({change.case for change in compare_runs(run, run, 0.1).changes}) == 3


@pytest.mark.usefixtures("rate_sweep")
def test_report_writes_png(cli, run_directory):
    cli("report", run_directory, "--figures", "PNG")
    (path,) = run_directory.glob("figures/*makespan-by-topology-rate.png")
    assert path.read_bytes().startswith(PNG_SIGNATURE)


@pytest.mark.parametrize(
    ("column", "values", "label", "is_log"),
    [
        ("senders", [1, 2, 4, 8], "Senders", True),
        ("senders", list(range(1, 11)), "Senders", False),
        ("offset", [-1, 1, 10, 100], "Offset", False),
        ("size_bytes", [1e3, 1e6, 1e9], "Size (MB)", True),
        ("delay_s", [0, 1e-6, 1e-5, 1e-4], "Delay (us)", True),
        ("delay_s", [0], "Delay (us)", False),
    ],
)
def test_axis(column, values, label, is_log):
    axis = Axis.from_column(pd.DataFrame({column: values}), column)
    assert (axis.label, axis.is_log) == (label, is_log)


def test_two_numeric_keys_give_family_of_curves():
    (chart,) = build_figures({"a": [3, 2], "b": [0, 1, 2, 100]}, lambda a, b: {"score": a * b})
    assert [(curve.label, curve.y) for curve in chart.series] == [
        ("a 2", [0, 2, 4, 200]),
        ("a 3", [0, 3, 6, 300]),
    ]
    assert render_figure(chart, "png").startswith(PNG_SIGNATURE)


def test_large_grid_gives_heatmap():
    (heatmap,) = build_figures(
        {"a": range(1, 10), "b": range(1, 11)},
        lambda a, b: {"score": math.nan if a == b == 1 else 100 * a + b},
    )
    assert heatmap.cells.shape == (9, 10)
    assert (heatmap.labels.loc["1", "1"], heatmap.labels.loc["7", "10"]) == ("", "710")
    assert render_figure(heatmap, "png").startswith(PNG_SIGNATURE)


def test_backends_are_never_averaged():
    (chart,) = build_figures(
        {"n": [1, 2], "backend": ["emulation", "simulation"]},
        lambda n, backend: {"score": n + 10 * (backend == "simulation")},
    )
    assert [curve.y for curve in chart.series] == [[1, 2], [11, 12]]
    assert "measured in the emulation, computed in the simulation" in chart.caption


def test_further_keys_give_limited_number_of_figures():
    matrix = {"n": [1, 2], "name": [f"v{index}" for index in range(30)]}
    figures = build_figures(matrix, lambda n, name: {"score": n * int(name[1:])})
    assert len(figures) == MAX_FIGURES
    assert (figures[7].title, figures[7].series[0].y) == ("Score by n, name v7", [7, 14])


def test_invalid_times_are_omitted():
    (chart,) = build_figures({"n": [1, 2, 3]}, lambda n: {"wall_s": n, "times_valid": n != 2})
    assert chart.series[0].x == [1, 3]


def test_default_metrics():
    figures = build_figures(
        {"n": [1, 2]},
        lambda n: {"count": 3 * n, "job_s": n, "copy_s": n, "fixed_s": 1, "ideal_s": 2 * n},
    )
    assert [figure.title for figure in figures] == ["Job by n", "Count by n"]


@pytest.mark.parametrize(
    ("values", "section"),
    [
        (["a", "b"], None),
        ([True, False], None),
        ([1], None),
        ([1, 2], Section("", [], plotted_columns=["n"])),
        ([1, 2], Section("", [], sweep_metrics={})),
    ],
)
def test_no_figures(values, section):
    assert not build_figures({"n": values}, lambda _: {"score": 1}, section)


def test_workload_without_numeric_metric_has_no_figures():
    assert not build_figures({"n": [1, 2]}, lambda _: {"text": "a"})

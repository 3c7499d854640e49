"""Utilization in `trials.csv` and in the report, from the same counter samples."""

import numpy as np
import pandas as pd
import pytest

from analysis.report.utilization import build_utilization_figures
from analysis.results import Results
from testbed.backends.counter_series import CounterSeries
from testbed.control.counters import FIELDS, TX_BYTES
from topologies.parsing.spec import to_builtins
from topologies.sources import load

TOPOLOGY = load("leaf-spine,spines=0,leaves=1,hosts=2,vms=0,rate=8Gbit")


def build_series(time_s, total_gigabytes):
    """Return a series in which the first port, of 1 GB/s, has sent `total_gigabytes` at `time_s`."""
    counts = np.zeros((len(time_s), len(TOPOLOGY.ports), len(FIELDS)))
    counts[:, 0, TX_BYTES] = 1e9 * np.array(total_gigabytes)
    return CounterSeries(TOPOLOGY, np.array(time_s, float), counts, np.full(counts.shape[:2], 8e9))


def test_burst_does_not_raise_utilization_above_one():
    series = build_series([0, 1, 2], [0, 1.025, 2.025])
    assert series.compute_metrics(2)["busiest_use"] == pytest.approx(1)
    assert series.compute_metrics(2)["host_tier_bytes"] == 2.025e9


def test_bytes_after_end_of_trial_count_with_their_time():
    assert build_series([0, 1, 2], [0, 0.8, 1.6]).compute_metrics(1)["busiest_use"] == 0.8


def test_chart_conserves_bytes_across_burst_and_stopped_clock():
    series = build_series([0, 1, 1, 2, 2.001, 3], [0, 1.22, 1.3, 1.5, 1.6, 1.75])
    columns = {"trial": 1, "group": 1, "part": "p", "valid": True, "topology": TOPOLOGY.name}
    manifest = {
        "topology": to_builtins(TOPOLOGY),
        "other_topologies": [],
        "parts": [{"name": "p", "settings": {}, "swept": []}],
    }
    trials = pd.DataFrame([columns | series.compute_metrics(3)])
    results = Results(manifest, trials, {"counters": series.to_table().assign(trial=1)})
    (line,) = build_utilization_figures(results, results.part("p")).time_chart.series
    assert line.x == [0, 1, 2, 3]
    assert line.y[1:] == pytest.approx([100, 50, 25])

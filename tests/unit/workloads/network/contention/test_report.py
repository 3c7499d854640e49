"""Findings of the `contention` workload on ideal links."""

import pytest

from tests.support.helpers import simulate_parts
from workloads.network.contention.report import select_contention_steps
from workloads.network.contention.workload import Contention
from workloads.network.ramp import find_thresholds


def test_thresholds_match_queueing_theory():
    part = simulate_parts(
        "contention", bottleneck="core", step_length=1500, loads=[0.4, 0.6, 0.97, 1.0], repeats=2
    )
    rows = Contention.findings(part["contention"]).tables[0].rows
    assert [row["Theory, computed"] for row in rows] == ["98.4%", "49.2%"]
    measured = [float(row["Share in the trials, measured"].partition("%")[0]) for row in rows]
    assert measured == pytest.approx([98.4, 49.2], abs=2.5)


def test_threshold_is_not_interpolated_between_distant_steps():
    part = simulate_parts(
        "contention", bottleneck="host", arrivals="paced", loads=[0.1, 3], step_length=10
    )
    sentence = Contention.findings(part["contention"]).sentences[0]
    assert "unresolved. It lies between 10.0% and 98.4%; the steps are too far apart" in sentence


def simulate_short_ramp(**settings):
    defaults = {"bottleneck": "host", "arrivals": "paced", "step_length": 20, "repeats": 2}
    return simulate_parts("contention", **defaults | settings)["contention"]


@pytest.mark.parametrize(
    "settings",
    [
        {"factor": 5},
        {"factor": 2},
        {"bottleneck": "rack", "topology": "leaf-spine,spines=1,hosts=4,uplink=109Gbit"},
    ],
    ids=str,
)
def test_paced_threshold_equals_goodput(settings):
    (row,) = Contention.findings(simulate_short_ramp(**settings)).tables[0].rows
    assert row["Share in the trials, measured"] == "98.4% (98.4% to 98.4%)"  # 4040 / 4106


def test_threshold_is_limited_to_throughput_of_overloaded_steps():
    part = simulate_short_ramp(factor=5)
    part.trials["carried_bps"] *= 0.9
    assert "which is 88.6% (95% interval" in Contention.findings(part).sentences[0]


@pytest.mark.parametrize("factor", [1.2, 2, 5])
def test_default_poisson_steps_find_the_threshold_of_a_fine_ramp(factor):
    settings = {"arrivals": "poisson", "factor": factor, "step_length": 100, "repeats": 4}
    fine_loads = [percent / 100 for percent in range(5, 115, 5)]
    default, fine = (
        find_thresholds(
            select_contention_steps(simulate_short_ramp(**settings, **extra).trials), factor
        )
        for extra in ({}, {"loads": fine_loads})
    )
    assert [ramp.load for ramp in default] == pytest.approx([ramp.load for ramp in fine], abs=0.04)

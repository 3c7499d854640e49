from functools import partial

import pandas as pd
import pytest

from topologies.model import TIERS
from topologies.parsing.spec import convert
from topologies.sources import load
from workloads.hadoop.check.modelled import run_model
from workloads.hadoop.check.report import compare_tier_bytes
from workloads.hadoop.check.workload import HadoopCheck
from workloads.memory import MemoryLab

EIGHT_WORKERS = load("leaf-spine,spines=1,leaves=2,hosts=2,vms=2")


def compute_model_metrics(**settings):
    work = convert({"blocks": 256} | settings, HadoopCheck).create_scenario(EIGHT_WORKERS)
    outcomes = [MemoryLab(EIGHT_WORKERS).run(partial(run_model, work, seed)) for seed in range(2)]
    return pd.DataFrame(outcome.metrics for outcome in outcomes)


def test_comparison_distinguishes_placement_policies():
    aware, stock = compute_model_metrics(), compute_model_metrics(node_groups=False)
    assert (aware["shared_host_share"] == 0).all()
    assert stock["shared_host_share"].mean() == pytest.approx(1 / 3, abs=0.07)
    assert all(comparison.is_within_tolerance for comparison in compare_tier_bytes(aware, aware))
    differing = {
        (comparison.step, comparison.tier)
        for comparison in compare_tier_bytes(aware, stock)
        if not comparison.is_within_tolerance
    }
    assert {("write", "loopback"), ("write", "host"), ("read", "loopback")} <= differing
    assert ("write", "rack") not in differing


@pytest.mark.parametrize(("real_bytes", "is_explained"), [(130, True), (140, False)])
def test_sampling_error_is_two_standard_errors_of_the_difference(real_bytes, is_explained):
    """The model's deviation is 14.1, so the sampling error is 2 x 14.1 x sqrt(1 + 1/2) = 34.6."""
    columns = {f"sort_{tier}_bytes": 0 for tier in TIERS} | {"sort_data_bytes": 100}
    real = pd.DataFrame(columns | {"sort_loopback_bytes": [real_bytes]})
    model = pd.DataFrame(columns | {"sort_loopback_bytes": [90, 110]})
    (comparison,) = compare_tier_bytes(real, model)
    assert not comparison.is_within_tolerance
    assert comparison.is_within_sampling_error == is_explained

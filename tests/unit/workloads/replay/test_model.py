"""The paper's equations, against exact values."""

import pytest

from tests.support.replay import REFERENCE_CASES, build_curve
from workloads.replay import model
from workloads.replay.hotspots import classify_curve
from workloads.replay.packing import Packing


@pytest.mark.parametrize(
    ("hotspot_class", "shoulder", "job_count", "transfers_per_window", "ttc"), REFERENCE_CASES
)
def test_model_matches_reference_values(
    hotspot_class, shoulder, job_count, transfers_per_window, ttc
):
    curve = build_curve(shoulder)
    assert classify_curve(curve[::-1]) == hotspot_class
    assert model.hadoop_volume(curve, 0.1) == pytest.approx(0.1 * job_count)
    assert model.replay_volume(curve) == 100
    assert Packing().compute_expected_transfers(curve) == pytest.approx(
        transfers_per_window, abs=5e-5
    )
    assert model.expected_replay_ttc(curve, 100) == pytest.approx(ttc)
    assert model.break_even(curve, "bursts") == pytest.approx(100 / job_count)
    assert model.break_even(curve, "stream") == pytest.approx(transfers_per_window / 10, abs=5e-6)


def test_volumes_are_weighted_by_shard_size():
    assert model.hadoop_volume([3, 1], 0.5, [10, 100]) == 65
    assert model.replay_volume([3, 1, 0], [10, 100, 7]) == 110


def test_first_past_uses_exact_arithmetic():
    assert model.first_past(100, 0.1) == 1001
    assert model.first_past(0.3, 0.1) == 4
    assert model.first_past(2.5) == 3


def test_burst_break_even_with_cap_and_cache():
    assert model.break_even([25, 4, 1], "bursts", Packing(cap=10)) == 5 / 30
    assert model.break_even([1, 25, 4], "bursts", Packing(cache=1)) == 2 / 30

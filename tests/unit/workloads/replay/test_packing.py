"""The packing of jobs into batches."""

import numpy as np
import pytest

from tests.support.replay import build_curve
from workloads.replay.hotspots import sample_requests
from workloads.replay.model import break_even
from workloads.replay.packing import Packing, ShardJob

JOBS = [ShardJob(0, 7), ShardJob(0.1, 7), ShardJob(0.15, 0), ShardJob(0.2, 7), ShardJob(0.3, 7)]


def list_batches(**settings):
    batches = Packing(**settings).pack_jobs(JOBS)
    return [(round(batch.ready_s, 6), batch.job_indices) for batch in batches]


def test_jobs_are_packed_by_shard_and_window():
    assert list_batches(window=4) == [(0.2, [0, 1, 3]), (0.2, [2]), (0.3, [4])]
    assert list_batches(cap=3) == [(0.3, [0, 1, 3]), (0.3, [4]), (0.3, [2])]
    assert list_batches(window_s=0.3) == [(0.3, [0, 1, 3]), (0.3, [2]), (0.6, [4])]
    assert list_batches(window_s=0.1)[-1] == (0.4, [4])
    assert [batch.is_cached for batch in Packing(cache=1).pack_jobs(JOBS)] == [False, True]


@pytest.mark.parametrize("packing", [Packing(), Packing(50, cap=10), Packing(20, cap=2, cache=3)])
def test_expected_transfers_match_long_stream(packing):
    curve = build_curve([25] * 40)
    shards = sample_requests(curve, 50_000, np.random.default_rng(1)).tolist()
    expected = break_even(curve, "stream", packing)
    assert packing.count_transfers(shards) / len(shards) == pytest.approx(expected, rel=0.015)

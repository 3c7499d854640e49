"""The vectorized simulation, against a job-by-job one."""

import numpy as np
import pytest

from workloads.replay.analytic.simulation import simulate_runs
from workloads.replay.hotspots import sample_requests
from workloads.replay.model import expected_replay_ttc

CURVE = np.array([40, 9, 3, 1, 1])
THRESHOLD = 5
WINDOW = 4


def simulate_hadoop_bursts(rng):
    """Return one TTC at r = 0.1."""
    job_count = 0
    while job_count / 10 <= THRESHOLD:
        job_count += rng.choice(CURVE)
    return job_count


def simulate_replay_stream(rng):
    """Return one TTC."""
    batches = set()
    for index, shard in enumerate(sample_requests(CURVE, 100, rng)):
        batches.add((index // WINDOW, shard))
        if len(batches) > THRESHOLD:
            return index + 1
    raise AssertionError(f"100 jobs did not exceed the threshold of {THRESHOLD} transfers")


def test_runs_match_job_by_job_simulation():
    rng = np.random.default_rng(1)
    runs = simulate_runs({"E": [CURVE] * 20}, [0.1], [THRESHOLD], WINDOW, 10_000, 1)
    assert runs["hadoop_bursts"].between(51, 50 + 40).all()
    assert (runs["hadoop_stream"] == 51).all()
    expected = {
        "replay_bursts": expected_replay_ttc(CURVE, THRESHOLD),
        "hadoop_bursts": np.mean([simulate_hadoop_bursts(rng) for _ in range(2000)]),
        "replay_stream": np.mean([simulate_replay_stream(rng) for _ in range(2000)]),
    }
    assert runs[list(expected)].mean().to_dict() == pytest.approx(expected, rel=0.025)

"""The paper's simulation: many runs, each with a class, a curve, an r and a threshold C.

The runs of one curve share one long random sequence, and each starts at a random index in it. Every
run is therefore an exact sample of the process, at the cost of one binary search.
"""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from workloads.replay.hotspots import HotspotClass, PopularityCurve, sample_requests
from workloads.replay.model import READINGS, first_past

type CountPerRun = NDArray[np.int64]

BURST_START_RANGE = 4096
"""A run in bursts starts at one of this many bursts."""
STREAM_START_RANGE = 1024
"""A run in a stream starts at a window boundary within about this many jobs."""


def simulate_runs(
    curves: Mapping[HotspotClass, Sequence[PopularityCurve]],
    r_values: Sequence[float],
    thresholds: Sequence[float],
    window: int,
    run_count: int,
    seed: int,
) -> pd.DataFrame:
    """Return `run_count` rows, each with a TTC column for each platform and reading.

    Runs cycle through the classes and their `curves`, and draw from `r_values` and `thresholds`
    with `seed`. Replay packs a stream in windows of `window` jobs.
    """
    rng = np.random.default_rng(seed)
    r_indices = rng.integers(len(r_values), size=run_count)
    threshold_indices = rng.integers(len(thresholds), size=run_count)
    job_count_grid = [[first_past(threshold, r) for threshold in thresholds] for r in r_values]
    job_counts = np.array(job_count_grid)[r_indices, threshold_indices]
    transfer_counts = np.array(list(map(first_past, thresholds)))[threshold_indices]

    interleaved_curves = [curve for row in zip(*curves.values(), strict=True) for curve in row]
    hadoop_bursts, replay_bursts, replay_stream = np.zeros((3, run_count), np.int64)
    for index, curve in enumerate(interleaved_curves[:run_count]):
        runs = slice(index, None, len(interleaved_curves))
        hadoop_bursts[runs], replay_bursts[runs] = _simulate_bursts(
            curve, job_counts[runs], transfer_counts[runs], rng
        )
        replay_stream[runs] = _simulate_replay_stream(curve, transfer_counts[runs], window, rng)
    columns = {
        "hotspots": np.resize(list(curves), run_count),
        "r": np.array(r_values)[r_indices],
        "threshold": np.array(thresholds)[threshold_indices],
        "hadoop_bursts": hadoop_bursts,
        "replay_bursts": replay_bursts,
        "hadoop_stream": job_counts,
        "replay_stream": replay_stream,
    }
    return pd.DataFrame(columns)


def _simulate_bursts(
    curve: PopularityCurve,
    job_counts: CountPerRun,
    transfer_counts: CountPerRun,
    rng: np.random.Generator,
) -> tuple[CountPerRun, CountPerRun]:
    """Return Hadoop's and Replay's TTC, if they exceed C at `job_counts` and `transfer_counts`."""
    starts = rng.integers(BURST_START_RANGE, size=len(job_counts))
    hadoop_burst_count = round(1.05 * job_counts.max() / curve.mean())
    chunk_size = BURST_START_RANGE + max(int(transfer_counts.max()), hadoop_burst_count)
    total_jobs = np.zeros(1, np.int64)  # cumulative, by burst
    while len(total_jobs) == 1 or total_jobs[-1] < (total_jobs[starts] + job_counts).max():
        chunk = curve[rng.integers(len(curve), size=chunk_size)].cumsum()
        total_jobs = np.concatenate([total_jobs, total_jobs[-1] + chunk])
    jobs_at_start = total_jobs[starts]
    hadoop_ends = np.searchsorted(total_jobs, jobs_at_start + job_counts)
    replay_ends = starts + transfer_counts
    return total_jobs[hadoop_ends] - jobs_at_start, total_jobs[replay_ends] - jobs_at_start


def _simulate_replay_stream(
    curve: PopularityCurve, transfer_counts: CountPerRun, window: int, rng: np.random.Generator
) -> CountPerRun:
    """Return Replay's TTC. A job causes a transfer if it is its window's first for its shard."""
    start_window_count = math.ceil(STREAM_START_RANGE / window)
    starts = window * rng.integers(start_window_count, size=len(transfer_counts))
    chunk_size = window * (start_window_count + int(transfer_counts.max()) // window + 1)
    total_sent = np.zeros(1, np.int64)  # cumulative transfers, by job
    while len(total_sent) == 1 or total_sent[-1] < (total_sent[starts] + transfer_counts).max():
        shards = sample_requests(curve, chunk_size, rng)
        batch_keys = np.arange(chunk_size) // window * len(curve) + shards
        chunk = (~pd.Index(batch_keys).duplicated()).cumsum()
        total_sent = np.concatenate([total_sent, total_sent[-1] + chunk])
    return np.searchsorted(total_sent, total_sent[starts] + transfer_counts) - starts


def summarize_runs(runs: pd.DataFrame) -> pd.DataFrame:
    """Aggregate `runs` into a row for each reading, class, r and C."""
    tables = []
    for reading in READINGS:
        hadoop_ttc, replay_ttc = runs[f"hadoop_{reading}"], runs[f"replay_{reading}"]
        cells = runs.assign(
            hadoop=hadoop_ttc,
            replay=replay_ttc,
            hadoop_wins=hadoop_ttc > replay_ttc,
            replay_wins=replay_ttc > hadoop_ttc,
            overshoot=hadoop_ttc / runs["hadoop_stream"],
        ).groupby(["hotspots", "r", "threshold"], as_index=False)
        table = cells.agg(
            runs=("hadoop", "size"),
            overshoot=("overshoot", "mean"),
            hadoop_wins=("hadoop_wins", "sum"),
            replay_wins=("replay_wins", "sum"),
            hadoop_least=("hadoop", "min"),
            hadoop_mean=("hadoop", "mean"),
            hadoop_most=("hadoop", "max"),
            replay_least=("replay", "min"),
            replay_mean=("replay", "mean"),
            replay_most=("replay", "max"),
        )
        tables.append(table.assign(reading=reading))
    return pd.concat(tables, ignore_index=True)

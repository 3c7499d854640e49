"""The paper's analytic model: traffic, time till contention (TTC) and the break-even r.

TTC is the number of jobs admitted when traffic first exceeds C, in shards of size 1. The paper has
two possible readings:

bursts  a shard is chosen uniformly, and all its jobs arrive at once
stream  single jobs choose their shards in proportion to popularity, and are packed in windows
"""

from fractions import Fraction
from typing import Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from workloads.replay.hotspots import sort_descending
from workloads.replay.packing import Packing

ModelReading = Literal["bursts", "stream"]

READINGS: tuple[ModelReading, ...] = get_args(ModelReading)
PAPER_R_VALUES = (0.001, 0.005, 0.01, 0.05, 0.1, 0.2, 0.5)
HIGH_R_VALUES = (0.7, 0.85, 1.0)
"""Above the paper's values, in the range of a stream's break-even."""
PAPER_PACKING = Packing()


def hadoop_volume(curve: ArrayLike, r: float, sizes: ArrayLike = 1) -> float:
    """Compute equation 1: every job in `curve` sends `r` times its shard's entry in `sizes`."""
    return float(r * np.sum(np.asarray(curve, float) * np.asarray(sizes)))


def replay_volume(curve: ArrayLike, sizes: ArrayLike = 1) -> float:
    """Compute equation 2: the sum of `sizes` over the shards that `curve` requests."""
    return float(np.sum((np.asarray(curve) > 0) * np.asarray(sizes, float)))


def break_even(curve: ArrayLike, reading: ModelReading, packing: Packing = PAPER_PACKING) -> float:
    """Return Replay's transfers per job for `curve`, under `reading` and `packing`.

    Replay sends fewer bytes than Hadoop exactly when r exceeds this value.
    """
    if reading == "stream":
        return packing.compute_expected_transfers(curve) / packing.window
    request_counts = sort_descending(curve)
    max_batch_size = packing.cap or request_counts[0]
    transfer_counts = np.ceil(request_counts[packing.cache :] / max_batch_size)
    return float(transfer_counts.sum() / request_counts.sum())


def first_past(threshold: float, each: float = 1) -> int:
    """Return the smallest number of transfers of size `each` whose sum exceeds `threshold`.

    With `each` = r this is Hadoop's TTC in a stream, and its minimum TTC in bursts.
    """
    return Fraction(str(threshold)) // Fraction(str(each)) + 1  # in floats, 100 // 0.1 is 999


def expected_replay_ttc(curve: ArrayLike, threshold: float) -> float:
    """Return Replay's expected TTC in bursts, for `curve` and C = `threshold`."""
    return first_past(threshold) * float(np.mean(np.asarray(curve)))

"""The time for which ports transmit, from samples of their byte counters."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.float64]


class BusyTime(NamedTuple):
    """The transmission times of ports. Together they account for every counted byte."""

    busy_s: Floats
    """By sample interval and port. It is at most the interval's length."""
    backlog_s: Floats
    """By port: the time that it needs after the last sample, at its last rate."""

    @property
    def total_s(self) -> Floats:
        """By port: the time that all its bytes take."""
        total_s: Floats = self.busy_s.sum(axis=0) + self.backlog_s
        return total_s

    def compute_utilization(self, duration_s: float) -> Floats:
        """Return each port's busy fraction of `duration_s`, extended by the port's backlog.

        `duration_s` is positive, and covers all sample intervals.
        """
        utilization: Floats = self.total_s / (duration_s + self.backlog_s)
        return utilization.clip(max=1)  # the sum of the intervals has a rounding error


def compute_busy_time(intervals_s: Floats, sent_bytes: Floats, rates_bps: Floats) -> BusyTime:
    """Return the busy time for `sent_bytes` at `rates_bps`, by interval of `intervals_s` and port.

    A counter can be ahead of its link: a shaper counts a burst or a segment at once, and a port is
    read slightly before or after the sample's time. Bytes beyond an interval's capacity are
    therefore carried over into the next interval, in which a link would transmit them.
    """
    busy_s = np.zeros(sent_bytes.shape)
    backlog_bits, backlog_s = np.zeros((2, sent_bytes.shape[1]))
    for index, interval_s in enumerate(intervals_s):
        required_s = (backlog_bits + 8 * sent_bytes[index]) / rates_bps[index]
        busy_s[index] = np.minimum(required_s, interval_s)
        backlog_s = required_s - busy_s[index]
        backlog_bits = backlog_s * rates_bps[index]
    return BusyTime(busy_s, backlog_s)


def compute_busy_time_of_samples(
    time_s: Floats, total_bytes: Floats, rates_bps: Floats
) -> BusyTime:
    """Return the busy time between the samples at `time_s`.

    `total_bytes` (cumulative, NaN where unknown) and `rates_bps` (since the previous sample) are by
    sample and port.
    """
    known_bytes = np.maximum.accumulate(np.nan_to_num(total_bytes), axis=0)
    return compute_busy_time(np.diff(time_s), np.diff(known_bytes, axis=0), rates_bps[1:])

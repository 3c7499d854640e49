"""Busy time from counter samples."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from analysis.busy_time import compute_busy_time, compute_busy_time_of_samples


def to_column(values):
    return np.array(values, float)[:, np.newaxis]


def test_backlog_is_transmitted_at_new_rate():
    busy_time = compute_busy_time(np.ones(2), to_column([1200, 0]), to_column([8000, 4000]))
    assert list(busy_time.busy_s[:, 0]) == pytest.approx([1, 0.4])
    assert busy_time.compute_utilization(2) == pytest.approx([0.7])


def test_backlog_after_last_sample_extends_duration():
    busy_time = compute_busy_time(np.ones(2), to_column([0, 2000]), to_column([8000, 8000]))
    assert busy_time.compute_utilization(2) == pytest.approx([2 / 3])


def test_missing_sample_does_not_count_bytes_twice():
    total_bytes, rates_bps = to_column([0, 500, np.nan, 700]), to_column([8000] * 4)
    busy_time = compute_busy_time_of_samples(np.arange(4.0), total_bytes, rates_bps)
    assert list(busy_time.busy_s[:, 0]) == pytest.approx([0.5, 0, 0.2])


@given(
    st.lists(
        st.tuples(st.floats(0, 10), st.integers(0, 10**9), st.floats(1e3, 1e11)),
        min_size=1,
        max_size=20,
    )
)
def test_bytes_are_conserved_and_fit_their_intervals(intervals):
    intervals_s, sent_bytes, rates_bps = map(np.array, zip(*intervals, strict=True))
    busy_s, backlog_s = compute_busy_time(intervals_s, to_column(sent_bytes), to_column(rates_bps))
    assert ((busy_s[:, 0] >= 0) & (busy_s[:, 0] <= intervals_s)).all()
    transmitted_bits = busy_s[:, 0] @ rates_bps + backlog_s[0] * rates_bps[-1]
    assert transmitted_bits / 8 == pytest.approx(sent_bytes.sum())

"""Confidence intervals."""

import math

import pytest

from analysis.intervals import estimate, estimate_ratio


def test_interval_matches_t_table():
    result = estimate([9, 10, 11])
    assert (result.mean, result.high - 10) == pytest.approx((10, 4.303 / math.sqrt(3)), abs=1e-3)
    assert estimate_ratio([0.5, 2]).mean == pytest.approx(1)
    assert "no interval" in estimate([1]).text()

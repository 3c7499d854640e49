"""The p-values with which two runs are compared."""

import math

import pandas as pd
import pytest

from analysis.comparison import compute_p_value

pytestmark = pytest.mark.filterwarnings("error")


def make_sample(values):
    return pd.Series(values, dtype=float)


def compute_expected_p_value(t_squared):
    """Return the two-sided tail of Student's t with 2 degrees of freedom, in closed form."""
    return 1 - math.sqrt(t_squared / (2 + t_squared))


def test_paired_test():
    # The differences 1, 2 and 3 have mean 2 and variance 1.
    p_value = compute_p_value(make_sample([10, 50, 90]), make_sample([11, 52, 93]), is_paired=True)
    assert p_value == pytest.approx(compute_expected_p_value(2**2 * 3))


def test_welch_test():
    # Only the second sample varies, so Welch's test has its 2 degrees of freedom.
    p_value = compute_p_value(make_sample([5, 5, 5, 5]), make_sample([7, 8, 9]), is_paired=False)
    assert p_value == pytest.approx(compute_expected_p_value(3**2 * 3))


@pytest.mark.parametrize("is_paired", [True, False])
@pytest.mark.parametrize(("before", "after", "expected"), [(5, 5, 1), (0, 0, 1), (5, 6, 0)])
def test_zero_variance(is_paired, before, after, expected):
    a, b = make_sample([before] * 3), make_sample([after] * 3)
    assert compute_p_value(a, b, is_paired) == expected


def test_single_repeat_has_no_p_value():
    assert math.isnan(compute_p_value(make_sample([1]), make_sample([1, 2]), is_paired=False))

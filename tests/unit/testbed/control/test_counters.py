"""Differences of port counters."""

from array import array

import pytest

from testbed.control.counters import MISSING, subtract_counts


@pytest.mark.parametrize(
    ("counts", "initial_counts", "expected"),
    [
        ([900, 9, 3, 50, 7, 1, 0, 0], [100, 2, 1, 80, 7, 1, 0, 5], [800, 7, 2, 50, 0, 0, 0, 0]),
        ([2**40, 3, 0, 0], [0, 2**32 - 2, 0, 0], [2**40, 5, 0, 0]),
        ([MISSING] * 4, [100, 2, 1, 80], [MISSING] * 4),
        ([900, 9, 3, 50], [MISSING] * 4, [MISSING, MISSING, MISSING, 50]),
        ([10, 9, 0, 0], [100, 2, 5, 0], [MISSING, 7, MISSING, 0]),
    ],
    ids=["two ports", "packet count wraps", "missing", "initially missing", "counter reset"],
)
def test_subtract_counts(counts, initial_counts, expected):
    increases = subtract_counts(array("q", counts).tobytes(), array("q", initial_counts).tobytes())
    assert array("q", increases).tolist() == expected

"""The utilization that `counters --watch` shows."""

import pytest

from testbed.control.counters import UtilizationMeter
from testbed.control.scale import Scale


def measure_utilizations(samples, rate_scale=1):
    """Return one port's utilization between `samples` of bytes and rate, which are 1 s apart."""
    first, *others = ([{"tx_bytes": size, "rate_bps": rate}] for size, rate in samples)
    meter = UtilizationMeter(first, Scale(rate_scale))
    return [meter.add_sample(rows, 1)[0] for rows in others]


def test_burst_is_carried_into_next_interval():
    samples = [(0, 80_000), (1220, 80_000), (1500, 80_000)]
    assert measure_utilizations(samples, rate_scale=10) == pytest.approx([1, 0.5])


def test_higher_rate_applies_to_interval_with_rate_change():
    samples = [(0, 8000), (900, 800), (980, 800), (1480, 8000)]
    assert measure_utilizations(samples) == pytest.approx([0.9, 0.8, 0.5])


def test_missing_or_reset_counter_is_not_traffic():
    samples = [(5000, 8000), (None, 8000), (5000, 8000), (0, 8000), (100, 8000)]
    assert measure_utilizations(samples) == pytest.approx([0, 0, 0, 0.1])

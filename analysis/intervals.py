"""Means over repeats, with 95% confidence intervals."""

import math
from collections.abc import Callable, Iterable
from statistics import fmean, stdev
from typing import NamedTuple

lazy from scipy.special import stdtrit

type NumberStyle = str | Callable[[float], object]
"""A format string, or a callable such as the unit `Rate`."""


def get_formatter(style: NumberStyle) -> Callable[[float], object]:
    """Return the callable that formats a number in `style`."""
    return style.format if isinstance(style, str) else style


class Estimate(NamedTuple):
    """A mean and the bounds of its 95% confidence interval."""

    mean: float
    low: float
    high: float
    repeats: int

    def text(self, style: NumberStyle = "{:.3g}") -> str:
        """Format the mean and the interval for a sentence, each number in `style`."""
        return self._format(style, "95% interval ")

    def format_cell(self, style: NumberStyle = "{:.3g}") -> str:
        """Format the mean and the interval for a table cell, each number in `style`."""
        return self._format(style, "")

    def _format(self, style: NumberStyle, interval_prefix: str) -> str:
        format_number = get_formatter(style)
        mean = format_number(self.mean)
        if self.repeats < 2:
            return f"{mean!s} (one repeat, so no interval)"
        low, high = format_number(self.low), format_number(self.high)
        return f"{mean!s} ({interval_prefix}{low!s} to {high!s})"


def estimate(values: Iterable[float]) -> Estimate:
    """Return the mean of `values` with Student's t interval. One value gives NaN bounds."""
    sample = [float(value) for value in values]
    mean, count = fmean(sample), len(sample)
    if count < 2:
        return Estimate(mean, math.nan, math.nan, count)
    half_width = float(stdtrit(count - 1, 0.975)) * stdev(sample) / math.sqrt(count)
    return Estimate(mean, mean - half_width, mean + half_width, count)


def estimate_ratio(ratios: Iterable[float]) -> Estimate:
    """Return the geometric mean of `ratios` (paired ratios, or times). Its bounds are positive."""
    logs = estimate(map(math.log, ratios))
    return Estimate(math.exp(logs.mean), math.exp(logs.low), math.exp(logs.high), logs.repeats)

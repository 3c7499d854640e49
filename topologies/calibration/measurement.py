"""The result of one benchmark test, and the selection of a figure from a table of message sizes."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import median
from typing import NamedTuple

from topologies.calibration.provenance import format_quantity
from topologies.errors import InputError, format_value
from topologies.units import Duration, Rate

MIN_BANDWIDTH_MESSAGE_BYTES = 65536
"""Smaller messages measure the message rate, not the link. This is perftest's default size."""
MAX_LATENCY_MESSAGE_BYTES = 1024
"""Larger messages measure the transmission time as well."""
MIN_BANDWIDTH_BPS, MAX_BANDWIDTH_BPS = 1e3, 1e14
MAX_LATENCY_S = 10

_ROW_START = re.compile(r"\s*\d[\d.,]*[\s,;]+[-+]?(\d[\d.,]*|nan|inf)(\s|;|$)", re.IGNORECASE)
_NUMBER = re.compile(r"\d{1,15}(\.\d+)?", re.ASCII)


class Measurement(NamedTuple):
    """One test of a log. It has either `bandwidth_bps` or `latency_s`."""

    test: str
    bandwidth_bps: float | None = None
    """The goodput in one direction."""
    latency_s: float | None = None
    """One way."""
    is_host_local: bool = False
    is_bidirectional: bool = False
    pair_count: int = 1
    """The pairs of processes whose rates `bandwidth_bps` sums, on an unknown number of hosts."""
    is_rate_limited: bool = False
    remarks: tuple[str, ...] = ()
    file: str = ""

    def check_range(self) -> None:
        """Raise `InputError` if the figure is zero, or cannot be that of a network."""
        bps, latency_s = self.bandwidth_bps, self.latency_s
        if bps is not None and not MIN_BANDWIDTH_BPS <= bps <= MAX_BANDWIDTH_BPS:
            raise InputError(
                f"the bandwidth is {bps:g} bit/s; expected {Rate(MIN_BANDWIDTH_BPS)} to"
                f" {Rate(MAX_BANDWIDTH_BPS)}"
            )
        if latency_s is not None and not 0 < latency_s <= MAX_LATENCY_S:
            raise InputError(
                f"the latency is {latency_s:g} s; expected above 0, to {MAX_LATENCY_S} s"
            )

    def describe(self) -> str:
        """Return the test, its figure, and the qualifications of that figure."""
        if self.bandwidth_bps:
            direction = (
                "each way, in both directions at once" if self.is_bidirectional else "one way"
            )
            figure = f"goodput {format_quantity(Rate(self.bandwidth_bps))} {direction}"
        else:
            figure = f"latency {format_quantity(Duration(self.latency_s or 0))} one way"
        scope = ["host-local"] if self.is_host_local else []
        return "; ".join([f"{self.test}: {figure}", *scope, *self.remarks])


def parse_row(line: str, column_count: int) -> list[float] | None:
    """Return the first `column_count` numbers of `line`, or None if it is not a row of a table."""
    if not _ROW_START.match(line):
        return None
    cells = line.split()[:column_count]
    if len(cells) < column_count or not all(map(_NUMBER.fullmatch, cells)) or "." in cells[0]:
        raise InputError(
            f"the row {format_value(' '.join(line.split()))} is malformed: expected a message size"
            f" and {column_count - 1} more numbers, with decimal points and spaces between them"
        )
    return [float(cell) for cell in cells]


def select_bandwidth(rows: Sequence[tuple[float, float]]) -> float:
    """Return the highest rate of large messages in `rows`, which are pairs of size and rate."""
    rate_by_size = _merge_repeated_sizes(rows)
    rates = [rate for size, rate in rate_by_size.items() if size >= MIN_BANDWIDTH_MESSAGE_BYTES]
    if not rates:
        raise InputError(
            f"the largest message has {max(rate_by_size):,.0f} bytes, which measures the message"
            f" rate; a link rate needs at least {MIN_BANDWIDTH_MESSAGE_BYTES:,} bytes"
        )
    return max(rates)


def select_latency(rows: Sequence[tuple[float, float]]) -> float:
    """Return the time of the smallest message in `rows`, which are pairs of size and time."""
    size, latency = min(_merge_repeated_sizes(rows).items())
    if size > MAX_LATENCY_MESSAGE_BYTES:
        raise InputError(
            f"the smallest message has {size:,.0f} bytes, so its time includes transmission; a"
            f" latency needs at most {MAX_LATENCY_MESSAGE_BYTES:,} bytes"
        )
    return latency


def _merge_repeated_sizes(rows: Iterable[tuple[float, float]]) -> dict[float, float]:
    values_by_size = defaultdict(list)
    for size, value in rows:
        values_by_size[size].append(value)
    if not values_by_size:
        raise InputError("the test has no result row: it failed, or the log is truncated")
    return {size: median(values) for size, values in values_by_size.items()}

"""The output of iperf3: text, `--json` and `--json-stream`."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import Any

from msgspec import Struct

from topologies.calibration.measurement import Measurement
from topologies.errors import InputError, format_value
from topologies.parsing.json_documents import DOCUMENT_START, convert_document, parse_documents
from topologies.units import Rate

MIN_FRACTION_OF_TARGET = 0.95
"""A test that reaches this fraction of its `--bitrate` was limited by that option."""

_TEST_START = re.compile(r"Connecting to host |Accepted connection from |iperf3: error", re.I)
_CONNECTION = re.compile(r"local (\S+) port \d+ connected to (\S+) port", re.IGNORECASE)
_RECEIVER_ROW = re.compile(
    r"\[ *(?P<stream>\d+|SUM)\](?:\[(?P<direction>[RT]X)-(?P<role>[CS])\])?\s.{0,40}?\ssec\s.{0,40}"
    r"\s(?P<number>\S{1,40})\s+(?P<prefix>[KMGT]?)(?P<unit>bits|Bytes)/sec\s.{0,80}receiver",
    re.IGNORECASE,
)


class _Sum(Struct):
    bits_per_second: float
    lost_percent: float | None = None


class _End(Struct):
    sum_received: _Sum | None = None
    sum_received_bidir_reverse: _Sum | None = None
    sum: _Sum | None = None


class _Connection(Struct):
    local_host: str
    remote_host: str


class _TestStart(Struct):
    num_streams: int = 1
    target_bitrate: float = 0


class _Start(Struct):
    connected: tuple[_Connection, ...] = ()
    test_start: _TestStart | None = None
    target_bitrate: float = 0


class _Report(Struct):
    start: _Start | None = None
    end: _End | None = None
    error: str = ""


def split_tests(text: str) -> Iterator[str | dict[str, Any]]:
    """Yield each test, as its text or as its JSON report."""
    if DOCUMENT_START.search(text) and re.search(r'"intervals"\s*:|"event"\s*:\s*"', text):
        yield from _split_json_tests(text)
        return
    starts = [match.start() for match in _TEST_START.finditer(text)]
    if not starts and _RECEIVER_ROW.search(text):
        starts = [0]
    for start, end in zip(starts, [*starts[1:], None], strict=False):
        # `--get-server-output` appends the server's view of the same test.
        if not text[max(start - 200, 0) : start].rstrip("-\n ").endswith("Server output:"):
            yield text[start:end]


def _split_json_tests(text: str) -> list[dict[str, Any]]:
    reports: list[dict[str, Any]] = []
    for document in parse_documents(text):
        document = convert_document(document, dict[str, Any])
        if "event" not in document:
            reports.append(document)
            continue
        if document["event"] == "start" or not reports:
            reports.append({})
        reports[-1][str(document["event"])] = document.get("data")
    return reports


def parse_test(test: str | dict[str, Any]) -> Measurement:
    """Return the measurement in `test`, an item of `split_tests`."""
    return _parse_text(test) if isinstance(test, str) else _parse_report(test)


def _parse_report(data: dict[str, Any]) -> Measurement:
    report = convert_document(data, _Report)
    if report.error:
        raise InputError(f"iperf3 failed: {format_value(report.error)}")
    start, end = report.start or _Start(), report.end or _End()
    totals = [total for total in (end.sum_received, end.sum_received_bidir_reverse) if total]
    rates = [total.bits_per_second for total in totals]
    if not totals and end.sum and end.sum.lost_percent is not None:
        # For UDP, older releases report only the sender's rate and the loss.
        rates = [end.sum.bits_per_second * (1 - end.sum.lost_percent / 100)]
    settings = start.test_start or _TestStart()
    return _create_measurement(
        rates,
        len(rates) > 1,
        [(connection.local_host, connection.remote_host) for connection in start.connected],
        (settings.target_bitrate or start.target_bitrate) * min(settings.num_streams, 10**6),
    )


def _parse_text(text: str) -> Measurement:
    if re.match("iperf3: error", text, re.IGNORECASE):
        raise InputError(f"iperf3 failed: {format_value(text.splitlines()[0])}")
    rates_by_direction: dict[str | None, dict[str, float]] = defaultdict(dict)
    min_direction_count = 0
    for row in _RECEIVER_ROW.finditer(text):
        if row["role"] == "C":  # a server has no receiver's rows for what it sent
            min_direction_count = 2
        if not re.fullmatch(r"\d+(\.\d+)?", row["number"], re.ASCII):
            raise InputError(f"the rate {format_value(row['number'])} is not a decimal number")
        base, bit_count = (1000, 1) if row["unit"].lower() == "bits" else (1024, 8)
        factor = bit_count * base ** ["", "K", "M", "G", "T"].index(row["prefix"].upper())
        rates_by_direction[row["direction"]][row["stream"].upper()] = float(row["number"]) * factor
    rates = [streams.get("SUM", sum(streams.values())) for streams in rates_by_direction.values()]
    is_bidirectional = any(rates_by_direction)
    connections = _CONNECTION.findall(text)
    target = re.search(r"Target Bitrate: (\d{1,15})", text)  # printed only with --verbose
    stream_count = len(connections) / (2 if is_bidirectional else 1)
    # Several streams are followed by their sum.
    lacks_sum = any(
        "SUM" not in streams and max(len(streams), stream_count) > 1
        for streams in rates_by_direction.values()
    )
    if lacks_sum or len(rates) < min_direction_count:
        raise InputError(
            "iperf3's summary is truncated: it needs the `receiver` row of each direction, and with"
            " several streams that of [SUM]"
        )
    target_bps = int(target[1]) * stream_count if target else 0
    return _create_measurement(rates, is_bidirectional, connections, target_bps)


def _create_measurement(
    rates: Sequence[float],
    is_bidirectional: bool,
    connections: Sequence[tuple[str, str]],
    target_bps: float,
) -> Measurement:
    """Return the mean of `rates`, one for each direction. A server reports 0 for what it sent."""
    if not any(rates):
        raise InputError(
            "iperf3 reports no received data: the test was interrupted, or this is the log of a"
            " server that only sent"
        )
    rate_bps = fmean(rate for rate in rates if rate)
    is_host_local = any(
        local == remote or remote.removeprefix("::ffff:").startswith("127.")
        for local, remote in connections
    )
    is_rate_limited = 0 < MIN_FRACTION_OF_TARGET * target_bps <= rate_bps
    remarks = []
    if is_host_local:
        remarks.append("inside one kernel, so no adapter carried it")
    if is_rate_limited:
        remarks.append(f"a lower bound, because --bitrate limited the sender to {Rate(target_bps)}")
    return Measurement(
        "iperf3",
        rate_bps,
        is_host_local=is_host_local,
        is_bidirectional=is_bidirectional,
        is_rate_limited=is_rate_limited,
        remarks=tuple(remarks),
    )

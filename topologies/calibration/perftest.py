"""The output of perftest: `ib_write_bw`, `ib_read_lat` and the other verbs."""

import math
import re
from collections.abc import Iterator

from topologies.calibration.measurement import (
    Measurement,
    parse_row,
    select_bandwidth,
    select_latency,
)
from topologies.errors import InputError, format_value

BPS_BY_UNIT = {"mb/sec": 8 * 2**20, "mib/sec": 8 * 2**20, "gb/sec": 1e9}
"""Releases that print `MB/sec` also divide by 2^20."""
ROUND_TRIP_VERBS = ("read", "atomic")
"""perftest halves the round trip of the other verbs itself."""
UNASSIGNED_LIDS = (0, 0xFFFF)
MESSAGE_RATE_RESOLUTION_MPPS = 1e-6
MESSAGE_RATE_TOLERANCE = 0.02

_TITLE = re.compile(
    r"\b(?:RDMA_)?(?P<verb>write|read|send|atomic)\w*(?P<options>(?: +\w+){0,4}?) +(?:BW|Latency) +Test",
    re.IGNORECASE,
)
_COMMAND = re.compile(r"\bib_(?P<verb>write|read|send|atomic)_(?:bw|lat)\b(?P<options>[^;&|\n]*)")
_HEADER = re.compile(r"#bytes\s+#", re.IGNORECASE)
_COLUMN = re.compile(r"#\w+|(\w+)\[([^\]\s]{1,10})\]")
_ADDRESS = re.compile(
    r"(local|remote) address: +LID (\w{1,10})[^\n]*(?:\s*GID: ([\w:]+))?", re.IGNORECASE
)
_ONE_DIRECTION_HEADING = re.compile(r"(?:Local|Remote) results", re.IGNORECASE)


def split_tests(text: str) -> Iterator[str]:
    """Yield the text of each test: its title and addresses, if it has any, and its table."""
    lines: list[str] = []
    has_header = has_rows = False
    for line in text.splitlines():
        is_header = bool(_HEADER.search(line))
        # A server and a client that share a terminal print both headers before any row.
        if has_rows and (_TITLE.search(line) or _COMMAND.search(line) or "# OSU" in line):
            yield "\n".join(lines)
            lines, has_header, has_rows = [], False, False
        lines.append(line)
        has_header |= is_header
        has_rows |= has_header and line.lstrip()[:1].isdigit()
    if has_header or any(map(_TITLE.search, lines)):
        yield "\n".join(lines)


def parse_test(text: str) -> Measurement:
    """Return the measurement in `text`, an item of `split_tests`."""
    # `--report-both` appends a table for each direction to the table of their sum.
    text = _ONE_DIRECTION_HEADING.split(text)[0]
    if not (header := _HEADER.search(text)):
        last_line = next(line for line in reversed(text.splitlines()) if line.strip("- \t"))
        raise InputError(
            f"perftest printed no results; it ends with {format_value(last_line.strip())}"
        )
    preamble = text[: header.start()]
    if re.search(r"Dual-port\s*: ON", preamble, re.IGNORECASE):
        raise InputError("a dual-port test sums two links: run perftest without --dualport")
    descriptions = [*_TITLE.finditer(preamble)] or [*_COMMAND.finditer(preamble)]
    verb = descriptions[-1]["verb"].lower() if descriptions else None
    options = descriptions[-1]["options"] if descriptions else ""
    rows = _parse_table(text[header.start() :])
    if re.search(r"t_(typical|avg)\[", text, re.IGNORECASE):
        measurement = _measure_latency(rows, verb)
    else:
        is_bidirectional = bool(re.search(r"(?i:bidirectional)|\s-[aFRz]*b[aFRz]*\b", options))
        measurement = _measure_bandwidth(rows, verb, is_bidirectional)
    return measurement._replace(is_host_local=_is_loopback(preamble))


type _Row = dict[str, tuple[float, str]]
"""The value and the unit of each column, by the last word of its heading."""


def _parse_table(text: str) -> list[_Row]:
    columns: list[tuple[str, str]] = []
    rows = []
    for line in text.lower().splitlines():
        if _HEADER.search(line):
            columns = [(match[1] or match[0], match[2] or "") for match in _COLUMN.finditer(line)]
        elif values := parse_row(line, len(columns)):
            rows.append(
                {name: (value, unit) for (name, unit), value in zip(columns, values, strict=True)}
            )
    return rows


def _measure_latency(rows: list[_Row], verb: str | None) -> Measurement:
    if not verb:
        raise InputError(
            "the log has no title, such as `RDMA_Read Latency Test`, so its times could be one way"
            " (write, send) or round trips (read, atomic): include the title"
        )
    times_us = []
    for row in rows:
        time_us, unit = row.get("t_typical") or row.get("t_avg") or (0, "")
        if unit != "usec":
            raise InputError(f"the times are in {format_value(unit)}; expected usec (omit -C)")
        times_us.append((row["#bytes"][0], time_us))
    time_us = select_latency(times_us)
    if verb not in ROUND_TRIP_VERBS:
        return Measurement(f"ib_{verb}_lat", latency_s=time_us / 1e6)
    remark = f"half of the {time_us:g} us round trip"
    return Measurement(f"ib_{verb}_lat", latency_s=time_us / 2e6, remarks=(remark,))


def _measure_bandwidth(rows: list[_Row], verb: str | None, is_bidirectional: bool) -> Measurement:
    total_bps = select_bandwidth([(row["#bytes"][0], _get_row_rate(row)) for row in rows])
    return Measurement(
        f"ib_{verb}_bw" if verb else "perftest",
        bandwidth_bps=total_bps / 2 if is_bidirectional else total_bps,
        is_bidirectional=is_bidirectional,
        remarks=() if verb else ("the log has no title, so one direction is assumed",),
    )


def _get_row_rate(row: _Row) -> float:
    """Return the average rate of `row` in bit/s, after checking it against the message rate."""
    average, unit = row.get("average", (0, ""))
    if unit not in BPS_BY_UNIT:
        raise InputError("the table has no column `BW average` in MB/sec, MiB/sec or Gb/sec")
    rate_bps, size = average * BPS_BY_UNIT[unit], row["#bytes"][0]
    if "msgrate" in row:
        bps_per_mpps = 8e6 * size
        expected_bps = row["msgrate"][0] * bps_per_mpps
        rounding_bps = MESSAGE_RATE_RESOLUTION_MPPS * bps_per_mpps + 0.01 * BPS_BY_UNIT[unit]
        if not math.isclose(
            rate_bps, expected_bps, rel_tol=MESSAGE_RATE_TOLERANCE, abs_tol=rounding_bps
        ):
            raise InputError(
                f"at {size:.0f} bytes, `BW average` is {rate_bps / 1e9:.4g} Gbit/s, but `MsgRate`"
                f" gives {expected_bps / 1e9:.4g}: the row is damaged, or only one side ran with"
                " --report_gbits"
            )
    return rate_bps


def _is_loopback(preamble: str) -> bool:
    """Return whether both ends are one port: they have the same LID or, on RoCE, the same GID."""
    ports: dict[str, set[int | str]] = {"local": set(), "remote": set()}
    for side, lid_text, gid in _ADDRESS.findall(preamble):
        lid = int(lid_text, 16) if re.fullmatch(r"(?i)(0x)?[0-9a-f]+", lid_text) else 0
        ports[side.lower()].add(gid if lid in UNASSIGNED_LIDS else lid)
    # Interleaved output of two hosts also has equal sets, but of two ports.
    return ports["local"] == ports["remote"] != {""} and len(ports["local"]) == 1

"""The output of the point-to-point OSU micro-benchmarks."""

import re
from collections.abc import Iterator

from topologies.calibration.measurement import (
    Measurement,
    parse_row,
    select_bandwidth,
    select_latency,
)
from topologies.errors import InputError, format_value

BPS_PER_MB_PER_S = 8e6
TEST_BY_TITLE = {
    "bandwidth": "osu_bw",
    "bi-directional bandwidth": "osu_bibw",
    "multiple bandwidth / message rate": "osu_mbw_mr",
    "latency": "osu_latency",
    "multi latency": "osu_multi_lat",
}

_TITLE = re.compile(r"# *OSU [^\n]*", re.IGNORECASE)
_TWO_SIDED_TITLE = re.compile(r"# ?OSU MPI(?:-\w+)? (.+) Test\b", re.IGNORECASE)
_HEADER = re.compile(r"# *Size\s[^\n]*", re.IGNORECASE)
_TRUNCATED_ROW = re.compile(r"\s*\d+\s+\d+(\.\d?)?")
_TABLE_END = re.compile(r"#bytes|# *Size\s", re.IGNORECASE)


def split_tests(text: str) -> Iterator[str]:
    """Yield the text of each test, from its title on."""
    starts = [match.start() for match in _TITLE.finditer(text)]
    for start, end in zip(starts, [*starts[1:], None], strict=False):
        yield text[start:end]


def parse_test(text: str) -> Measurement:
    """Return the measurement in `text`, an item of `split_tests`."""
    title = " ".join(text.partition("\n")[0].split())
    match = _TWO_SIDED_TITLE.match(title)
    if not (test := match and TEST_BY_TITLE.get(match[1].lower())):
        raise InputError(
            f"{format_value(title)} does not measure one link; expected the output of"
            f" {', '.join(TEST_BY_TITLE.values())}"
        )
    is_latency = "lat" in test
    unit = "(us)" if is_latency else "MB/s"
    header = _HEADER.search(text)
    if not header or unit.lower() not in header[0].lower():
        raise InputError(
            f"{test} has no `# Size` header with the unit {unit}: it printed no results"
        )
    table = _TABLE_END.split(text[header.end() :])[0]
    if re.search(r"\d\s+Fail\b", table):
        raise InputError(f"{test} failed its data validation")
    if _TRUNCATED_ROW.fullmatch(table.rpartition("\n")[2]):
        raise InputError(f"the last row of {test} is truncated: expected a figure with 2 decimals")
    rows = [(row[0], row[1]) for line in table.splitlines() if (row := parse_row(line, 2))]
    if is_latency:
        return Measurement(test, latency_s=select_latency(rows) / 1e6)
    total_bps = select_bandwidth(rows) * BPS_PER_MB_PER_S
    if test == "osu_bibw":
        return Measurement(test, total_bps / 2, is_bidirectional=True)
    pairs = re.search(r"pairs: *(\d{1,9})", text, re.IGNORECASE)
    if pairs and int(pairs[1]) > 1:
        remark = f"the sum over {pairs[1]} pairs, which are assumed to share one link"
        return Measurement(test, total_bps, pair_count=int(pairs[1]), remarks=(remark,))
    return Measurement(test, total_bps)

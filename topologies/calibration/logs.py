"""Find the tests in a benchmark log, whichever tools wrote it."""

import re
from pathlib import Path
from typing import NamedTuple

from topologies.calibration import iperf3, osu, perftest
from topologies.calibration.measurement import Measurement
from topologies.errors import InputError, add_error_context
from topologies.parsing.files import read_text

MAX_LINES = 4_000_000
MAX_LINE_LENGTH = 1000
"""Longer lines of a text log are no results, and would be slow to match."""

_LINE_PREFIX = re.compile(
    r"^(?:\[\d+,\d+\]<stdout>:| *\d+: |\[?\d{4}-\d\d-\d\d[T ][\d:.,]+Z?\]? )", re.MULTILINE
)
"""What `mpirun --tag-output`, `srun --label` and `kubectl logs --timestamps` add."""
_COLOR_CODE = re.compile(r"\x1b\[[\d;]*[mK]")


class BenchmarkLog(NamedTuple):
    """The usable tests of a log, and the reason for each other test."""

    measurements: list[Measurement]
    skip_reasons: list[str]


def read_log(path: Path, is_host_local: bool = False) -> BenchmarkLog:
    """Read the log at `path`. `is_host_local` declares that all its tests ran inside one host."""
    with add_error_context(path):
        measurements, reasons = parse_log(read_text(path))
    return BenchmarkLog(
        [
            item._replace(file=str(path), is_host_local=is_host_local or item.is_host_local)
            for item in measurements
        ],
        [f"{path}: {reason}" for reason in reasons],
    )


def parse_log(text: str) -> BenchmarkLog:
    """Return the distinct tests in `text`. Raise `InputError` if none has a usable figure."""
    if text.count("\n") > MAX_LINES:
        raise InputError(f"the log has more lines than the limit of {MAX_LINES:,}")
    text = _COLOR_CODE.sub("", text).replace("\N{NO-BREAK SPACE}", " ")
    lines = _LINE_PREFIX.sub("", text).splitlines()
    text = "\n".join(line for line in lines if len(line) <= MAX_LINE_LENGTH or '{"' in line)
    measurements, reasons = [], []
    for tool in (perftest, osu, iperf3):
        for test in tool.split_tests(text):
            try:
                measurement = tool.parse_test(test)
                measurement.check_range()
                measurements.append(measurement)
            except InputError as error:
                reasons.append(str(error))
    if not measurements:
        raise InputError(reasons[0] if reasons else _describe_unknown_format(text))
    return BenchmarkLog(list(dict.fromkeys(measurements)), list(dict.fromkeys(reasons)))


def _describe_unknown_format(text: str) -> str:
    if not text.strip():
        return "the file is empty"
    if "test_info" in text:
        return "perftest's JSON has no units and no addresses: pass its standard output"
    return (
        "no benchmark result or job record found: expected the output of perftest (with its `#bytes`"
        " header), OSU (with its `# OSU` title) or iperf3, a .jhist file, or a Rumen trace"
    )

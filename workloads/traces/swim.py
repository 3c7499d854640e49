"""SWIM traces: samples of Hadoop jobs, from the Statistical Workload Injector for MapReduce.

A line holds a job's name, its submit time and the gap to the job before it (both in seconds), its
input, shuffle and output bytes, and in some files its input and output paths. A header, if there is
one, determines the order and units of the columns.
"""

import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from topologies.errors import InputError, add_error_context, format_value
from topologies.parsing.tables import (
    Column,
    HeaderField,
    TableSchema,
    check_time,
    is_total_row,
    read_table,
)
from topologies.units import Duration, Size
from workloads.traces.job_costs import JobCosts

MAX_JOBS = 500_000
MAX_NUMBER = 1e18
_NUMBER = re.compile(r"\d+(\.\d+)?(e\+?\d+)?", re.IGNORECASE | re.ASCII)
_NUMBERED_PATH = re.compile(r"inputPath(\d{1,18})", re.IGNORECASE)

_SCHEMA = TableSchema(
    columns=(
        Column("job", "(new_unique_)?job(_?(id|name))?|name"),
        Column(
            "submit",
            "(job_)?(submit(ted)?|submission|arrival|start)(_?time|_at)?|time(stamp)?",
            is_required=True,
            quantity=Duration,
        ),
        Column("gap", "(inter_job_)?(submit_)?gap|inter_?arrival(_time)?", quantity=Duration),
        Column("input", "(map_)?(input|in)(_?size)?", is_required=True, quantity=Size),
        Column("shuffle", "shuffle(_?size)?", is_required=True, quantity=Size),
        Column("output", "(reduce_)?(output|out)(_?size)?", is_required=True, quantity=Size),
        Column("input_path", "(input_?)?(path|file|dir)"),
        Column("output_path", "output_?(path|file|dir)"),
    ),
    ignored_pattern="user",
    row_noun="jobs",
    max_rows=MAX_JOBS,
    max_lines=MAX_JOBS + 1,
)
_DEFAULT_FIELDS = {
    column.name: HeaderField(index, column.name) for index, column in enumerate(_SCHEMA.columns)
}
"""SWIM's own column order, for files without a header."""
_MIN_COLUMNS, _MAX_COLUMNS = 6, 8


class SwimJob(NamedTuple):
    """One MapReduce job of a trace."""

    name: str
    submit_s: float
    input_bytes: int
    shuffle_bytes: int
    output_bytes: int
    path: str | None = None
    """Equal for jobs that read the same input. None if the trace has no paths."""
    map_count: int | None = None
    """Only job history and Rumen have this and the following fields."""
    reduce_count: int | None = None
    costs: JobCosts = JobCosts()


def read_swim(path: Path) -> list[SwimJob]:
    """Read the jobs of the trace at `path`, sorted by submit time."""
    with add_error_context(path.name):
        table = read_table(path, _SCHEMA, _is_data_row)
        jobs = table.parse_rows(_JobParser(table.fields).parse_row)
        if not jobs:
            raise InputError("the trace has no jobs")
        return sorted(jobs, key=lambda job: job.submit_s)


def select_time_range(
    jobs: Sequence[SwimJob], start_s: float | None, end_s: float | None
) -> list[SwimJob]:
    """Return the jobs submitted in [`start_s`, `end_s`), with times relative to `start_s`.

    `jobs` are sorted by submit time. `start_s` defaults to the submit time of the first.
    """
    start_s = jobs[0].submit_s if start_s is None else start_s
    end_s = math.inf if end_s is None else end_s
    selected_jobs = [
        job._replace(submit_s=job.submit_s - start_s)
        for job in jobs
        if start_s <= job.submit_s < end_s
    ]
    if not selected_jobs:
        end_text = f"until {end_s:.15g} s" if end_s < math.inf else "on"
        raise InputError(
            f"the trace has no job from {start_s:.15g} s {end_text}; its submit times range from"
            f" {jobs[0].submit_s:.15g} s to {jobs[-1].submit_s:.15g} s"
        )
    return selected_jobs


class _InputPathResolver:
    """SWIM's generator prints a path's number as N at its first use, and as N-1 afterwards."""

    def __init__(self) -> None:
        self._max_number = 0

    def resolve_path(self, cell: str) -> str:
        """Return the path that `cell` refers to. Call this for each job in file order."""
        match = _NUMBERED_PATH.fullmatch(cell)
        if not match:
            return cell
        number = int(match[1])
        if number < self._max_number:
            return f"inputPath{number + 1}"
        if number != self._max_number + 1:
            raise InputError(
                f"{cell} breaks SWIM's numbering, in which the next new path is"
                f" inputPath{self._max_number + 1} and a repeated one has its number less 1. Give the"
                " complete trace and select a time range, or name the paths in any other way"
            )
        self._max_number = number
        return f"inputPath{number}"


class _JobParser:
    def __init__(self, header_fields: dict[str, HeaderField]) -> None:
        self._has_header = bool(header_fields)
        self._fields = header_fields or _DEFAULT_FIELDS
        self._path_resolver = _InputPathResolver()
        self._job_count = 0
        self._has_paths = False

    def parse_row(self, cells: list[str]) -> SwimJob | None:
        """Return the job in `cells`, or None for a row of totals."""
        if is_total_row(cells):
            return None
        if not self._has_header:
            cells = _pad_default_row(cells)
        fields = self._fields
        row = {name: cells[field.cell_index] for name, field in fields.items()}
        submit_s = _parse_number("submit time", row["submit"]) * fields["submit"].unit_factor
        check_time(submit_s, fields["submit"].title)
        if row.get("gap"):
            _parse_number("gap", row["gap"])
        input_bytes, shuffle_bytes, output_bytes = (
            _parse_byte_count(f"{name} size", row[name], fields[name].unit_factor)
            for name in ("input", "shuffle", "output")
        )
        path = (
            self._path_resolver.resolve_path(row["input_path"]) if row.get("input_path") else None
        )
        if self._job_count and self._has_paths != bool(path):
            raise InputError(
                "either every job has an input path, or none: this job has"
                f" {format_value(path) if path else 'none'}, unlike the preceding jobs"
            )
        name = row.get("job") or f"job{self._job_count}"
        self._job_count += 1
        self._has_paths = bool(path)
        return SwimJob(name, submit_s, input_bytes, shuffle_bytes, output_bytes, path)


def _is_data_row(_line: str, cells: list[str]) -> bool:
    """Distinguish a job, even a malformed one, from a title or a header."""
    are_numbers = [bool(_NUMBER.fullmatch(cell)) for cell in cells[1:]]
    return (len(cells) > 2 and are_numbers[0]) or sum(are_numbers) >= 3


def _pad_default_row(cells: list[str]) -> list[str]:
    """Check a row of a file without a header, and pad it to all of SWIM's columns."""
    while not cells[-1]:
        cells.pop()
    if not _MIN_COLUMNS <= len(cells) <= _MAX_COLUMNS:
        raise InputError(
            "expected a job's name, submit time, gap, input size, shuffle size, output size and"
            f" optionally its input and output paths, but found {len(cells)} columns"
        )
    if len(cells) == _MAX_COLUMNS and _NUMBER.fullmatch(cells[-1]):
        raise InputError(
            f"column {_MAX_COLUMNS} is the number {cells[-1]}; expected an output path, or a header"
            " that names the columns"
        )
    return cells + [""] * (_MAX_COLUMNS - len(cells))


def _parse_number(description: str, cell: str) -> float:
    if not _NUMBER.fullmatch(cell) or float(cell) > MAX_NUMBER:
        raise InputError(
            f"the {description} {format_value(cell)} is not a number from 0 to {MAX_NUMBER:g},"
            " written without unit or thousands separator"
        )
    return float(cell)


def _parse_byte_count(description: str, cell: str, unit_factor: float) -> int:
    size = _parse_number(description, cell)
    if unit_factor != 1:
        return round(size * unit_factor)
    # In locales where the point separates thousands, 256.000 is not 256.
    if size % 1 or cell.endswith(".000"):
        raise InputError(f"the {description} {format_value(cell)} is not a whole number of bytes")
    return int(size)

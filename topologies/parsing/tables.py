"""Delimited text tables: separator, title rows, header mapping, header units and unknown columns.

A header column is mapped to a `Column`, is known to be descriptive, or is an error. None is dropped
on the assumption that it does not matter.
"""

import csv
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from topologies.errors import InputError, add_error_context, create_choice_error, format_value
from topologies.parsing.files import read_text
from topologies.parsing.host_lists import mask_ranges, unmask_ranges
from topologies.units import Quantity

SEPARATORS = ",;\t|"
MAX_TITLE_LINES = 1000
MAX_HEADER_LENGTH = 10_000
MAX_LINE_LENGTH = 2_000_000
MAX_TIME_S = 1e11
"""Above every Unix time in seconds, and below every recent one in milliseconds."""

_DESCRIPTIVE = (
    r"((flow|job|row)_?)?(id|name|label|index|no|nr|notes?|comments?|remarks?|desc|description"
    r"|tags?|owner|author|team|project|category|purpose|app|application)|unnamed_0"
)
# #N/A and #REF! are spreadsheet error values. `---` and ``` are Markdown's rule and fence.
_COMMENT = re.compile(r"#(?![A-Z/0]+[!?]?$)|:?---+:?$|```")
_UNCLOSED_QUOTE = re.compile(r'(^|[,;\t|]) *"([^"]|"")*$')
_PADDING = SEPARATORS + ' "'
_TOTAL = re.compile(r"((grand )?totals?|sum):?", re.IGNORECASE)
_WORD_BOUNDARY = re.compile(r"[\W_]+|(?<=[a-z]{2})(?=[A-Z])")
_CELL_BOUNDARY = re.compile(r"\s+(?![\s(\[])")  # `size (MB)` is one cell

type RowPredicate = Callable[[str, list[str]], bool]
"""Takes a line and its cells."""


class Column(NamedTuple):
    """A column that a table may have."""

    name: str
    pattern: str
    """Matches its header titles, in lower case with `_` between words and without the unit."""
    is_required: bool = False
    quantity: type[Quantity] | None = None
    """The type whose units may follow the title, as in `size (MB)` or `start_ms`."""


class TableSchema(NamedTuple):
    """The columns and size limits of one kind of table."""

    columns: tuple[Column, ...]
    ignored_pattern: str
    """Matches further titles of columns that cannot affect this table's result."""
    row_noun: str
    max_rows: int
    max_lines: int


class HeaderField(NamedTuple):
    """The position and unit of a `Column` in one file."""

    cell_index: int
    title: str
    unit: str = ""
    unit_factor: float = 1.0


@dataclass
class TextTable:
    """The lines of a table file, with its separator and its mapped header."""

    lines: list[str]
    first_row_index: int
    separator: str
    header: list[str]
    """Empty if the file has none."""
    fields: dict[str, HeaderField]
    """By column name."""

    def count_rows(self, max_count: int) -> int:
        """Count the lines below the header that are neither empty nor comments, up to `max_count`."""
        lines = islice(self.lines, self.first_row_index, None)
        rows = (1 for line in lines if line.lstrip(_PADDING)[:1] not in ("", "#"))
        return sum(islice(rows, max_count))

    def iterate_range_rows(self) -> Iterator[list[str]]:
        """Yield the cells of the rows with a `[`, quickly: neither stripped, unmasked nor checked."""
        lines = [
            line
            for line in islice(self.lines, self.first_row_index, None)
            if "[" in line and line.lstrip(_PADDING)[0] != "#"
        ]
        text = mask_ranges("\n".join(lines), only_lists=True)
        with suppress(csv.Error):
            yield from _read_rows(text.split("\n"), self.separator)

    def parse_rows[T](self, parse_row: Callable[[list[str]], T | None]) -> list[T]:
        """Return the results of `parse_row` other than None. Errors get the line number.

        Cells are stripped, and rows are padded to the header's width. Empty rows, comments and
        repeated headers are skipped.
        """
        header, width, records = self.header, len(self.header), []
        # An untitled first column is a row index. Other untitled columns must be empty.
        untitled_indexes = [index for index in range(1, width) if not header[index]]
        line_number = self.first_row_index

        def iterate_lines() -> Iterator[str]:
            nonlocal line_number
            unclosed_quote_line = 0
            for line in islice(self.lines, self.first_row_index, None):
                line_number += 1
                if '"' in line and line.count('"') % 2:
                    if unclosed_quote_line:
                        unclosed_quote_line = 0
                    elif _COMMENT.match(line):
                        continue
                    elif _UNCLOSED_QUOTE.search(line):
                        unclosed_quote_line = line_number
                line = line if header else line.strip()
                # Without its line end, a quoted cell's `1` and `2` would be joined into `12`.
                yield f"{line}\n" if unclosed_quote_line else line
            if unclosed_quote_line:  # csv.reader would put all later rows into that cell
                line_number = unclosed_quote_line
                raise InputError("a quoted cell has no closing quote")

        has_ranges = any("[" in line for line in self.lines)
        split_lines = _split_lines_with_ranges if has_ranges else _split_lines
        try:
            for cells in split_lines(iterate_lines(), self.separator):
                if not any(cells) or _COMMENT.match(cells[0]) or cells == header:
                    continue
                if header and len(cells) != width:
                    if any(cells[width:]):
                        raise InputError(
                            f"the row has more cells than the header's {width}; does a number"
                            " contain a comma?"
                        )
                    cells += [""] * (width - len(cells))
                for index in untitled_indexes:
                    if cells[index]:
                        raise InputError(f"column {index + 1} has no title, but has a value")
                if (record := parse_row(cells)) is not None:
                    records.append(record)
        except (InputError, csv.Error) as error:
            raise InputError(f"line {line_number}: {error}") from None
        return records


def read_table(path: Path, schema: TableSchema, is_data_row: RowPredicate) -> TextTable:
    """Read `path`, and map to `schema` any header before the first row that `is_data_row` accepts."""
    text = read_text(path).removesuffix("\n")
    if text.count("\n") >= schema.max_lines:
        raise InputError(
            f"the file has more lines than the limit of {schema.max_lines:,}"
            f" ({schema.max_rows:,} {schema.row_noun})"
        )
    lines = text.split("\n")
    if len(longest_line := max(lines, key=len)) > MAX_LINE_LENGTH:
        raise InputError(
            f"line {lines.index(longest_line) + 1} is longer than the limit of"
            f" {MAX_LINE_LENGTH:,} characters"
        )
    table = _find_header(lines, schema, is_data_row)
    if len(lines) > schema.max_rows and table.count_rows(schema.max_rows + 1) > schema.max_rows:
        raise InputError(f"more {schema.row_noun} than the limit of {schema.max_rows:,}")
    return table


def is_total_row(cells: list[str]) -> bool:
    """Return whether the first non-empty item of `cells` is a label such as `Total`."""
    return bool(_TOTAL.fullmatch(next(filter(None, cells), "")))


def check_time(time_s: float, title: str) -> None:
    """Raise if `time_s`, from column `title`, is probably a timestamp in a smaller unit."""
    if time_s > MAX_TIME_S:
        raise InputError(
            f"column {format_value(title)}: {time_s:g} s exceeds the limit of {MAX_TIME_S:g} s; for"
            " timestamps in ms, us or ns, put the unit in the header, as in `start_ms`"
        )


def _read_rows(lines: Iterable[str], separator: str) -> Iterable[list[str]]:
    if separator == " ":
        return ([cell.strip('"') for cell in _CELL_BOUNDARY.split(line.strip())] for line in lines)
    if separator == "|":
        lines = (line.strip().removeprefix("|") for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _split_lines(lines: Iterable[str], separator: str) -> Iterator[list[str]]:
    return ([cell.strip() for cell in row] for row in _read_rows(lines, separator))


def _split_lines_with_ranges(lines: Iterable[str], separator: str) -> Iterator[list[str]]:
    """Split `lines` at `separator`, except inside the brackets of a host list."""
    rows = _split_lines(map(mask_ranges, lines), separator)
    return (list(map(unmask_ranges, cells)) for cells in rows)


def _find_header(lines: list[str], schema: TableSchema, is_data_row: RowPredicate) -> TextTable:
    unmapped_header: tuple[int, list[str]] | None = None
    numbered_lines = ((index, line) for index, line in enumerate(lines) if line.strip())
    for index, line in islice(numbered_lines, MAX_TITLE_LINES):
        line = line.strip(" ")[:MAX_HEADER_LENGTH]
        separator = max(SEPARATORS, key=line.strip().count)
        if separator not in line.strip():
            separator = " "
        is_comment = line.startswith("#")
        uncommented = re.sub(r"^#+ *(?=\w)", "", line)
        cells = next(_split_lines([uncommented], separator))
        while cells and not cells[-1]:
            cells.pop()
        if not is_comment and is_data_row(line, cells):
            if unmapped_header and len(unmapped_header[1]) == len(cells) > 1:
                # A row as wide as the data is a header, even if none of its titles is known.
                with add_error_context(f"line {unmapped_header[0] + 1}"):
                    _map_header(unmapped_header[1], schema)
            return TextTable(lines, index, separator, [], {})
        if _is_header(cells, schema, is_comment, may_be_prose=is_comment or separator == " "):
            with add_error_context(f"line {index + 1}"):
                return TextTable(lines, index + 1, separator, cells, _map_header(cells, schema))
        if cells and not is_comment and separator != " ":
            unmapped_header = index, cells
    return TextTable(lines, len(lines), ",", [], {})


def _is_header(
    titles: list[str], schema: TableSchema, is_comment: bool, may_be_prose: bool
) -> bool:
    """Distinguish a header, even one with errors, from a title or a comment."""
    matches = [_match_column(title, schema) for title in titles]
    names = {match[0].name for match in matches if match}
    required = {column.name for column in schema.columns if column.is_required}
    if len(names) < min(2, len(required)) or (is_comment and len(names) < 2):
        return False
    if may_be_prose:
        known_count = sum(
            bool(match) or _is_ignored(title, schema)
            for title, match in zip(titles, matches, strict=True)
        )
        return 2 * known_count > len(titles)
    return True


def _map_header(titles: list[str], schema: TableSchema) -> dict[str, HeaderField]:
    fields: dict[str, HeaderField] = {}
    for index, title in enumerate(titles):
        if match := _match_column(title, schema):
            column, unit = match
            if column.name in fields:
                raise InputError(
                    f"two columns give `{column.name}`: {format_value(fields[column.name].title)} and"
                    f" {format_value(title)}; put # before the title of the one to ignore"
                )
            with add_error_context(f"column {format_value(title)}"):
                factor = column.quantity.parse(f"1{unit}") if column.quantity else 1
            fields[column.name] = HeaderField(index, title, unit, float(factor))
        elif title and not _is_ignored(title, schema):
            error = create_choice_error("column", title, (column.name for column in schema.columns))
            raise InputError(f"{error}; if it does not affect the result, put # before its title")
    for column in schema.columns:
        if column.is_required and column.name not in fields:
            raise InputError(f"the column `{column.name}` is missing")
    return fields


def _match_column(title: str, schema: TableSchema) -> tuple[Column, str] | None:
    """Return the column that `title` names, and the unit in `title` or an empty string."""
    words = _split_words(title)
    if not words or title.startswith("#"):
        return None
    for column in schema.columns:
        if re.fullmatch(column.pattern, "_".join(words).lower()):
            return column, ""
    stem = "_".join(words[:-1]).lower().removesuffix("_in")
    for column in schema.columns:
        quantity = column.quantity
        if quantity and re.fullmatch(column.pattern, stem) and quantity.is_unit(words[-1]):
            return column, words[-1]
    return None


def _is_ignored(title: str, schema: TableSchema) -> bool:
    name = "_".join(_split_words(title)).lower()
    pattern = f"{_DESCRIPTIVE}|{schema.ignored_pattern}"
    return title.startswith("#") or bool(re.fullmatch(pattern, name))


def _split_words(title: str) -> list[str]:
    return [word for word in _WORD_BOUNDARY.split(title) if word]

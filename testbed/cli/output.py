"""Print rows to standard output as a table, as CSV or as JSON."""

import csv
import json
import sys
from collections.abc import Mapping, Sequence

from topologies.parsing.csv_escaping import escape_formula

type OutputRows = Sequence[Mapping[str, object]]


def print_json(data: object) -> None:
    """Print `data` as indented JSON."""
    print(json.dumps(data, indent=2))


def print_csv(rows: OutputRows, header: bool = True) -> None:
    """Print `rows` as CSV, after a line with their keys if `header` is true."""
    writer = csv.writer(sys.stdout, lineterminator="\n")
    if header and rows:
        writer.writerow(rows[0])
    writer.writerows(map(escape_formula, row.values()) for row in rows)


def print_table(rows: OutputRows) -> None:
    """Print `rows` in aligned columns, with their keys as the header and `-` for None."""
    if not rows:
        return
    header = [key.upper() for key in rows[0]]
    body = [["-" if cell is None else str(cell) for cell in row.values()] for row in rows]
    print_columns([header, *body])


def print_columns(lines: Sequence[Sequence[str]]) -> None:
    """Print the cells of `lines` in left-aligned columns."""
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(map(str.ljust, line, widths, strict=False)).rstrip())

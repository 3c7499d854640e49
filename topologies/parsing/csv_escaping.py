"""Prevent CSV formula injection: a cell that begins like a formula gets a leading quote."""

import re

_FORMULA = re.compile(r"'*[=+\-@\t\r]")


def escape_formula(cell: object) -> object:
    """Prefix `cell` with a quote if a spreadsheet would evaluate it as a formula."""
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def unescape_formula(cell: object) -> object:
    """Remove the quote that `escape_formula` added to `cell`, if any."""
    is_escaped = isinstance(cell, str) and cell.startswith("'") and _FORMULA.match(cell)
    return str(cell)[1:] if is_escaped else cell

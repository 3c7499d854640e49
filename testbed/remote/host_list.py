"""Read the argument of `--hosts`: a file, or a host list."""

import os
import re
from collections.abc import Callable
from pathlib import Path

from topologies.errors import InputError, add_error_context, format_value
from topologies.graph import MAX_NODES
from topologies.parsing.host_lists import expand_host_list, split_outside_brackets
from topologies.parsing.tables import Column, HeaderField, TableSchema, is_total_row, read_table

_HOST = re.compile(
    r"(\w[\w.-]*@)?(\w[\w.-]*(:[0-9]{1,5})?|[0-9a-f]*:[0-9a-f]*:[0-9a-f:.]*)", re.I | re.A
)
_RANGES = re.compile(r"\[[0-9, -]*\]")
_TOO_LONG = f"the host list is too long: the limit is {MAX_NODES:,} hosts"
_HOST_TITLE = r"hosts?|(host|node)[_ -]?names?|fqdn|ip([_ -]?addr(ess)?)?|address"
_AMBIGUOUS_TITLE = "(name|node|server|machine|worker)s?"
"""Alone on a line, these are host names."""
_SCHEMA = TableSchema(
    columns=(
        Column("host", f"{_HOST_TITLE}|{_AMBIGUOUS_TITLE}", is_required=True),
        Column("user", "(ssh_?)?(user(_?name)?|login)"),
        Column("port", "(ssh_?)?port"),
    ),
    ignored_pattern="(max_)?slots|cpus?|cores|gpus?|(memory|mem|ram)(_[mg]i?b)?|rack|role|os",
    row_noun="hosts",
    max_rows=4 * MAX_NODES,  # a host may be listed once for each slot
    max_lines=4 * MAX_NODES,
)


def read_hosts(source: str | Path) -> list[str]:
    """Return each distinct `[USER@]HOST[:PORT]` in `source`: a file, or else a host list.

    The file is a list, as Hadoop's `workers` file is, or a table with a header. A host list needs
    a range or a comma, so that a mistyped file name is not taken for a host.
    """
    is_host_list = re.fullmatch(r"[^/]*[\[,][^/]*", str(source)) and not os.path.lexists(source)
    with add_error_context(source):
        hosts = _HostSet()
        if is_host_list:
            hosts.add_entries(_expand_hosts(str(source)))
        else:
            _read_entries(Path(source), hosts.add_entries)
        if not hosts.by_lowercase:
            raise InputError(f"expected from 1 to {MAX_NODES:,} hosts, not 0")
    return list(hosts.by_lowercase.values())


class _HostSet:
    """Collects distinct hosts, and raises as soon as there are too many."""

    def __init__(self) -> None:
        self.by_lowercase: dict[str, str] = {}
        self._entry_count = 0

    def add_entries(self, entries: list[str]) -> None:
        for entry in entries:
            self.by_lowercase.setdefault(entry.lower(), entry)
        self._entry_count += len(entries)
        if len(self.by_lowercase) > MAX_NODES or self._entry_count > _SCHEMA.max_rows:
            raise InputError(_TOO_LONG)


def _read_entries(path: Path, add_entries: Callable[[list[str]], None]) -> None:
    table = read_table(path, _SCHEMA, _is_host_row)
    if table.header:
        table.parse_rows(lambda cells: add_entries(_parse_row(table.fields, cells)))
        return
    if sum(line.count(",") + line.count(";") for line in table.lines) > _SCHEMA.max_rows:
        raise InputError(_TOO_LONG)
    for line_number, line in enumerate(table.lines, 1):
        with add_error_context(f"line {line_number}"):
            for word in _split_list_line(line):
                add_entries(_expand_hosts(word))


def _is_host_row(line: str, _cells: list[str]) -> bool:
    """Distinguish a line of a plain list from a title or a header."""
    words = _split_list_line(line)
    title_pattern = _HOST_TITLE if len(words) == 1 else f"{_HOST_TITLE}|{_AMBIGUOUS_TITLE}"
    return bool(words) and all(
        _HOST.fullmatch(_RANGES.sub("0", word))
        and not re.fullmatch(title_pattern, word, re.IGNORECASE)
        for word in words
    )


def _split_list_line(line: str) -> list[str]:
    words = split_outside_brackets(line.partition("#")[0], ",;")
    return list(filter(None, (word.strip().strip('"') for word in words)))


def _expand_hosts(host_list: str) -> list[str]:
    return [_check_host(host) for host in expand_host_list(host_list) or [host_list]]


def _parse_row(fields: dict[str, HeaderField], cells: list[str]) -> list[str]:
    if is_total_row(cells):
        return []
    row = {
        name: cells[field.cell_index].partition("#")[0].strip() for name, field in fields.items()
    }
    return [_add_user_and_port(host, row) for host in _expand_hosts(row["host"])]


def _add_user_and_port(host: str, row: dict[str, str]) -> str:
    if port := row.get("port"):
        if not re.fullmatch("[0-9]{1,5}", port) or not 0 < int(port) < 2**16:
            raise InputError(f"the port {format_value(port)} is not an integer from 1 to 65535")
        if ":" in host:
            raise InputError(
                f"cannot add port {port} to {format_value(host)}, which contains a colon"
            )
        host = f"{host}:{port}"
    return _check_host(f"{row['user']}@{host}") if row.get("user") else host


def _check_host(text: str) -> str:
    """Return `text` if it is a valid `[USER@]HOST[:PORT]`, and not a count or a column title."""
    is_valid = len(text) <= 320 and _HOST.fullmatch(text) and not text.isdecimal()
    if not is_valid or re.fullmatch(_HOST_TITLE, text, re.IGNORECASE):
        raise InputError(
            f"{format_value(text)} is not a host: write one [USER@]HOST[:PORT] on each line, or start"
            " with a header such as `host,user,port`, and put # before a comment"
        )
    return text

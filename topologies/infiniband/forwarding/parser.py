"""Read unicast forwarding tables, as `ibroute`, `dump_fts`, OpenSM and `ibdiagnet` write them.

Unrelated lines and files are skipped. Lost lines are detected later, as missing entries.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from topologies.errors import InputError
from topologies.infiniband.inventory import MAX_UNICAST_LID

MAX_BYTES = 1_000_000_000
MAX_TABLES = 10_000
NO_ENTRY = 255
_BLOCK_BYTES = 2**22
_MAX_LINE_BYTES = 4096

_BOUNDARY = re.compile(
    # A terminal may have wrapped a long directed route.
    r"Unicast\slids\s(?:.{0,40}?switch\s+Lid\s+(?P<lid>\d{1,5}))?"
    r"(?:(?!Unicast)[\s\S]){0,400}?\bguid\s+0x(?P<guid>[0-9a-fA-F]{1,16})\b"
    r"|dump_ucast_routes:\s+Switch\s+0x(?P<fdbs_guid>[0-9a-fA-F]{1,16})\b"
    r"|PLFT_NUM:\s*(?P<private_table>[1-9])"
    r"|Unicast\slids|Multicast\smlids|lids\sdumped",
)
# The tools print three digits, so a shorter port at the end of a line has been cut off.
_LID_AND_PORT = (
    r"\n[ \t>|\xa0]*+0[xX]([0-9a-fA-F]{1,4})[ \t\xa0:]++"
    r"([0-9]{3}\b|[0-9]{1,2}(?=[ \t\xa0]*+[:#])|UNREACHABLE)"
)
_ENTRY = re.compile(_LID_AND_PORT + r"(?:[^\n'\"0]*+(?<=portguid.)0x([0-9a-fA-F]{16}))?")
_BARE_ENTRY = re.compile(_LID_AND_PORT + "()")


@dataclass
class SwitchTable:
    """The entries of one switch."""

    switch_lid: int | None
    ports: bytearray = field(default_factory=bytearray)
    """By LID. An entry that says that there is no route is 0, like one for the switch itself."""
    conflicts: dict[int, set[int]] = field(default_factory=dict)
    """All the ports of each LID that is listed with several."""

    def get_port(self, lid: int) -> int:
        """Return the port of `lid`, or `NO_ENTRY`."""
        return self.ports[lid] if lid < len(self.ports) else NO_ENTRY


@dataclass
class TableSet:
    """The tables of any number of switches."""

    by_guid: dict[int, SwitchTable] = field(default_factory=dict)
    lids: dict[int, int] = field(default_factory=dict)
    """The lowest LID that the entries' comments give each port GUID."""


def read_tables(path: Path, reads_comments: bool = True) -> TableSet:
    """Parse the file `path`, or all files in that directory. The caller adds `path` to errors.

    Without `reads_comments`, it is faster, and `TableSet.lids` stays empty.
    """
    parser = _TableParser(_ENTRY if reads_comments else _BARE_ENTRY)
    try:
        files = sorted(filter(Path.is_file, path.iterdir())) if path.is_dir() else [path]
        _check_total_size(sum(file.stat().st_size for file in files))
        for file in files:
            parser.parse_file(file)
    except OSError as error:
        raise InputError(f"cannot read {error.filename or path}: {error.strerror}") from None
    if not parser.tables.by_guid:
        raise InputError(
            "found no unicast forwarding table; expected the output of `ibroute` or `dump_fts`, an"
            " opensm-lfts.dump or an .fdbs file, as uncompressed UTF-8 text"
            + (" (subdirectories are not searched)" if path.is_dir() else "")
        )
    return parser.finish()


def _check_total_size(size_bytes: int) -> None:
    if size_bytes > MAX_BYTES:
        raise InputError(
            f"the files are larger than the limit of {MAX_BYTES // 10**6:,} MB;"
            " `dump_fts -n` writes the same tables in a seventh of the size"
        )


class _TableParser:
    def __init__(self, entry_pattern: re.Pattern[str]) -> None:
        self._entry_pattern = entry_pattern
        self.tables = TableSet()
        self._size_bytes = 0
        self._table: SwitchTable | None = None
        self._comments: set[tuple[str, str]] = set()

    def parse_file(self, path: Path) -> None:
        self._table = None
        for text in self._read_blocks(path):
            start = 0
            for boundary in _BOUNDARY.finditer(text):
                self._add_entries(text[start : boundary.start()])
                self._select_table(boundary)
                start = boundary.end()
            self._add_entries(text[start:])

    def finish(self) -> TableSet:
        lids = sorted((int(lid, 16), int(guid, 16)) for lid, guid in self._comments)
        self.tables.lids = {guid: lid for lid, guid in reversed(lids)}
        return self.tables

    def _read_blocks(self, path: Path) -> Iterator[str]:
        """Yield whole lines, a block at a time: a large fabric's tables fill hundreds of MB."""
        with path.open(encoding="utf-8", errors="replace") as file:
            while text := file.read(_BLOCK_BYTES) + file.readline(_MAX_LINE_BYTES):
                self._size_bytes += len(text)
                _check_total_size(self._size_bytes)  # the size of a pipe is unknown in advance
                yield text

    def _select_table(self, boundary: re.Match[str]) -> None:
        if boundary["private_table"]:
            raise InputError(
                f"a switch has several tables (PLFT_NUM: {boundary['private_table']}), so its routes"
                " depend on the ingress port; only one table for each switch is supported"
            )
        self._table = None
        if guid := boundary["guid"] or boundary["fdbs_guid"]:
            table = SwitchTable(int(boundary["lid"]) if boundary["lid"] else None)
            self._table = self.tables.by_guid.setdefault(int(guid, 16), table)
            if len(self.tables.by_guid) > MAX_TABLES:
                raise InputError(f"there are tables of more than {MAX_TABLES:,} switches")

    def _add_entries(self, text: str) -> None:
        if not self._table:
            return
        ports, conflicts = self._table.ports, self._table.conflicts
        for lid_text, port_text, guid_text in self._entry_pattern.findall(f"\n{text}"):
            lid = int(lid_text, 16)
            port = NO_ENTRY if port_text == "UNREACHABLE" else int(port_text)
            if lid > MAX_UNICAST_LID or port > NO_ENTRY:
                continue
            port %= NO_ENTRY
            if lid >= len(ports):
                ports += bytes([NO_ENTRY]) * (lid + 256 - len(ports))
            if ports[lid] == NO_ENTRY:
                ports[lid] = port
            elif ports[lid] != port:
                conflicts.setdefault(lid, {ports[lid]}).add(port)
            if guid_text:
                self._comments.add((lid_text, guid_text))

"""Read the output of `ibnetdiscover` and of `iblinkinfo`.

Dumps are pasted from terminals, mail and web pages, so unrelated lines are skipped. Lost lines are
still detected, because a dump lists each cable at both ends.
"""

from topologies.errors import InputError
from topologies.graph import MAX_NODES, check_size
from topologies.infiniband.inventory import Inventory
from topologies.infiniband.reading.other_formats import reject_other_formats
from topologies.infiniband.reading.parser import DumpParser
from topologies.infiniband.reading.patterns import compile_pattern
from topologies.infiniband.reading.wrapping import unwrap_lines
lazy from topologies.infiniband.reading.link_info import read_link_info

MAX_LINES = 1_000_000

_ASCII_REPLACEMENTS = {
    **dict.fromkeys(("\u201c", "\u201d", "\u2033"), '"'),
    **dict.fromkeys(("\u2018", "\u2019", "\u2032"), "'"),
    "\u2013": "-", "\u00d7": "x", "\u00a0": " ", "\ufeff": "",
}  # fmt: skip
_DUMP_SIGNATURE = compile_pattern(
    r"\n[ \t>|\xa0]*+(?:vendid=0x|(?:switch|h?ca|rt)[ \t\xa0]++N[ \t\xa0]++.[shr]-G"
    r"|(?:sw|ca|rt)(?:[ \t\xa0]++N){2}[ \t\xa0]++0x)"
)
_LINK_INFO_SIGNATURE = compile_pattern(
    r"\n[ \t>|\xa0]*+(?:0xG[^\n]{1,100}?)?N[ \t\xa0]++N\[[ 0-9\xa0]*+\][\s\xa0>|]*+==\("
)
_DEVICE_GUID = compile_pattern(
    r'\n(?:(?:switch|h?ca|rt)~N~"[shr]-|(?:(?:sw|ca|rt) ++N ++N |switch:? |(?=0xG "))0x)(G)'
)
"""Matches the start of a line that describes a device, or one of its ports, by the device's GUID."""


def is_dump(text: str) -> bool:
    """Return whether a line of `text` starts like a record of `ibnetdiscover` or `iblinkinfo`."""
    text = f"\n{text}"  # a pattern with a literal first character is searched much faster
    return bool(_DUMP_SIGNATURE.search(text) or _LINK_INFO_SIGNATURE.search(text))


def read_dump(text: str) -> Inventory:
    """Parse the dump `text`. Evidence that it is incomplete goes into the inventory's `gaps`."""
    line_count = text.count("\n")
    if line_count > MAX_LINES:
        raise InputError(f"the dump has {line_count:,} lines; the limit is {MAX_LINES:,}")
    for character, replacement in _ASCII_REPLACEMENTS.items():
        text = text.replace(character, replacement)
    padded_text = f"\n{text}"
    _check_record_counts(padded_text)
    if not _DUMP_SIGNATURE.search(padded_text) and _LINK_INFO_SIGNATURE.search(padded_text):
        return read_link_info(text)
    parser = DumpParser()
    for line_number, line in unwrap_lines(text):
        try:
            parser.parse_line(line_number, line)
        except InputError as error:
            raise InputError(f"line {line_number}: {error}") from None
    if parser.is_empty:
        reject_other_formats(text)
        raise InputError("the text describes no switch or adapter; expected ibnetdiscover output")
    return parser.build_inventory()


def _check_record_counts(text: str) -> None:
    """Raise if `text` has too many nodes or cables. This takes a fraction of the time to parse it."""
    guids = set()
    for match in _DEVICE_GUID.finditer(text):
        guids.add(match[1])
        if len(guids) > MAX_NODES:
            break
    # The default form of `iblinkinfo` has no node GUID for an adapter.
    node_count = max(len(guids) + text.count("\nCA: "), text.count("vendid="))
    cable_end_count = sum(map(text.count, ("\n[", " ( '", "LinkUp)")))
    check_size(node_count, cable_end_count // 2, is_lower_bound=True)

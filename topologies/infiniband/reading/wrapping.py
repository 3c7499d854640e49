"""Join the dump lines that a mail client or a terminal wrapped.

A mail client breaks a line at white space, and a terminal breaks it at a fixed column. A dump is
joined under both assumptions, and the more consistent result is used.
"""

import re
from collections.abc import Callable
from functools import partial
from itertools import chain, pairwise
from typing import NamedTuple

from topologies.infiniband.reading.patterns import EXTERNAL_PORT, compile_pattern

MAX_LINE_LENGTH = 1000
MAX_CONTINUATION_LINES = 12

_QUOTE_PREFIX = re.compile(r"(?:[ \t\f]*+[>|])++ ?")
_PORT_START = rf'\[N\]{EXTERNAL_PORT}~(?:\(G\))?~"[shr]-G"\[N\]'
_RECORD_START = compile_pattern(
    rf'~(?:{_PORT_START}|(?:switch|h?ca|rt)~N~"[shr]-|(?:sw|ca|rt)~N\s~N\s~0xG\s~(?:Nx|\?)'
    r"|(?:vendid|devid|[a-z]+guid)=)"
)
_COMPLETE_RECORD = compile_pattern(
    rf"~(?:{_PORT_START}{EXTERNAL_PORT}~(?:\(G\))?~#~(?:lid\s~N\s~lmc\s~N~)?"
    r'".*"~lid\s~N\s~Nx(?:[a-z]dr(?:10)?|\?++)'
    r"(?:\s~(?:[a-z]=N|slot~N|\(scp\)))*+"
    r'|switch~N~"s-G"~#.*port\s~0\s~lid\s~N\s~lmc\s~N'
    r'|(?:h?ca|rt)~N~"[hr]-G"~#~".*"(?:~\(scp\))?'
    r"|(?:sw|ca|rt)~N\s~N\s~0xG\s~[0-9?]++x?~[a-z0-9?]*+~"
    r"(?:-~(?:sw|ca|rt)~N\s~N\s~0xG~\(~'.*'~\)|'.*')"
    r"|[a-z]++=.*)~"
)


class RecordPatterns(NamedTuple):
    """The patterns of a format's lines, called records here."""

    start: re.Pattern[str]
    complete: re.Pattern[str]


IBNETDISCOVER_RECORDS = RecordPatterns(_RECORD_START, _COMPLETE_RECORD)


class _DumpLine(NamedTuple):
    number: int
    raw: str
    text: str
    """Without the quote prefix."""


def unwrap_lines(
    text: str, records: RecordPatterns = IBNETDISCOVER_RECORDS
) -> list[tuple[int, str]]:
    """Return the number and the unquoted, joined content of each non-blank line of `text`."""
    lines, *blocks = _split_blocks(text, records.start)
    if any(len(block) > 1 for block in blocks):
        rules = (lambda _: False, _build_full_width_test(blocks))
        candidates = (
            [_join_block(block, rule, records.complete) for block in blocks] for rule in rules
        )
        blocks = min(candidates, key=partial(_count_inconsistencies, records.complete))
    return [(line.number, line.text.strip()[:MAX_LINE_LENGTH]) for line in chain(lines, *blocks)]


def _split_blocks(text: str, record_start: re.Pattern[str]) -> list[list[_DumpLine]]:
    """Group each record with the other lines that follow it. Block 0 precedes the first record."""
    lines = []
    for number, raw in enumerate(text.replace("\r\n", "\n").split("\n"), 1):
        prefix = _QUOTE_PREFIX.match(raw)
        content = raw[prefix.end() if prefix else 0 : MAX_LINE_LENGTH]
        if content.strip():
            lines.append(_DumpLine(number, raw, content))
    blocks: list[list[_DumpLine]] = [[]]
    for line, following in pairwise([*lines, _DumpLine(0, "", "")]):
        if (
            record_start.match(line.text)
            or record_start.match(line.text + following.text)
            or record_start.match(f"{line.text} {following.text}")
        ):
            blocks.append([])
        blocks[-1].append(line)
    return blocks


def _build_full_width_test(blocks: list[list[_DumpLine]]) -> Callable[[_DumpLine], bool]:
    """Return a test for the longest lines, in characters or in columns after tab expansion."""
    # The text after the last record may have any width.
    lines = [*chain(*blocks[:-1]), blocks[-1][0]]
    max_length = max(len(line.raw) for line in lines)
    max_columns = max(len(line.raw.expandtabs()) for line in lines)
    return lambda line: len(line.raw) == max_length or len(line.raw.expandtabs()) == max_columns


def _join_block(
    block: list[_DumpLine],
    is_hard_break: Callable[[_DumpLine], bool],
    complete_record: re.Pattern[str],
) -> list[_DumpLine]:
    """Append lines to the block's first until it is a complete record. Keep the others unjoined."""
    if len(block) == 1:
        return block
    result, text = block, ""
    for index, line in enumerate(block[: 1 + MAX_CONTINUATION_LINES]):
        text += line.text
        if complete_record.fullmatch(text):
            result = [block[0]._replace(text=text), *block[index + 1 :]]
            if not is_hard_break(line):  # After a hard break, `4xFDR` may continue with `10`.
                break
        if not is_hard_break(line):
            text = text.rstrip() + " "
    return result


def _count_inconsistencies(
    complete_record: re.Pattern[str], blocks: list[list[_DumpLine]]
) -> tuple[int, int, int]:
    """Count the incomplete records, the unjoined lines and the distinct words.

    A dump repeats each description, so a wrongly split or merged word adds a distinct word.
    """
    records = [block[0].text for block in blocks]
    return (
        sum(not complete_record.fullmatch(record) for record in records),
        sum(map(len, blocks)),
        len(set(" ".join(records).split())),
    )

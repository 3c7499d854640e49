"""Slurm's host lists, such as `n[01-04,07],m3`.

ClusterShell's `RangeSet` compresses ranges. Its `NodeSet` is not used, because it sorts the names,
expands a range of any size, and runs commands for `@group`.
"""

import re
from collections import defaultdict
from collections.abc import Container, Iterable
from itertools import product
from math import prod

lazy from ClusterShell.RangeSet import RangeSet

from topologies.errors import InputError, format_value

MAX_HOST_LIST_NAMES = 50_000
MAX_HOST_LIST_CHARACTERS = 256 * MAX_HOST_LIST_NAMES

_BRACKETS = re.compile(r"\[([^][]*)\]")
_RANGE = re.compile(r"\s*([0-9]{1,18})(?:-([0-9]{1,18}))?\s*")
_NUMBERED_NAME = re.compile(r"(.*?)([0-9]{0,18})", re.DOTALL)
_ATTACHED_RANGES = re.compile(r"\[(?<=[\w.\]-]\[)[0-9][0-9, -]*\]")
_ATTACHED_RANGE_LISTS = re.compile(r"\[(?<=[\w.\]-]\[)[0-9][0-9 -]*+,[0-9, -]*\]")
_PUNCTUATION, _NONCHARACTERS = "[],", "\ufdd0\ufdd1\ufdd2"
_MASK = str.maketrans(_PUNCTUATION, _NONCHARACTERS)
_UNMASK = str.maketrans(_NONCHARACTERS, _PUNCTUATION)


def mask_ranges(text: str, only_lists: bool = False) -> str:
    """Hide the brackets and commas of the ranges in `text` from a YAML or CSV parser.

    `only_lists` skips the brackets that hold a single range, which no CSV parser would split.
    """
    pattern = _ATTACHED_RANGE_LISTS if only_lists else _ATTACHED_RANGES
    return pattern.sub(lambda match: match[0].translate(_MASK), text)


def unmask_ranges(text: str) -> str:
    """Undo `mask_ranges` in `text`."""
    return text if text.isascii() else text.translate(_UNMASK)


def split_outside_brackets(text: str, separators: str = ",") -> list[str]:
    """Split `text` at each character of `separators` that is not between `[` and `]`."""
    items, start = [], 0
    for match in re.finditer(rf"\[[^][]*\]|([{re.escape(separators)}])", text):
        if match[1]:
            items.append(text[start : match.start()])
            start = match.end()
    return [*items, text[start:]]


def expand_host_list(
    host_list: str | Iterable[str], literal_names: Container[str] = ()
) -> list[str]:
    """Return the names in one or several host lists, in the order written and with any repeats.

    An item that is in `literal_names` is a name, even if it contains brackets.
    """
    names: list[str] = []
    for text in [host_list] if isinstance(host_list, str) else host_list:
        if text.count(",") + text.count("[") > 2 * MAX_HOST_LIST_NAMES:
            raise _create_length_error(text)
        items = [text] if text in literal_names else split_outside_brackets(text)
        for item in filter(None, map(str.strip, items)):
            if item in literal_names:
                names.append(item)
            else:
                names += _expand_pattern(item, MAX_HOST_LIST_NAMES - len(names))
    return names


def pair_host_lists(sources: str, destinations: str) -> list[tuple[str, str]]:
    """Pair the names of `sources` and `destinations` by index. A single name pairs with all."""
    first, second = expand_host_list(sources), expand_host_list(destinations)
    if first and second and 1 in (len(first), len(second)):
        return list(product(first, second))
    if not first or len(first) != len(second):
        raise InputError(
            f"cannot pair {format_value(sources)} with {format_value(destinations)}: they have"
            f" {len(first):,} and {len(second):,} names; expected equal counts, or one name"
        )
    return list(zip(first, second, strict=True))


def compress_host_list(names: Iterable[str]) -> str:
    """Return a host list of the distinct `names`, with the numbers of each prefix in ascending order.

    Only the number that ends a name becomes a range, because every version of Slurm reads that.
    """
    numbers_by_prefix: dict[tuple[str, bool], set[str]] = defaultdict(set)
    for name in names:
        match = _NUMBERED_NAME.fullmatch(name)
        assert match is not None
        numbers_by_prefix[match[1], bool(match[2])].add(match[2])
    return ",".join(
        prefix + (f"[{RangeSet.fromlist(numbers)}]" if len(numbers) > 1 else numbers.pop())
        for (prefix, _), numbers in numbers_by_prefix.items()
    )


def _expand_pattern(pattern: str, max_name_count: int) -> list[str]:
    if max_name_count and "[" not in pattern and "]" not in pattern:
        return [pattern]
    parts = _BRACKETS.split(pattern)
    literals = parts[::2]
    if any("[" in literal or "]" in literal for literal in literals):
        raise InputError(f"the host list {format_value(pattern)} has an unmatched bracket")
    axes = [[_parse_range(text, pattern) for text in axis.split(",")] for axis in parts[1::2]]
    name_count = prod(sum(len(numbers) for numbers, _ in axis) for axis in axes)
    if name_count > max_name_count:
        raise _create_length_error(pattern)
    if name_count * len("".join(literals)) > MAX_HOST_LIST_CHARACTERS:
        raise InputError(f"the names in the host list {format_value(pattern)} are too long")
    choices = [[literals[0]]]
    for axis, literal in zip(axes, literals[1:], strict=True):
        choices.append([str(number).zfill(width) for numbers, width in axis for number in numbers])
        choices.append([literal])
    return ["".join(pieces) for pieces in product(*choices)]


def _parse_range(text: str, pattern: str) -> tuple[range, int]:
    """Return the numbers in `text`, and the width to which they are padded with zeros."""
    match = _RANGE.fullmatch(text)
    if not match or int(match[1]) > int(match[2] or match[1]):
        raise InputError(
            f"invalid range {format_value(text)} in the host list {format_value(pattern)}: expected"
            " a number or an ascending range, as in n[01-04,07]"
        )
    return range(int(match[1]), int(match[2] or match[1]) + 1), len(match[1])


def _create_length_error(text: str) -> InputError:
    return InputError(
        f"the host list is too long at {format_value(text)}: the limit is"
        f" {MAX_HOST_LIST_NAMES:,} names"
    )

"""Read JSON values that follow each other in one text, and validate them."""

import json
import re
from collections.abc import Iterator
from typing import Any

import msgspec

from topologies.errors import InputError

MAX_COLLECTIONS = 8_000_000
"""Each takes about 70 bytes of memory, and may take 3 in the file."""

DOCUMENT_START = re.compile(r'^[ \t]*(\[\s*)?\{\s*"', re.MULTILINE)
"""Matches an object, or an array of objects, at the start of a line."""
_OBJECT_START = re.compile(r'(\[\s*)?\{\s*("|\Z)')
"""Also matches an object that is truncated before its first key."""


def parse_documents(text: str) -> Iterator[Any]:
    """Yield the JSON objects in `text`. An array yields its items.

    Other text between them, such as a title or a tool's warnings, are skipped.
    """
    if text.count("{") + text.count("[") > MAX_COLLECTIONS:
        raise InputError(
            f"the JSON has more objects and arrays than the limit of {MAX_COLLECTIONS:,}"
        )
    decoder = json.JSONDecoder()
    position = 0
    while match := _OBJECT_START.search(text, position):
        try:
            value, position = decoder.raw_decode(text, match.start())
        except json.JSONDecodeError as error:
            raise InputError(f"line {error.lineno}: not valid JSON: {error.msg}") from None
        except RecursionError, ValueError:
            raise InputError("the JSON is nested too deeply, or a number is too long") from None
        yield from value if isinstance(value, list) else [value]


def convert_document[T](data: object, document_type: type[T]) -> T:
    """Validate `data`, which a program wrote, and convert it to `document_type`."""
    try:
        return msgspec.convert(data, document_type, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(str(error)) from None
    except UnicodeError:
        raise InputError("a string has an invalid Unicode escape") from None

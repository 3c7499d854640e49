"""Read text files and strict YAML, within size limits."""

import io
import re
from itertools import islice
from pathlib import Path
from typing import Any

lazy import yaml

from topologies.errors import InputError, format_value
from topologies.parsing.host_lists import mask_ranges, unmask_ranges

MAX_FILE_BYTES = 64_000_000
MAX_YAML_DEPTH = 32
MAX_YAML_VALUES = 2_000_000
OPTIONAL_SECTIONS = ("settings", "matrix", "background")
"""The keys that may be left empty, as they are when all their entries are commented out."""

# A bracket or a comma, or else a quoted scalar or a comment, in which those are text.
_FLOW_TOKEN = re.compile(r"""[][{},]|"(?:[^"\\]++|\\.)*+"?|'[^']*+'?|#.*""")
_FLOW_END = re.compile(r"(?:\s|#.*)*+\]")


def read_text(path: Path) -> str:
    """Return the contents of the UTF-8 file `path`. The caller adds `path` to error messages."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot read the file: {error.strerror}") from None
    if len(data) > MAX_FILE_BYTES:
        raise InputError(f"the file is larger than the limit of {MAX_FILE_BYTES // 10**6} MB")
    try:
        return io.TextIOWrapper(io.BytesIO(data), encoding="utf-8-sig").read()
    except UnicodeDecodeError:
        raise InputError("the file is not UTF-8 text: save it as UTF-8") from None


def get_modification_time(path: Path) -> int:
    """Return the modification time of `path` in nanoseconds, as a cache key, or 0 without a file."""
    return path.stat().st_mtime_ns if path.exists() else 0


def parse_yaml(text: str, max_axis_length: int = MAX_YAML_VALUES) -> Any:
    """Parse the YAML `text` into dicts, lists, None and strings.

    Scalars remain strings, so a node may be called `no` or `010`. The spec determines their types.
    A host list such as `n[1-4,7]` is one scalar, also inside `[...]` and `{...}`.
    The parse stops at a sequence in a mapping `matrix` that is longer than `max_axis_length`.
    """
    # Each indicator introduces a value, and counting them is far faster than parsing.
    _check_value_count(sum(map(text.count, ("- ", ": ", ",", "[", "{"))))
    # Text pasted from a web page may contain code fences and no-break spaces.
    text = re.sub(r"(?m)^```\w*$", "", text).replace("\N{NO-BREAK SPACE}", " ")
    try:
        return _build_document(yaml.parse(mask_ranges(text), yaml.CBaseLoader), max_axis_length)
    except yaml.MarkedYAMLError as error:
        assert error.problem_mark
        line_index = error.problem_mark.line
        has_tab = "\t" in next(islice(io.StringIO(text), line_index, None), "")
        hint = " (indent with spaces, not tabs)" if has_tab else ""
        raise InputError(f"line {line_index + 1}: not valid YAML: {error.problem}{hint}") from None
    except yaml.YAMLError as error:
        raise InputError(f"not valid YAML: {str(error).splitlines()[0]}") from None


def count_items(text: str, key: str, limit: int) -> int:
    """Return the length of the first sequence under `key` in the YAML `text`, or 0 without one.

    It does not parse `text`, which is far slower, and may stop counting above `limit`.
    """
    text = f"\n{text}"
    start = re.search(rf'[\n{{,] *+"?{key}"?:(?:\s*+\[| *+(?=(\n( *)- )))', text)
    if not start:
        return 0
    if not start[1]:
        return _count_flow_items(text, start.end(), limit)
    end = re.compile(rf"\n(?!{start[2]}[- ]| *+[#\n])").search(text, start.end())
    return text.count(start[1], start.end(), end.start() if end else None)


def _count_flow_items(text: str, start: int, limit: int) -> int:
    """Count the items of the flow sequence from offset `start` of `text`, up to `limit` + 1."""
    depth = count = 0
    for match in islice(_FLOW_TOKEN.finditer(text, start), 2 * MAX_YAML_VALUES):
        token = match[0]
        if token == "," and not depth:
            count, start = count + 1, match.end()
        elif token in ("[", "{"):
            depth += 1
        elif token in ("]", "}"):
            depth -= 1
            if depth < 0:
                return count + (not _FLOW_END.match(text, start))
        if count > limit or depth > MAX_YAML_DEPTH:
            break
    return count


def _check_value_count(value_count: int) -> None:
    if value_count > MAX_YAML_VALUES:
        raise InputError(f"the YAML expands to more than {MAX_YAML_VALUES:,} values")


def _build_document(events: Any, max_axis_length: int) -> Any:
    """Build a value from `events`. PyYAML's loaders accept duplicate keys and unbounded expansion."""
    documents: list[Any] = []
    items, value_count = documents, 0
    parents: list[tuple[list[Any], Any, int]] = []
    anchors: dict[str | None, tuple[Any, int]] = {}
    for event in events:
        value: Any
        if isinstance(event, yaml.ScalarEvent):
            is_in_mapping = parents and isinstance(parents[-1][1], yaml.MappingStartEvent)
            if is_in_mapping and len(items) % 2 and not (event.value or event.style):
                _check_optional_section(items[-1], event)
            is_null = not event.style and event.value.lower() in ("", "~", "null")
            value = None if is_null else unmask_ranges(event.value)
            value_count += 1
            anchors[event.anchor] = value, 1
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in anchors:
                raise InputError(
                    f"{_format_position(event)}: unknown alias {format_value(event.anchor)}"
                )
            value, size = anchors[event.anchor]
            value_count += size
        elif isinstance(event, yaml.CollectionStartEvent):
            if len(parents) == MAX_YAML_DEPTH:
                raise InputError(
                    f"{_format_position(event)}: nested deeper than {MAX_YAML_DEPTH} levels"
                )
            parents.append((items, event, value_count))
            items = []
            value_count += 1
            continue
        elif isinstance(event, yaml.CollectionEndEvent):
            parent, start_event, count_before = parents.pop()
            is_mapping = isinstance(event, yaml.MappingEndEvent)
            value = _build_mapping(items, start_event) if is_mapping else items
            anchors[start_event.anchor] = value, value_count - count_before
            items = parent
        else:
            continue
        _check_value_count(value_count)
        items.append(value)
        if len(items) > max_axis_length and len(parents) > 1 and parents[-2][0][-1:] == ["matrix"]:
            raise InputError(
                f"{_format_position(parents[-1][1])}: the matrix has more values than the limit of"
                f" {max_axis_length:,} groups of trials"
            )
    documents = [document for document in documents if document is not None]
    if len(documents) > 1:
        raise InputError("the file has more than one YAML document: remove the `---` between them")
    return documents[0] if documents else None


def _check_optional_section(key: object, event: Any) -> None:
    """Raise unless `key`, whose value is empty, is one of `OPTIONAL_SECTIONS`."""
    if isinstance(key, str) and key.lower() not in OPTIONAL_SECTIONS:
        raise InputError(
            f"{_format_position(event)}: {key[:80]}: the key has no value: set one, or omit the key"
        )


def _build_mapping(items: list[Any], start_event: Any) -> dict[str, Any]:
    mapping: dict[str, Any] = {}
    for key, value in zip(items[::2], items[1::2], strict=True):
        if not isinstance(key, str):
            raise InputError(
                f"{_format_position(start_event)}: {format_value(key)} cannot be a key"
            )
        if key in mapping:
            raise InputError(
                f"the mapping at {_format_position(start_event)} has the key {format_value(key)} twice"
            )
        mapping[key] = value
    if isinstance(mapping.get("<<"), dict):
        return dict(mapping.pop("<<")) | mapping
    return mapping


def _format_position(event: Any) -> str:
    return f"line {event.start_mark.line + 1}"

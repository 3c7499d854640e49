"""Parser for flow tables, as spreadsheets and editors save them."""

from collections.abc import Callable, Container
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

from topologies.errors import InputError, add_error_context, create_choice_error, format_value
from topologies.model import Topology
from topologies.parsing.host_lists import expand_host_list, pair_host_lists, unmask_ranges
from topologies.parsing.tables import (
    Column,
    HeaderField,
    TableSchema,
    TextTable,
    check_time,
    is_total_row,
    read_table,
)
from topologies.units import Duration, Quantity, Size

MAX_FLOWS = 1_000_000
MIN_UNIX_TIME_S = 1e8
"""If the earliest start time is at least this (March 1973), the start times are Unix timestamps."""

_NODE_SUFFIX = "(_?(host|node|vm|worker))?"
_SCHEMA = TableSchema(
    columns=(
        Column("src", f"(src|source|from|sender){_NODE_SUFFIX}", is_required=True),
        Column("dst", f"(dst|dest|destination|to|receiver|target){_NODE_SUFFIX}", is_required=True),
        Column("bytes", "(flow_)?(bytes|size)", is_required=True, quantity=Size),
        Column("start_s", "(start|arrival|begin)(_?time|_at)?|time(stamp)?", quantity=Duration),
        Column("unit", "(size_)?units?"),
    ),
    ignored_pattern="flow|job|user",
    row_noun="flows",
    max_rows=MAX_FLOWS,
    max_lines=3 * MAX_FLOWS,
)


class Flow(NamedTuple):
    """A transfer between two workers, scheduled `start_s` after the start of the trial."""

    src: str
    dst: str
    bytes: float
    start_s: float = 0.0


def read_flows(path: Path, topology: Topology) -> list[Flow]:
    """Read the flows in `path`, in file order. Their endpoints must be workers of `topology`.

    A row with host lists gives a flow for each pair. Unix timestamps become offsets from the earliest one.
    """
    workers = {name.lower(): name for name in topology.workers}

    def is_flow(_line: str, cells: list[str]) -> bool:
        worker_count = sum(cell.lower() in workers for cell in cells)
        return worker_count >= 2 and any(cell[:1].isdecimal() for cell in cells)

    with add_error_context(path.name):
        table = read_table(path, _SCHEMA, is_flow)
        if not table.header:
            raise InputError(
                "no header found: the table needs a line such as `src,dst,bytes,start_s` above"
                " its first flow"
            )
        _check_expanded_size(table, workers)
        flows: list[Flow] = []
        table.parse_rows(_make_row_parser(table.fields, workers, flows))
        if not flows:
            raise InputError("the table has a header but no flows")
    origin_s = min(flow.start_s for flow in flows)
    if origin_s < MIN_UNIX_TIME_S:
        return flows
    return [Flow(src, dst, size, start_s - origin_s) for src, dst, size, start_s in flows]


def _check_expanded_size(table: TextTable, workers: Container[str]) -> None:
    """Raise if the ranges of `workers` in `table` give too many flows, before it is parsed."""
    if not any("[" in line for line in table.lines):
        return
    src_index, dst_index = table.fields["src"].cell_index, table.fields["dst"].cell_index

    @cache
    def count_names(cell: str) -> int:
        names = expand_host_list(unmask_ranges(cell))
        if len(names) > 1 and names[0].lower() not in workers:
            raise InputError(f"unknown worker {format_value(names[0])}")
        return len(names) or 1

    flow_count = table.count_rows(MAX_FLOWS + 1)
    # The complete parse reports a malformed row, with its line number.
    with suppress(InputError, IndexError):
        for cells in table.iterate_range_rows():
            flow_count += max(count_names(cells[src_index]), count_names(cells[dst_index])) - 1
            if flow_count > MAX_FLOWS:
                break
    _check_flow_count(flow_count)


def _check_flow_count(flow_count: int) -> None:
    if flow_count > MAX_FLOWS:
        raise InputError(f"more flows than the limit of {MAX_FLOWS:,}")


def _make_row_parser(
    fields: dict[str, HeaderField], workers: dict[str, str], flows: list[Flow]
) -> Callable[[list[str]], None]:
    """Return a function that adds the flows of a row with `fields` to `flows`.

    `workers` maps lower-case names to worker names.
    """
    src_index, dst_index = fields["src"].cell_index, fields["dst"].cell_index
    size_field, start_field, unit_field = fields["bytes"], fields.get("start_s"), fields.get("unit")
    if unit_field and size_field.unit_factor != 1:
        raise InputError(
            f"the columns {format_value(size_field.title)} and {format_value(unit_field.title)} both give the"
            " unit of the size"
        )

    def get_worker(name: str) -> str:
        if name.lower() not in workers:
            raise create_choice_error("worker", name, workers.values())
        return workers[name.lower()]

    def list_pairs(cells: list[str]) -> list[tuple[str, str]]:
        src, dst = workers.get(cells[src_index].lower()), workers.get(cells[dst_index].lower())
        if src and dst:
            return [(src, dst)]
        if is_total_row(cells):
            return []
        for field in (fields["src"], fields["dst"]):
            if not cells[field.cell_index]:
                raise InputError(f"`{field.title}` is empty")
        pairs = pair_host_lists(cells[src_index], cells[dst_index])
        return [(get_worker(src), get_worker(dst)) for src, dst in pairs]

    def parse_row(cells: list[str]) -> None:
        if not (pairs := list_pairs(cells)):
            return
        size_text, start_s = cells[size_field.cell_index], 0.0
        if not size_text:
            raise InputError(f"`{size_field.title}` is empty")
        if unit_field and (unit := cells[unit_field.cell_index]):
            if not Size.is_unit(unit):
                raise InputError(
                    f"column {format_value(unit_field.title)}: {format_value(unit)} is not a size unit"
                )
            size_text = f"{size_text} {unit}"
        if start_field and (start_text := cells[start_field.cell_index]):
            start_s = _parse_cell(start_text, Duration, start_field)
            check_time(start_s, start_field.title)
        size = _parse_cell(size_text, Size, size_field)
        for src, dst in pairs:
            if src == dst:
                raise InputError(f"{format_value(src)} sends to itself")
            flows.append(Flow(src, dst, size, start_s))
        _check_flow_count(len(flows))

    return parse_row


def _parse_cell(text: str, quantity: type[Quantity], field: HeaderField) -> float:
    """Parse `text` into base units. A number without a unit has the unit of `field`."""
    # Plain numbers bypass the slower Quantity.parse. A size with a decimal point needs its checks.
    digits = text.replace(".", "", 1) if quantity is Duration else text
    if digits.isdecimal() and len(digits) < 30 and (number := float(text)):
        return number * field.unit_factor
    return _parse_quantity(text, quantity.parse, field)


@lru_cache(maxsize=4096)
def _parse_quantity(text: str, parse: Callable[[str], float], field: HeaderField) -> float:
    try:
        needs_unit = field.unit_factor != 1 and not text[-1].isalpha()
        return parse(text + field.unit if needs_unit else text)
    except InputError as error:
        raise InputError(f"column {format_value(field.title)}: {error}") from None

"""Recompute the routes that a failure breaks, and no others.

An entry is *broken* if its path crosses a link that is down. It gets the shortest path that the
intact entries allow. Among equal ports it keeps its own, or else takes the one with the fewest
destinations relative to its rate. A pair that the original tables do not route stays unrouted.
"""

from array import array
from collections.abc import Callable, Iterable, MutableSequence, Sequence
from itertools import accumulate
from operator import attrgetter
from typing import Any, NamedTuple

from topologies.model import Link, Topology
from topologies.routing.tables import NO_ROUTE, PortTables, pack_row

_FAULT = -1
"""An entry of `SubnetTables.faults` at which a route ends."""
_NO_SWITCH = -1
_UNREACHABLE = 1 << 30


class TableChanges(NamedTuple):
    """The entries of `PortTables` that change, sorted by column. The lists have an item for each."""

    rows: list[int]
    columns: list[int]
    port_numbers: list[int]

    def apply_to(self, tables: PortTables) -> PortTables:
        """Return a copy of `tables` with these changes."""
        changed_rows = {row: list(tables.rows[row]) for row in set(self.rows)}
        for row, column, number in zip(*self, strict=True):
            changed_rows[row][column] = number
        rows = tuple(
            pack_row(changed_rows[index]) if index in changed_rows else row
            for index, row in enumerate(tables.rows)
        )
        return PortTables(tables.adapters, tables.switches, rows)


class RouteRepairer:
    """Repairs `tables` of `topology` for any number of independent failures.

    `compile_function`, such as `numba.njit`, may compile the inner loop. The result is the same.
    """

    def __init__(
        self,
        topology: Topology,
        tables: PortTables,
        compile_function: Callable[[Any], Any] = lambda function: function,
    ) -> None:
        self._repair_entries = compile_function(_repair_entries)
        self._rows = {name: row for row, name in enumerate(tables.switches)}
        column_count = len(tables.adapters)
        self._entries = array("i")
        for entries in tables.rows:
            self._entries.extend(entries)
        if original := topology.tables:
            for fault in filter(attrgetter("is_on_route"), original.faults):
                for column in fault.columns:
                    adapter = original.ports.adapters[column]
                    index = self._rows[fault.switch] * column_count + tables.columns[adapter]
                    self._entries[index] = _FAULT
        # Port `number` of the switch in `row` has the index `offsets[row] + number`.
        port_counts = (max(topology.ports_of[name]) + 1 for name in tables.switches)
        self._offsets = array("i", accumulate(port_counts, initial=0))
        self._peers = array("i", [_NO_SWITCH]) * self._offsets[-1]
        self._peer_numbers = array("i", [0]) * self._offsets[-1]
        self._loads = array("i", [0]) * self._offsets[-1]
        self._rates_bps = array("d", [0]) * self._offsets[-1]
        for name, row in self._rows.items():
            for number, port in topology.ports_of[name].items():
                index = self._offsets[row] + number
                self._peers[index] = self._rows.get(port.peer, _NO_SWITCH)
                self._peer_numbers[index] = port.peer_number
                self._rates_bps[index] = port.rate_bps if port.up else 0
                if number < 256 or isinstance(tables.rows[row], tuple):
                    self._loads[index] = tables.rows[row].count(number)

    def repair(self, down_links: Iterable[Link]) -> TableChanges:
        """Return the changes to the tables if `down_links` fail. A cut-off entry gets `NO_ROUTE`."""
        rates_bps, down_rows, down_numbers = self._rates_bps[:], array("i"), array("i")
        for link in down_links:
            for name, number in ((link.a, link.a_port), (link.b, link.b_port)):
                if name in self._rows:
                    rates_bps[self._offsets[self._rows[name]] + number] = 0
                    down_rows.append(self._rows[name])
                    down_numbers.append(number)
        graph = self._offsets, self._peers, self._peer_numbers, rates_bps, self._loads[:]
        return TableChanges(*self._repair_entries(self._entries, *graph, down_rows, down_numbers))


def _repair_entries(
    entries: Sequence[int],
    offsets: Sequence[int],
    peers: Sequence[int],
    peer_numbers: Sequence[int],
    rates_bps: Sequence[float],
    loads: MutableSequence[int],
    down_rows: Sequence[int],
    down_numbers: Sequence[int],
) -> tuple[list[int], list[int], list[int]]:
    """Return the fields of `TableChanges`. A port that is down has the rate 0.

    It calls only its own inner functions, so that numba can compile it.
    """
    switch_count = len(offsets) - 1
    column_count = len(entries) // switch_count
    # The last column in which each switch was to be rerouted, and in which it was rerouted.
    marked_in, rerouted_in = [-1] * switch_count, [-1] * switch_count
    marked, distances = [0] * switch_count, [0] * switch_count
    rows, columns, numbers = [0][:0], [0][:0], [0][:0]  # empty, with a type for numba

    def count_hops(row: int, column: int) -> int:
        """Return the length of the original path from `row`."""
        hop_count = 0
        while row != _NO_SWITCH and entries[row * column_count + column] > NO_ROUTE:
            row = peers[offsets[row] + entries[row * column_count + column]]
            hop_count += 1
        return hop_count if row == _NO_SWITCH else _UNREACHABLE

    def get_distance_via(port: int, column: int) -> int:
        peer = peers[port]
        if peer == _NO_SWITCH or rates_bps[port] == 0:
            return _UNREACHABLE
        return 1 + (distances[peer] if marked_in[peer] == column else count_hops(peer, column))

    def add_change(row: int, column: int, number: int) -> None:
        rows.append(row)
        columns.append(column)
        numbers.append(number)
        loads[offsets[row] + entries[row * column_count + column]] -= 1
        loads[offsets[row] + number] += 1

    def mark_switches(column: int) -> int:
        """List in `marked` the broken entries and the empty ones around them. Return their count."""
        count = 0
        for index in range(len(down_rows)):
            row = down_rows[index]
            number = entries[row * column_count + column]
            if number == down_numbers[index] and marked_in[row] != column:
                if count_hops(row, column) == _UNREACHABLE:  # it led to a fault
                    add_change(row, column, NO_ROUTE)
                else:
                    marked_in[row], marked[count] = column, row
                    count += 1
        index = 0
        while index < count:
            row = marked[index]
            distances[row] = _UNREACHABLE
            index += 1
            for port in range(offsets[row], offsets[row + 1]):
                peer = peers[port]
                if peer != _NO_SWITCH and marked_in[peer] != column:
                    number = entries[peer * column_count + column]
                    if number == peer_numbers[port] or number == NO_ROUTE:
                        marked_in[peer], marked[count] = column, peer
                        count += 1
        return count

    def update_distances(column: int, count: int) -> None:
        """Run the Bellman-Ford algorithm on the first `count` switches of `marked`."""
        has_changed = True
        while has_changed:
            has_changed = False
            for index in range(count):
                row = marked[index]
                for port in range(offsets[row], offsets[row + 1]):
                    distance = get_distance_via(port, column)
                    if distance < distances[row]:
                        distances[row], has_changed = distance, True

    def select_port(row: int, column: int) -> int:
        selected, min_cost = NO_ROUTE, 0.0
        if distances[row] < _UNREACHABLE:
            for port in range(offsets[row], offsets[row + 1]):
                if get_distance_via(port, column) == distances[row]:
                    number = port - offsets[row]
                    is_current = number == entries[row * column_count + column]
                    cost = 0.0 if is_current else (loads[port] + 1) / rates_bps[port]
                    if selected == NO_ROUTE or cost < min_cost:
                        selected, min_cost = number, cost
        return selected

    for column in range(column_count):
        count = mark_switches(column)
        update_distances(column, count)
        for index in range(count):
            row = marked[index]
            # An empty entry is filled only if a new path needs it.
            is_needed = entries[row * column_count + column] != NO_ROUTE
            while is_needed and marked_in[row] == column and rerouted_in[row] != column:
                rerouted_in[row] = column
                number = select_port(row, column)
                if number != entries[row * column_count + column]:
                    add_change(row, column, number)
                if number != NO_ROUTE:
                    row = peers[offsets[row] + number]
    return rows, columns, numbers

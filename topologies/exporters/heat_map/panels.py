"""Divide a fabric's cables into the panels of a heat map, and select those that fit."""

from collections import defaultdict
from collections.abc import Iterator
from heapq import nlargest
from itertools import batched
from math import ceil
from typing import NamedTuple

from topologies.exporters.drawing import PortValues
from topologies.infiniband.machines import build_natural_sort_key
from topologies.model import Port, Topology
from topologies.routing.search import compute_distances

type Cells = dict[tuple[str, str], list[Port]]
"""By row and column, the port at the lower end of each cable."""

NO_COLUMN = ""
"""The only column of the panels that list each switch's host links or loopbacks."""
MAX_TRUNK_CABLES = 3000
MAX_HOST_LINKS = 1500
"""With `MAX_TRUNK_CABLES`, it limits a drawing to about 1 MB."""
MAX_PANELS_PER_GROUP = 16
MIN_PANEL_SWITCHES = 8
"""Smaller connected components share a panel."""
MAX_ROWS = 128
MAX_COLUMNS = 64
MAX_SPARSE_COLUMNS = 36
"""In a fabric of more than `MAX_ROWS` switches, which has many such panels."""
MAX_BARS_PER_ROW = 200
MAX_EXCERPT_SIDE = 24
"""The rows and columns that remain of a panel that is too wide."""
MAX_ROWS_PER_HOST_PANEL = 32


class Panel(NamedTuple):
    """One matrix. A cell holds all cables between its row's and its column's switch."""

    rows: list[str]
    columns: list[str]
    cells: Cells

    @property
    def has_columns(self) -> bool:
        """False for a panel of host links or loopbacks."""
        return self.columns != [NO_COLUMN]


class PanelGroup(NamedTuple):
    """The panels of one kind of link."""

    title: str
    panels: list[Panel]
    total_count: int
    """The number of these links in the topology, of which `panels` may omit some."""
    noun: str = "cable"

    @property
    def shown_count(self) -> int:
        """The number of links in `panels`."""
        return sum(_count_cables(panel.cells) for panel in self.panels)


def build_panel_groups(topology: Topology, values: PortValues) -> list[PanelGroup]:
    """Return a group for each pair of switch levels, for the host links and for the loopbacks.

    Where a group is too large, it keeps the switches whose links have the highest `values`.
    """
    levels = topology.levels
    trunks: dict[tuple[int, int], Cells] = defaultdict(lambda: defaultdict(list))
    host_links: Cells = defaultdict(list)
    loopbacks: Cells = defaultdict(list)

    def get_end_key(name: str, number: int) -> tuple[object, ...]:
        return levels[name], build_natural_sort_key(name), name, number

    for link in topology.links:
        lower_end = min(
            (link.a, link.a_port), (link.b, link.b_port), key=lambda end: get_end_key(*end)
        )
        port = topology.ports_of[lower_end[0]][lower_end[1]]
        if levels[port.node]:
            trunks[levels[port.node], levels[port.peer]][port.node, port.peer].append(port)
        else:
            host_links[port.peer, NO_COLUMN].append(port)
    for port in topology.ports:
        if port.tier == "loopback" and (port.node, port.number) in values:
            loopbacks[topology.rack_of(port.node), NO_COLUMN].append(port)

    selector = _Selector(values, crops_sparse=len(topology.list_names("switch")) > MAX_ROWS)
    budgets = _divide_budget({pair: _count_cables(cells) for pair, cells in trunks.items()})
    groups = [
        PanelGroup(
            _describe_levels(*pair, top_level=max(levels.values())),
            selector.select_trunk_panels(cells, budgets[pair]),
            _count_cables(cells),
        )
        for pair, cells in sorted(trunks.items(), key=lambda item: (item[0][0], -item[0][1]))
    ]
    for title, noun, cells in (
        ("Host links", "cable", host_links),
        ("Loopbacks", "host", loopbacks),
    ):
        ports = [port for cell in cells.values() for port in cell]
        if ports and (not values or any((port.node, port.number) in values for port in ports)):
            groups.append(PanelGroup(title, selector.select_host_panels(cells), len(ports), noun))
    return groups


def is_sparse(cells: Cells) -> bool:
    """Return whether `cells` fill less than a fifth of their matrix."""
    rows, columns = map(set, zip(*cells, strict=True))
    return 5 * len(cells) < len(rows) * len(columns)


class _Selector:
    """Selects the cells with the highest values."""

    def __init__(self, values: PortValues, crops_sparse: bool) -> None:
        self._values, self._crops_sparse = values, crops_sparse

    def select_trunk_panels(self, cells: Cells, budget: int) -> list[Panel]:
        """Return a panel for each connected component of `cells`, with `budget` cables in all."""
        components = sorted(
            _split_components(cells),
            key=lambda component: max(map(self._get_peak, component.values())),
            reverse=True,
        )
        panels: list[Panel] = []
        for component in components[:MAX_PANELS_PER_GROUP]:
            if panels and _count_cables(component) > budget:
                break
            panels.append(_create_panel(self._crop_cells(component, budget)))
            budget -= _count_cables(panels[-1].cells)
        return sorted(panels, key=lambda panel: build_natural_sort_key(panel.rows[0]))

    def select_host_panels(self, cells: Cells) -> list[Panel]:
        """Return panels of equal height for `cells`, which have one column."""
        panel = _create_panel(self._crop_cells(cells, MAX_HOST_LINKS))
        panel_count = ceil(len(panel.rows) / MAX_ROWS_PER_HOST_PANEL)
        return [
            _create_panel({(row, NO_COLUMN): panel.cells[row, NO_COLUMN] for row in rows})
            for rows in batched(panel.rows, ceil(len(panel.rows) / panel_count), strict=False)
        ]

    def _crop_cells(self, cells: Cells, budget: int) -> Cells:
        """Return all `cells` between the most loaded rows and columns that fit the limits."""
        cells = {
            key: nlargest(MAX_BARS_PER_ROW, ports, self._get_value) for key, ports in cells.items()
        }
        max_rows = MAX_ROWS
        max_columns = min(MAX_COLUMNS, MAX_BARS_PER_ROW // max(map(len, cells.values())))
        if self._crops_sparse and is_sparse(cells):
            max_columns = min(max_columns, MAX_SPARSE_COLUMNS)
        if len({column for _, column in cells}) > max_columns:
            max_rows, max_columns = MAX_EXCERPT_SIDE, min(max_columns, MAX_EXCERPT_SIDE)
        rows: dict[str, Cells] = {}
        columns: set[str] = set()
        for row, column in sorted(cells, key=lambda key: -self._get_peak(cells[key])):
            if (row in rows or len(rows) < max_rows) and (
                column in columns or len(columns) < max_columns
            ):
                rows.setdefault(row, {})
                columns.add(column)
        for (row, column), ports in cells.items():
            if row in rows and column in columns:
                rows[row][row, column] = ports
        selected: Cells = {}
        for row_cells in rows.values():
            budget -= _count_cables(row_cells)
            if selected and budget < 0:
                break
            selected |= row_cells
        return selected

    def _get_value(self, port: Port) -> float:
        ends = (port.node, port.number), (port.peer, port.peer_number)
        return max(self._values.get(end, 0) for end in ends)

    def _get_peak(self, ports: list[Port]) -> float:
        return max(map(self._get_value, ports))


def _create_panel(cells: Cells) -> Panel:
    """Sort the rows and columns of `cells` by name, and each cell by the port of its row's switch."""
    rows, columns = (
        sorted(dict.fromkeys(names), key=build_natural_sort_key)
        for names in zip(*cells, strict=True)
    )
    sorted_cells = {
        key: sorted(ports, key=lambda port: port.number if key[1] else port.peer_number)
        for key, ports in cells.items()
    }
    return Panel(rows, columns, sorted_cells)


def _split_components(cells: Cells) -> Iterator[Cells]:
    """Yield the connected components of `cells`, such as pods. The small ones are merged."""
    neighbors: dict[str, list[str]] = defaultdict(list)
    for row, column in cells:
        neighbors[row].append(column)
        neighbors[column].append(row)
    roots: dict[str, str | None] = {}
    for name in neighbors:
        if name not in roots:
            members = compute_distances([name], neighbors.__getitem__)
            roots |= dict.fromkeys(members, name if len(members) >= MIN_PANEL_SWITCHES else None)
    components: dict[str | None, Cells] = defaultdict(dict)
    for key, ports in cells.items():
        components[roots[key[0]]][key] = ports
    yield from components.values()


def _divide_budget[Key](counts: dict[Key, int]) -> dict[Key, int]:
    """Divide `MAX_TRUNK_CABLES` max-min fairly among the groups whose cable `counts` are given."""
    budgets: dict[Key, int] = {}
    for key in sorted(counts, key=counts.__getitem__):
        share = (MAX_TRUNK_CABLES - sum(budgets.values())) // (len(counts) - len(budgets))
        budgets[key] = min(counts[key], share)
    return budgets


def _count_cables(cells: Cells) -> int:
    return sum(map(len, cells.values()))


def _describe_levels(lower: int, upper: int, top_level: int) -> str:
    names = {1: "leaves", 2: "spines", 3: "core switches"} if top_level <= 3 else {1: "leaves"}
    rows, columns = (names.get(level, f"switches of level {level}") for level in (lower, upper))
    if lower == upper:
        return f"Links between {rows}"
    return f"{rows.capitalize()} (rows) by {columns} (columns)"

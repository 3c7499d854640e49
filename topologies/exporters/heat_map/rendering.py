"""Render the panels of a heat map as SVG."""

from collections import Counter
from html import escape
from itertools import chain
from textwrap import wrap

from topologies.exporters.drawing import (
    CAPTION_COLOR,
    TEXT_COLOR,
    ColorScale,
    PortValues,
    describe_ends,
    draw_image,
    draw_text,
    draw_tooltip,
)
from topologies.exporters.heat_map.layout import (
    LABEL_GAP,
    LINE_HEIGHT,
    PAGE_WIDTH,
    Block,
    Box,
    PanelLayout,
    arrange_blocks,
)
from topologies.exporters.heat_map.panels import Panel, PanelGroup, build_panel_groups, is_sparse
from topologies.model import Port, Topology
from topologies.units import Rate, format_count

MARGIN = 4
HEADING_HEIGHT = 22
CAPTION_LINE_LENGTH = 100
COLORS = (
    "#fdf0b2", "#fee187", "#fec965", "#feab49", "#fd8d3c",
    "#f9622f", "#e83722", "#cc151f", "#a10026", "#67001f",
)  # fmt: skip
"""For each tenth of the scale. Their luminance falls, so that they also work in gray."""
CABLE_COLOR = "#6f9bc9"
"""In a drawing without values."""
ZERO_COLOR = "#d9dde4"
STRIPE_COLOR = "#f5f6f9"
MARK_COLOR = "#1450c8"
MARK_LABELS = {
    "missing": "fewer cables than in most cells",
    "slow": "slower than most in its row",
    "down": "down",
}


def draw_heat_map(topology: Topology, values: PortValues | None, scale: ColorScale) -> str:
    """Return an SVG image of the cables of `topology`, colored by `values` on `scale` if given."""
    painter = _Painter(topology, values, scale)
    groups = [painter.draw_group(group) for group in build_panel_groups(topology, values or {})]
    page = arrange_blocks([painter.draw_legend(), *groups], max_width=0)
    elements = [page.translate(MARGIN, MARGIN)]
    return draw_image(topology.name, page.width + 2 * MARGIN, page.height + 2 * MARGIN, elements)


class _Painter:
    """Draws the parts of one heat map, and records which marks its legend must explain."""

    def __init__(self, topology: Topology, values: PortValues | None, scale: ColorScale) -> None:
        self._topology, self._values, self._scale = topology, values, scale
        self._used_marks: set[str] = set()

    def draw_group(self, group: PanelGroup) -> Block:
        """Draw the title and the panels of `group`."""
        is_alone = len(group.panels) == 1
        blocks = [self._draw_panel(panel, PanelLayout(panel, is_alone)) for panel in group.panels]
        panels = arrange_blocks(blocks, PAGE_WIDTH)
        count = format_count(group.total_count, group.noun)
        if group.shown_count < group.total_count:
            selection = "at the most loaded switches" if self._values else "at the first switches"
            count = f"only {group.shown_count:,} of {count}, {selection}"
        heading = (
            f'<text y="12" fill="{CAPTION_COLOR}"><tspan font-weight="bold" fill="{TEXT_COLOR}">'
            f"{group.title}:</tspan> {count}</text>"
        )
        svg = heading + panels.translate(0, HEADING_HEIGHT)
        return Block(max(panels.width, PAGE_WIDTH), panels.height + HEADING_HEIGHT, svg)

    def draw_legend(self) -> Block:
        """Draw the color scale, the marks that the panels have used, and the caption."""
        caption, svg, y = "A bar is a cable, and a cell holds parallel cables.", "", 0
        if self._values is not None:
            caption += (
                " The bar's upper half is the direction towards the spines, or from row to column;"
                " its lower half is the reverse."
            )
            svg, y = self._draw_color_bar(), 34
        x = 0
        for mark, label in MARK_LABELS.items():
            if mark in self._used_marks:
                svg += _draw_mark(mark, x, y + 2, 10, 12)
                svg += draw_text(x + 16, y + 12, label, CAPTION_COLOR, "start")
                x += 36 + 6 * len(label)
        if self._used_marks:
            y += 20
        for line in wrap(f"{caption} Hover over a bar for its ports.", CAPTION_LINE_LENGTH):
            svg += draw_text(0, y + 11, line, CAPTION_COLOR, "start")
            y += 15
        return Block(PAGE_WIDTH, y - 6, svg)

    def _draw_color_bar(self) -> str:
        scale, step = self._scale, 32
        x = 20 + 7 * len(scale.label)
        svg = draw_text(0, 10, scale.label, TEXT_COLOR, "start")
        svg += _draw_rectangle(x, 0, step, 12, ZERO_COLOR)
        svg += draw_text(x + step / 2, 25, "none", CAPTION_COLOR)
        x += step + 24
        for index, color in enumerate(COLORS):
            svg += _draw_rectangle(x + index * step, 0, step, 12, color)
        for index in range(0, len(COLORS) + 1, 2):
            label = scale.format(scale.maximum * index / len(COLORS))
            svg += draw_text(x + index * step, 25, label, CAPTION_COLOR)
        return svg

    def _draw_panel(self, panel: Panel, layout: PanelLayout) -> Block:
        elements = [_draw_grid(panel, layout), self._draw_labels(panel, layout)]
        expected_counts = _compute_expected_counts(panel)
        for row_index, row in enumerate(panel.rows):
            cells = [panel.cells.get((row, column), []) for column in panel.columns]
            ((common_bps, _),) = Counter(port.rate_bps for port in chain(*cells)).most_common(1)
            for column_index, (column, ports) in enumerate(zip(panel.columns, cells, strict=True)):
                for index, port in enumerate(ports):
                    box = layout.get_bar(row_index, column_index, index)
                    elements.append(self._draw_cable(port, box, port.rate_bps < common_bps))
                expected_count = expected_counts.get((row, column), 0)
                for index in range(len(ports), expected_count):
                    tooltip = draw_tooltip(
                        f"{row} to {column}: {format_count(len(ports), 'cable')}, where most cells"
                        f" have {expected_count}"
                    )
                    mark = self._use_mark("missing", layout.get_bar(row_index, column_index, index))
                    elements.append(f"<g>{tooltip}{mark}</g>")
        return Block(layout.width, layout.height, "\n".join(elements))

    def _draw_labels(self, panel: Panel, layout: PanelLayout) -> str:
        svg = ""
        for index, (name, label) in enumerate(zip(panel.rows, layout.row_labels, strict=True)):
            y = layout.top + round((index + 0.5) * layout.row_height) + 4
            position = f'x="{layout.left - LABEL_GAP}" y="{y}" text-anchor="end"'
            svg += self._draw_label(name, label, position)
        for index, (name, lines) in enumerate(
            zip(panel.columns, layout.column_labels, strict=True)
        ):
            x, bottom = layout.get_center(index), layout.top - 4
            for line_index, line in enumerate(lines, 1 - len(lines)):
                position = f'x="{x}" y="{bottom + line_index * LINE_HEIGHT}" text-anchor="middle"'
                if layout.is_rotated:
                    position = f'transform="translate({x + 3} {bottom})rotate(-90)"'
                svg += self._draw_label(name, line, position)
        return f'<g font-family="monospace" font-size="10" fill="{TEXT_COLOR}">{svg}</g>'

    def _draw_label(self, name: str, text: str, position: str) -> str:
        tooltip = draw_tooltip(*filter(None, (name, self._topology.by_name[name].description)))
        return f"<text {position}>{escape(text)}{tooltip}</text>"

    def _draw_cable(self, port: Port, box: Box, is_slow: bool) -> str:
        sender, receiver = describe_ends(port)
        lines = [sender if port.tier == "loopback" else f"{sender} to {receiver}"]
        lines.append(f"{Rate(port.rate_bps)}{'' if port.up else ', down'}")
        if self._values is None:
            svg = _draw_rectangle(*box, CABLE_COLOR)
        else:
            forward = self._values.get((port.node, port.number), 0)
            reverse = self._values.get((port.peer, port.peer_number), 0)
            lines.append(f"{self._scale.label}: {self._scale.format(forward)}")
            if port.tier != "loopback":
                lines[-1] += f", reverse {self._scale.format(reverse)}"
            upper_color, lower_color = self._select_color(forward), self._select_color(reverse)
            svg = _draw_rectangle(*box, lower_color)
            if upper_color != lower_color:
                svg += _draw_rectangle(*box._replace(height=box.height // 2), upper_color)
        if not port.up:
            svg += self._use_mark("down", box)
        elif is_slow:
            svg += self._use_mark("slow", box)
        return f"<g>{draw_tooltip(*lines)}{svg}</g>"

    def _select_color(self, value: float) -> str:
        index = min(int(self._scale.normalize(value) * len(COLORS)), len(COLORS) - 1)
        return COLORS[index] if value > 0 else ZERO_COLOR

    def _use_mark(self, mark: str, box: Box) -> str:
        self._used_marks.add(mark)
        return _draw_mark(mark, *box)


def _compute_expected_counts(panel: Panel) -> dict[tuple[str, str], int]:
    """Return the cable count that most cells of `panel` have, for each cell that should have it.

    Unless nearly all cells have that count, one with less than half is taken to differ by design.
    """
    ((cable_count, cell_count),) = Counter(map(len, panel.cells.values())).most_common(1)
    if not panel.has_columns or 2 * cell_count <= len(panel.cells):
        return {}
    if cell_count > 0.8 * len(panel.rows) * len(panel.columns):
        return {(row, column): cable_count for row in panel.rows for column in panel.columns}
    return {key: cable_count for key, ports in panel.cells.items() if 2 * len(ports) >= cable_count}


def _draw_grid(panel: Panel, layout: PanelLayout) -> str:
    """Shade every other row, and in a sparse `panel` draw a line down each column."""
    svg = "".join(
        _draw_rectangle(0, y, layout.width, layout.row_height, STRIPE_COLOR)
        for y in range(layout.top, layout.height, 2 * layout.row_height)
    )
    if is_sparse(panel.cells):
        lines = "".join(
            f"M{layout.get_center(index)} {layout.top}V{layout.height}"
            for index in range(len(panel.columns))
        )
        svg += f'<path d="{lines}" stroke="{ZERO_COLOR}" stroke-width="0.6"/>'
    return svg


def _draw_rectangle(x: int, y: int, width: int, height: int, color: str) -> str:
    return f'<path d="M{x} {y}h{width}v{height}H{x}" fill="{color}"/>'


def _draw_mark(mark: str, x: int, y: int, width: int, height: int) -> str:
    """Draw the symbol of `mark`, a key of `MARK_LABELS`, over a bar."""
    if mark == "slow":
        return (
            f'<circle cx="{x + width / 2:g}" cy="{y + height / 2:g}" r="2.5" fill="{MARK_COLOR}"'
            ' stroke="white"/>'
        )
    outline = f"M{x + 0.5} {y + 0.5}h{width - 1}v{height - 1}h{1 - width}z"
    if mark == "down":
        cross = f"l{width - 1} {height - 1}m0 {1 - height}l{1 - width} {height - 1}"
        return f'<path d="{outline}{cross}" fill="white" stroke="{TEXT_COLOR}"/>'
    return f'<path d="{outline}" fill="white" stroke="{MARK_COLOR}" stroke-dasharray="3 2"/>'

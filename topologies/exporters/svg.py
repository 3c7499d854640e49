"""Draw a topology as SVG: a small one as a diagram of its levels, a large one as heat maps."""

from collections.abc import Mapping
from statistics import fmean

from topologies.exporters.drawing import (
    CAPTION_COLOR,
    IDLE_COLOR,
    TEXT_COLOR,
    UTILIZATION,
    ColorScale,
    PortValues,
    draw_image,
    draw_text,
    draw_tooltip,
)
from topologies.exporters.heat_map.rendering import draw_heat_map
from topologies.model import LOOPBACK_PORT, Topology
from topologies.units import Rate, format_count

MAX_DIAGRAM_MACHINES = 32
MAX_DIAGRAM_SWITCHES = 24
MAX_DIAGRAM_LINKS = 200
WIDTH = 960
MARGIN = 24
ROW_HEIGHT = 92
MAX_LABELS_PER_ROW = 24
COLOR_THRESHOLDS = ((0.9, "#b2182b"), (0.6, "#ef7b3a"), (0.3, "#d9b300"), (0.01, "#4393c3"))
NODE_COLORS = {"switch": "#33415c", "host": "#dfe7f3", "metal": "#cfe6d4"}


def draw_topology(
    topology: Topology, utilization: PortValues | None = None, scale: ColorScale = UTILIZATION
) -> str:
    """Return an SVG image of `topology`, with links colored by `utilization` if it is given.

    With another `scale`, `utilization` holds that quantity, such as each port's route count.
    """
    if (
        len(topology.endpoints) > MAX_DIAGRAM_MACHINES
        or len(topology.list_names("switch")) > MAX_DIAGRAM_SWITCHES
        or len(topology.links) > MAX_DIAGRAM_LINKS
    ):
        return draw_heat_map(topology, utilization, scale)
    return _draw_diagram(topology, utilization, scale)


def _draw_diagram(topology: Topology, values: PortValues | None, scale: ColorScale) -> str:
    rows = _build_rows(topology)
    positions = {
        name: (
            MARGIN + (WIDTH - 2 * MARGIN) * (column + 0.5) / len(row),
            MARGIN + ROW_HEIGHT * depth,
        )
        for depth, row in enumerate(reversed(rows))
        for column, name in enumerate(row)
    }
    height = MARGIN + ROW_HEIGHT * (len(rows) - 1) + 84
    elements = _draw_links(topology, positions, values or {}, scale)
    for row in rows:
        for name in row:
            loopback = scale.normalize((values or {}).get((name, LOOPBACK_PORT), 0))
            elements.append(_draw_node(topology, name, *positions[name], len(row), loopback))
    elements.append(_draw_legend(topology, height - 10, None if values is None else scale))
    return draw_image(topology.name, WIDTH, height, elements)


def _build_rows(topology: Topology) -> list[list[str]]:
    """Return the nodes of each level. Switches are sorted by the mean column of their children."""
    rows = [[name for rack in topology.racks.values() for name in rack]]
    for level in range(1, max(topology.levels.values()) + 1):
        lower_columns = {name: column for column, name in enumerate(rows[-1])}
        mean_columns = {
            name: fmean(
                lower_columns[port.peer] for port in ports.values() if port.peer in lower_columns
            )
            for name, ports in topology.ports_of.items()
            if topology.levels[name] == level
        }
        rows.append(sorted(mean_columns, key=mean_columns.__getitem__))
    return rows


def _select_color(fraction: float) -> str:
    return next(
        (color for threshold, color in COLOR_THRESHOLDS if fraction >= threshold), IDLE_COLOR
    )


def _draw_links(
    topology: Topology,
    positions: Mapping[str, tuple[float, float]],
    values: PortValues,
    scale: ColorScale,
) -> list[str]:
    lines = []
    for link in topology.links:
        value = max(values.get((link.a, link.a_port), 0), values.get((link.b, link.b_port), 0))
        (x1, y1), (x2, y2) = positions[link.a], positions[link.b]
        path_command = f"Q{(x1 + x2) / 2:.0f} {y1 - 40}" if y1 == y2 else "L"
        color = _select_color(scale.normalize(value))
        width = 1.2 if color == IDLE_COLOR else 2.6
        tooltip = f"{link.a} to {link.b}, {Rate(link.rate_bps)}"
        if values:
            tooltip += f", {scale.format(value)}"
        path = f'd="M{x1:.0f} {y1}{path_command} {x2:.0f} {y2}" stroke="{color}" stroke-width="{width}"'
        lines.append((value, f'<path {path} fill="none">{draw_tooltip(tooltip)}</path>'))
    return [line for _, line in sorted(lines, key=lambda item: item[0])]


def _draw_node(
    topology: Topology, name: str, x: float, y: float, row_length: int, loopback_fraction: float
) -> str:
    node = topology.by_name[name]
    width = max(0.6, min(84, (WIDTH - 2 * MARGIN) / row_length * 0.86))
    tooltip = draw_tooltip(f"{name} {node.description}".strip())
    svg = (
        f'<rect x="{x - width / 2:.1f}" y="{y - 10}" width="{width:.1f}" height="20" rx="3"'
        f' fill="{NODE_COLORS[node.kind]}">{tooltip}</rect>'
    )
    if node.kind == "host":
        color = _select_color(loopback_fraction)
        svg += f'<path d="M{x - width / 2:.1f} {y + 15}h{width:.1f}" stroke="{color}"'
        svg += ' stroke-width="5"/>'
    if row_length <= MAX_LABELS_PER_ROW:
        max_label_length = int(width / 6)
        label = name
        if len(name) > max_label_length:
            label = "\N{HORIZONTAL ELLIPSIS}" + name[1 - max_label_length :]
        svg += draw_text(x, y + 4, label, "white" if node.kind == "switch" else TEXT_COLOR)
        if node.kind == "host":
            vm_count = len(topology.workers_on[name])
            svg += draw_text(x, y + 32, format_count(vm_count, "VM"), CAPTION_COLOR)
    return svg


def _draw_legend(topology: Topology, y: int, scale: ColorScale | None) -> str:
    svg = ""
    if topology.list_names("host"):
        svg = draw_text(
            WIDTH - MARGIN, y, "The bar under a host is its loopback.", CAPTION_COLOR, "end"
        )
    if scale:
        thresholds = [
            (scale.format(fraction * scale.maximum), color)
            for fraction, color in reversed(COLOR_THRESHOLDS)
        ]
        entries = [(f"under {thresholds[0][0]}", IDLE_COLOR)]
        entries += [(f"from {threshold}", color) for threshold, color in thresholds]
        svg += draw_text(
            MARGIN, y - 18, f"{scale.label}, in the busier direction", CAPTION_COLOR, "start"
        )
        for index, (label, color) in enumerate(entries):
            x = MARGIN + index * 104
            svg += f'<path d="M{x} {y - 4}h22" stroke="{color}" stroke-width="4"/>'
            svg += draw_text(x + 27, y, label, CAPTION_COLOR, "start")
    return svg

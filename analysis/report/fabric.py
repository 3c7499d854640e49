"""A drawing of the fabric with a table of its busiest links, for the macro `show_fabric`."""

from heapq import nlargest
from typing import NamedTuple

from analysis.findings import Table
from topologies.exporters.drawing import UTILIZATION, ColorScale, PortValues, describe_ends
from topologies.exporters.svg import draw_topology
from topologies.model import Topology

MAX_TABLE_ROWS = 12


class FabricFigure(NamedTuple):
    """The drawing, and the table beside it."""

    title: str
    caption: str
    svg: str
    table: Table


def build_fabric_figure(
    title: str,
    caption: str,
    topology: Topology,
    values: PortValues,
    scale: ColorScale = UTILIZATION,
) -> FabricFigure:
    """Draw `values`, the quantity of `scale` at the ports of `topology`, and list the highest."""
    svg = draw_topology(topology, values, scale)
    return FabricFigure(title, caption, svg, _build_link_table(topology, values, scale))


def _build_link_table(topology: Topology, values: PortValues, scale: ColorScale) -> Table:
    loaded = {key: value for key, value in values.items() if value > 0}
    rows = []
    for node, number in nlargest(MAX_TABLE_ROWS, loaded, loaded.__getitem__):
        sender, receiver = describe_ends(topology.ports_of[node][number])
        rows.append(
            {"From": sender, "To": receiver, scale.label: scale.format(loaded[node, number])}
        )
    caption = "A row is one direction of a cable."
    if rows:
        last_text = rows[-1][scale.label]
        tie_count = sum(scale.format(value) == last_text for value in loaded.values())
        if tie_count := tie_count - sum(row[scale.label] == last_text for row in rows):
            caption += f" Also at {last_text}: {tie_count:,} more."
    return Table("Busiest links", rows, caption)

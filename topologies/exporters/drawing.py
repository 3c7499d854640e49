"""What both drawings of a topology share: the color scale, and SVG text."""

from collections.abc import Mapping
from html import escape
from typing import NamedTuple

from topologies.infiniband.writing import replace_unprintable
from topologies.model import Port

type PortValues = Mapping[tuple[str, int], float]
"""The value of each sending port, by node name and port number."""

IDLE_COLOR = "#c9ced6"
TEXT_COLOR = "#1b2433"
CAPTION_COLOR = "#566074"


class ColorScale(NamedTuple):
    """The quantity that a drawing's colors show, from 0 to `maximum`."""

    label: str
    maximum: float
    format_spec: str = ",.0f"

    def format(self, value: float) -> str:
        """Return `value` as text."""
        return format(value, self.format_spec)

    def normalize(self, value: float) -> float:
        """Return `value` as a fraction of `maximum`, at most 1."""
        return min(1, value / self.maximum) if self.maximum else 0


UTILIZATION = ColorScale("Utilization", 1, ".0%")


def describe_ends(port: Port) -> tuple[str, str]:
    """Return the sending and the receiving end of `port`, each by name and port number."""
    if port.tier == "loopback":
        return f"{port.node} loopback", f"{port.node} loopback"
    return f"{port.node} port {port.number}", f"{port.peer} port {port.peer_number}"


def draw_tooltip(*lines: str) -> str:
    """Return a `<title>` element with `lines`, which may come from an untrusted dump."""
    return "<title>" + "\n".join(escape(replace_unprintable(line)) for line in lines) + "</title>"


def draw_text(x: float, y: float, text: str, color: str, anchor: str = "middle") -> str:
    """Return a `<text>` element whose baseline is at `y`."""
    return f'<text x="{x:.0f}" y="{y}" fill="{color}" text-anchor="{anchor}">{escape(text)}</text>'


def draw_image(title: str, width: int, height: int, elements: list[str]) -> str:
    """Return an SVG document of `width` by `height` pixels that holds `elements`."""
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}"'
        f' height="{height}" role="img" font-family="sans-serif" font-size="11">{draw_tooltip(title)}'
        f'<rect width="{width}" height="{height}" fill="white"/>\n'
        + "\n".join(elements)
        + "</svg>\n"
    )

"""The geometry of a heat map, in pixels."""

import re
from collections import Counter
from typing import NamedTuple

from topologies.exporters.heat_map.panels import Panel

PAGE_WIDTH = 620
"""Leaves room for a table beside the drawing. A panel with many columns exceeds it."""
PANEL_GAP = 18
LABEL_GAP = 6
MIN_BAR_PITCH, MAX_BAR_PITCH, MAX_COMPACT_BAR_PITCH = 4, 28, 16
MIN_CELL_WIDTH = 12
LOW_ROW_HEIGHT, HIGH_ROW_HEIGHT, ROW_GAP = 16, 28, 4
MAX_HIGH_ROWS = 12
CHARACTER_WIDTH, LINE_HEIGHT = 6.1, 12
"""Of the names' monospace font."""
MAX_LABEL_LENGTH = 26
MAX_LABEL_LINES = 3


class Box(NamedTuple):
    """A rectangle."""

    x: int
    y: int
    width: int
    height: int


class Block(NamedTuple):
    """SVG elements whose top left corner is at the origin."""

    width: int
    height: int
    svg: str

    def translate(self, x: int, y: int) -> str:
        """Return the elements with their corner at `x`, `y`."""
        return f'<g transform="translate({x} {y})">{self.svg}</g>\n'


class PanelLayout:
    """The positions of the labels and bars of `panel`, which `is_alone` in its group or not."""

    def __init__(self, panel: Panel, is_alone: bool) -> None:
        self.row_labels = _shorten_names(panel.rows)
        self.left = _measure_labels(self.row_labels) + LABEL_GAP
        is_high = is_alone and panel.has_columns and len(panel.rows) <= MAX_HIGH_ROWS
        self.row_height = HIGH_ROW_HEIGHT if is_high else LOW_ROW_HEIGHT

        max_width = PAGE_WIDTH if is_alone else (PAGE_WIDTH - PANEL_GAP) // 2
        max_cell_width = max(MIN_CELL_WIDTH, (max_width - self.left) // len(panel.columns))
        bar_count = max(map(len, panel.cells.values()))
        gap_in_bars = 0.5 if bar_count > 1 else 0
        max_pitch = MAX_BAR_PITCH if is_alone and panel.has_columns else MAX_COMPACT_BAR_PITCH
        fitting_pitch = int(max_cell_width / (bar_count + gap_in_bars))
        self._pitch = max(MIN_BAR_PITCH, min(max_pitch, fitting_pitch))
        self._bars_width = self._pitch * bar_count
        self._cell_width = self._bars_width + int(self._pitch * gap_in_bars)

        labels = _shorten_names(panel.columns)
        line_length = max(1, int((self._cell_width - LABEL_GAP) / CHARACTER_WIDTH))
        if len(labels) == 1:
            line_length = MAX_LABEL_LENGTH
        lines = [_wrap_name(name, line_length) for name in panel.columns]
        self.is_rotated = any(
            len(label) > MAX_LABEL_LINES or len(line) > line_length
            for label in lines
            for line in label
        )
        self.column_labels = [[label] for label in labels] if self.is_rotated else lines
        """The lines of each column's label."""
        self.top = LINE_HEIGHT * max(map(len, lines)) + 2 if panel.has_columns else 0
        if self.is_rotated:
            self.top = _measure_labels(labels) + LABEL_GAP
        self.width = self.left + self._cell_width * len(panel.columns)
        if len(labels) == 1:
            self.width = max(self.width, self.get_center(0) + _measure_labels(panel.columns) // 2)
        self.height = self.top + self.row_height * len(panel.rows)

    def get_center(self, column_index: int) -> int:
        """Return the x coordinate of the middle of the column `column_index`."""
        return self.left + column_index * self._cell_width + self._bars_width // 2

    def get_bar(self, row_index: int, column_index: int, cable_index: int) -> Box:
        """Return the bar of the cable `cable_index` in the cell at `row_index`, `column_index`."""
        return Box(
            self.left + column_index * self._cell_width + cable_index * self._pitch,
            self.top + row_index * self.row_height + ROW_GAP // 2,
            self._pitch - 1,
            self.row_height - ROW_GAP,
        )


def arrange_blocks(blocks: list[Block], max_width: int) -> Block:
    """Place `blocks` from left to right, starting a new line where they would exceed `max_width`."""
    x = y = width = height = 0
    svg = ""
    for block in blocks:
        if x and x + block.width > max_width:
            x, y = 0, height + PANEL_GAP
        svg += block.translate(x, y)
        width, height = max(width, x + block.width), max(height, y + block.height)
        x += block.width + PANEL_GAP
    return Block(width, height, svg)


def _shorten_names(names: list[str]) -> list[str]:
    """Return a label for each of `names`. Long ones lose their middle, unless that is ambiguous."""
    head_length = MAX_LABEL_LENGTH // 3
    tail_length = MAX_LABEL_LENGTH - head_length - 1
    labels = [
        f"{name[:head_length]}\N{HORIZONTAL ELLIPSIS}{name[-tail_length:]}"
        if len(name) > MAX_LABEL_LENGTH
        else name
        for name in names
    ]
    counts = Counter(labels)
    return [
        label if counts[label] == 1 else name for name, label in zip(names, labels, strict=True)
    ]


def _wrap_name(name: str, line_length: int) -> list[str]:
    """Break `name` after hyphens, into lines of at most `line_length` where that is possible."""
    lines: list[str] = []
    for word in re.findall(r"[^-]+-*", name):
        if not lines or len(lines[-1] + word) > line_length:
            lines.append("")
        lines[-1] += word
    return lines


def _measure_labels(labels: list[str]) -> int:
    return round(CHARACTER_WIDTH * max(map(len, labels))) + 2

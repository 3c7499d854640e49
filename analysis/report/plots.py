"""Rendering of the findings' figures with matplotlib."""

import io
import math
import re
from itertools import cycle
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm, LogNorm, Normalize
from matplotlib.figure import Figure as Canvas
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullLocator

from analysis.findings import Chart, Figure, Heatmap, Series, Timeline
from analysis.report.layout import LAYOUT_DPI, fit_axes

COLORS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#6b6b6b", "#7a4fb5")
STYLE: dict[Any, Any] = {
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,
    "font.size": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "#e6e8ec",
    "legend.frameon": False,
    "legend.fontsize": 8.5,
    "svg.fonttype": "none",
    "svg.hashsalt": "testbed",
    "text.parse_math": False,  # a `$` in a user's label is literal
}
MARKERS = dict(zip(COLORS, "os^Dv<>p", strict=True))
"""By color. Their shapes keep coinciding curves apart."""
MAX_MARKERS = 20
MAX_LEGEND_CHARACTERS = 72
"""In one row of the legend of a narrow figure. An entry's symbol counts as 9."""
COLOR_BAR_BOUNDS = (1.03, 0, 0.018, 1)
"""The left edge, bottom edge, width and height, as fractions of the heat map."""
MIN_LOG_COLOR_RATIO = 100
MAX_VECTOR_SPANS = 2000
"""A timeline with more spans is rasterized, to bound the file size."""


def is_wide(figure: Figure) -> bool:
    """Return whether `figure` needs the full page width."""
    if isinstance(figure, Chart):
        has_many_bars = "bars" in figure.kind and any(len(series.x) > 4 for series in figure.series)
        return has_many_bars or figure.kind == "steps"
    return True


def render_figure(figure: Figure, file_format: str) -> bytes:
    """Render `figure` in `file_format`: `svg`, `pdf` or `png`."""
    with mpl.rc_context(STYLE):
        canvas = Canvas((10 if is_wide(figure) else 5, 3.5), dpi=LAYOUT_DPI)
        axes = canvas.subplots()
        axes.set(xlabel=figure.x_label, ylabel=figure.y_label)
        if isinstance(figure, Chart):
            _draw_chart(axes, figure)
        elif isinstance(figure, Timeline):
            _draw_timeline(axes, figure)
        else:
            _draw_heatmap(axes, figure)
        legend = None
        if labels := axes.get_legend_handles_labels()[1]:
            column_count = _count_legend_columns(figure, labels)
            extra_row_count = max(0, math.ceil(len(labels) / column_count) - 2)
            canvas.set_figheight(canvas.get_figheight() + 0.18 * extra_row_count)
            legend = canvas.legend(loc="upper center", ncols=column_count)
        fit_axes(axes, legend)
        file = io.BytesIO()
        canvas.savefig(
            file,
            format=file_format,
            dpi=150,
            metadata={"Date": None} if file_format == "svg" else None,
        )
    return file.getvalue()


def render_inline_svg(figure: Figure) -> str:
    """Render `figure` as an `<svg>` element to embed in HTML."""
    svg = render_figure(figure, "svg").decode()
    return re.sub(
        r"<metadata>.*?</metadata>", "", svg[svg.index("<svg") :], count=1, flags=re.DOTALL
    )


def _count_legend_columns(figure: Figure, labels: list[str]) -> int:
    entry_length = max(map(len, labels)) + 9
    if is_wide(figure):
        return max(1, min(len(labels), 6, 2 * MAX_LEGEND_CHARACTERS // entry_length))
    fitting_count = max(1, MAX_LEGEND_CHARACTERS // entry_length)
    return len(labels) if len(labels) <= fitting_count else min(fitting_count, 2)


def _assign_colors(chart: Chart) -> list[tuple[Series, str]]:
    """Pair each series with a color. A computed series shares that of the data before it."""
    colors = cycle(COLORS)
    pairs: list[tuple[Series, str]] = []
    for series in chart.series:
        if series.computed and pairs and not pairs[-1][0].computed:
            pairs.append((series, pairs[-1][1]))
        else:
            pairs.append((series, next(colors)))
    return pairs


def _compute_error_bars(series: Series) -> Any:
    if series.low is None or series.high is None:
        return None
    return np.nan_to_num(
        [np.subtract(series.y, series.low), np.subtract(series.high, series.y)]
    ).clip(0)


def _format_label(series: Series) -> str:
    return f"{series.label} (computed)" if series.computed else series.label


def _draw_chart(axes: Axes, chart: Chart) -> None:
    axes.grid(axis="y")
    if "bars" in chart.kind:
        _draw_bars(axes, chart)
    else:
        _draw_lines(axes, chart)
    for label, level in chart.levels.items():
        axes.axhline(level, color="#444", linewidth=0.8, linestyle=":")
        coordinate_systems = "axes fraction", "data"
        axes.annotate(
            f" {label}", (1, level), xycoords=coordinate_systems, va="center", color="#444"
        )
    if chart.log_y:
        axes.set_yscale("log")
        axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        axes.yaxis.set_minor_formatter("")
    elif all(min(series.y, default=0) >= 0 for series in chart.series):
        axes.set_ylim(0, axes.get_ylim()[1] * 1.04)


def _draw_lines(axes: Axes, chart: Chart) -> None:
    for series, color in _assign_colors(chart):
        has_markers = chart.kind == "lines" and not series.computed and len(series.x) <= MAX_MARKERS
        error_bars = _compute_error_bars(series)
        axes.plot(
            series.x,
            series.y,
            "--" if series.computed else "-",
            marker=MARKERS[color] if has_markers else "",
            drawstyle="steps-pre" if chart.kind == "steps" else "default",
            markersize=4,
            color=color,
            linewidth=1.4,
            label=_format_label(series),
        )
        if series.band and series.low is not None and series.high is not None:
            axes.fill_between(
                np.array(series.x), series.low, series.high, color=color, alpha=0.18, linewidth=0
            )
        elif error_bars is not None:
            axes.errorbar(
                series.x, series.y, error_bars, fmt="none", color=color, capsize=2, linewidth=0.8
            )
    _scale_x_axis(axes, chart)


def _scale_x_axis(axes: Axes, chart: Chart) -> None:
    values = sorted({x for series in chart.series for x in series.x if not isinstance(x, str)})
    if len(values) > 1 and not chart.log_x and all(float(x).is_integer() for x in values):
        axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    if chart.log_x:
        if len(values) > 1 and values[0] == 0:
            axes.set_xscale("symlog", linthresh=values[1], linscale=0.5)
            axes.set_xlim(-0.2 * values[1], 1.3 * values[-1])
        else:
            axes.set_xscale("log")
        if len(values) <= 10:
            axes.set_xticks(values)
        axes.xaxis.set_minor_locator(NullLocator())
        axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))


def _draw_bars(axes: Axes, chart: Chart) -> None:
    categories = list(dict.fromkeys(x for series in chart.series for x in series.x))
    is_stacked = chart.kind == "stacked-bars"
    width = 0.8 if is_stacked else 0.8 / max(len(chart.series), 1)
    stack_heights = np.zeros(len(categories))
    for index, (series, color) in enumerate(_assign_colors(chart)):
        positions = np.array([categories.index(x) for x in series.x], int)
        bar_style: dict[str, Any] = (
            {"fill": False, "hatch": "////"}
            if series.computed or series.published
            else {"linewidth": 0}
        )
        axes.bar(
            positions + (0 if is_stacked else (index + 0.5) * width - 0.4),
            series.y,
            width * 0.92,
            bottom=stack_heights[positions],
            yerr=None if is_stacked else _compute_error_bars(series),
            error_kw={"linewidth": 0.8, "capsize": 2},
            color=color,
            edgecolor=color,
            label=_format_label(series),
            **bar_style,
        )
        if is_stacked:
            stack_heights[positions] += np.nan_to_num(series.y)
    character_count = sum(max(map(len, str(category).split("\n"))) for category in categories)
    is_crowded = character_count > (110 if is_wide(chart) else 50)
    tick_style: dict[str, Any] = {"rotation": 35, "ha": "right"} if is_crowded else {}
    axes.set_xticks(range(len(categories)), map(str, categories), **tick_style)
    axes.axhline(0, color="#444", linewidth=0.8)


def _draw_timeline(axes: Axes, timeline: Timeline) -> None:
    spans = timeline.spans
    line_width = min(8.0, max(0.3, 150 / spans["lane"].nunique()))
    for index, (label, label_spans) in enumerate(spans.groupby("label", sort=False)):
        axes.hlines(
            label_spans["lane"],
            label_spans["start"],
            label_spans["end"],
            COLORS[index % len(COLORS)],
            linewidth=line_width,
            label=str(label),
            rasterized=len(spans) > MAX_VECTOR_SPANS,
        )
    axes.set_xlim(left=0)


def _create_color_norm(values: np.ndarray, center: float | None) -> Normalize:
    if center is not None:
        return CenteredNorm(center)
    is_wide_range = 0 < np.nanmin(values) <= np.nanmax(values) / MIN_LOG_COLOR_RATIO
    return LogNorm() if is_wide_range else Normalize()


def _draw_heatmap(axes: Axes, heatmap: Heatmap) -> None:
    cells = heatmap.cells
    x_edges = np.arange(len(cells.columns) + 1) - 0.5
    y_edges = np.arange(len(cells.index) + 1) - 0.5
    values = cells.to_numpy(float)
    color_map = "viridis" if heatmap.center is None else "RdBu_r"
    norm = _create_color_norm(values, heatmap.center)
    mesh = axes.pcolormesh(x_edges, y_edges, values, cmap=color_map, norm=norm)
    axes.figure.colorbar(
        mesh, axes.inset_axes(COLOR_BAR_BOUNDS), label=heatmap.value_label, format="%g"
    )
    axes.set_xticks(range(cells.shape[1]), map(str, cells.columns))
    axes.set_yticks(range(cells.shape[0]), map(str, cells.index))
    if heatmap.labels is not None:
        luminance = mesh.to_rgba(values)[..., :3] @ (0.299, 0.587, 0.114)
        for (y, x), label in np.ndenumerate(heatmap.labels.fillna("").to_numpy()):
            color = "white" if luminance[y, x] < 0.5 and np.isfinite(values[y, x]) else "black"
            axes.text(x, y, label, ha="center", va="center", size=7.5, color=color, in_layout=False)
    if line := heatmap.boundary:
        axes.plot(
            line.x,
            line.y,
            "k--" if np.isfinite(line.y).sum() > 1 else "ko",
            markersize=4,
            label=_format_label(line),
        )
        axes.set(xlim=x_edges[[0, -1]], ylim=y_edges[[0, -1]])

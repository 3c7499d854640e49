"""Findings as data. A workload describes them, and the report and the terminal render them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

lazy import pandas as pd

from analysis.intervals import Estimate, estimate

type _DataFrame = pd.DataFrame  # a dataclass would evaluate `pd`, and `analyze` needs no pandas


@dataclass
class Series:
    """One line or one set of bars in a chart. `low` and `high` bound each `y`."""

    label: str
    x: Sequence[float] | Sequence[str]
    y: Sequence[float]
    low: Sequence[float] | None = None
    high: Sequence[float] | None = None
    computed: bool = False
    """A model's prediction. It is dashed or hatched, in the color of the preceding series."""
    band: bool = False
    """`low` and `high` are a range, drawn as an area."""
    published: bool = False
    """Values from a publication. Bars are hatched, as computed ones are."""

    @classmethod
    def from_rows(
        cls,
        label: str,
        rows: _DataFrame,
        x: str,
        y: str,
        computed: bool = False,
        mean: Callable[[Iterable[float]], Estimate] = estimate,
    ) -> Series:
        """Build the series `label` from `rows`: the `mean` of column `y` by value of column `x`.

        Each point has a confidence interval, unless the series is `computed`.
        """
        is_numeric = pd.api.types.is_numeric_dtype(rows[x])
        groups = rows.dropna(subset=[y]).groupby(x, sort=is_numeric, observed=True)[y]
        points = {key: mean(values) for key, values in groups}
        x_values: list[float] = list(points)  # type: ignore[arg-type]
        means = [point.mean for point in points.values()]
        if computed:
            return cls(label, x_values, means, computed=True)
        lows = [point.low for point in points.values()]
        highs = [point.high for point in points.values()]
        return cls(label, x_values, means, lows, highs)


@dataclass
class Chart:
    """A line, step or bar chart."""

    title: str
    x_label: str
    y_label: str
    series: Sequence[Series]
    kind: Literal["lines", "steps", "bars", "stacked-bars"] = "lines"
    log_x: bool = False
    log_y: bool = False
    levels: Mapping[str, float] = field(default_factory=dict)
    """Labelled horizontal lines."""
    caption: str = ""


@dataclass
class Timeline:
    """A Gantt chart."""

    title: str
    x_label: str
    y_label: str
    spans: _DataFrame
    """A bar for each row: `lane`, `start`, `end`, and `label`, which selects its color."""
    caption: str = ""


@dataclass
class Heatmap:
    """A grid of values on a color scale."""

    title: str
    x_label: str
    y_label: str
    value_label: str
    cells: _DataFrame
    """The index runs up the y axis, and the columns along the x axis."""
    center: float | None = 0.0
    """The value at which the color changes from blue to red. None selects a sequential scale."""
    boundary: Series | None = None
    """A line over the cells, in units of cells: (0, 0) is the center of the first."""
    caption: str = ""
    labels: _DataFrame | None = None
    """Text for the center of each cell."""


type Figure = Chart | Timeline | Heatmap


@dataclass
class Table:
    """A table of formatted cells. Each row maps column headings to text."""

    title: str
    rows: Sequence[Mapping[str, str]]
    caption: str = ""

    @cached_property
    def columns(self) -> list[str]:
        """The headings of all rows, in order of first occurrence."""
        return list(dict.fromkeys(name for row in self.rows for name in row))


@dataclass
class Section:
    """The findings of one part of a run."""

    title: str
    sentences: Sequence[str]
    """The findings as text. Each states whether its figures are measured or computed."""
    figures: Sequence[Figure] = ()
    tables: Sequence[Table] = ()
    method: Sequence[str] = ()
    """Paragraphs on the method and its assumptions."""
    sweep_metrics: Mapping[str, str] | None = None
    """The columns to draw over a numeric sweep, each with its name or "". None selects some."""
    plotted_columns: Sequence[str] = ()
    """The swept columns that `figures` already have on an axis, and that need no further curves."""

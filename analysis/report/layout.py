"""The margins of a figure with one axes. matplotlib's layout engines take most of a figure's time."""

import io
from functools import cache

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_svg import RendererSVG
from matplotlib.legend import Legend
from matplotlib.transforms import Bbox

LAYOUT_DPI = 72
"""The figure must have this resolution, at which a pixel is a point."""
PADDING_PT = 3
INITIAL_MARGINS_PT = (45, 35, -5, -5)
"""Left, bottom, right and top, as offsets. They are typical, so that one pass usually suffices."""
MIN_AXES_SIZE_PT = 30
MAX_PASSES = 3


def fit_axes(axes: Axes, legend: Legend | None) -> None:
    """Resize `axes`, so that with its labels it fills the figure below `legend`."""
    renderer, bounds = _get_renderer(), np.array(axes.figure.bbox.extents)
    if legend:
        bounds[3] = legend.get_window_extent(renderer).y0 - PADDING_PT
    _move_axes(axes, Bbox.from_extents(bounds + INITIAL_MARGINS_PT))
    artists = [artist for artist in (*axes.texts, *axes.child_axes) if artist.get_in_layout()]
    # The margin for a rotated label depends on its tick's distance from the edge.
    has_rotated_labels = axes.xaxis.get_major_ticks(1)[0].label1.get_rotation() != 0
    for _ in range(MAX_PASSES):
        ticks, left_pt = _list_ticks(axes), axes.bbox.x0
        outline = axes.get_tightbbox(renderer, bbox_extra_artists=artists, for_layout_only=True)
        assert outline
        margins = np.subtract(axes.bbox.extents, outline.padded(PADDING_PT).extents)
        _move_axes(axes, Bbox.from_extents(bounds + margins))
        may_clip = has_rotated_labels and axes.bbox.x0 > left_pt + PADDING_PT
        if ticks == _list_ticks(axes) and not may_clip:
            break


@cache
def _get_renderer() -> RendererSVG:
    """Return a renderer that measures text. matplotlib caches the sizes for each renderer."""
    return RendererSVG(1, 1, io.StringIO())  # type: ignore[no-untyped-call]


def _move_axes(axes: Axes, box: Bbox) -> None:
    """Move `axes` to `box`, in points, unless oversized labels have left no room."""
    if min(box.size) >= MIN_AXES_SIZE_PT:
        axes.set_position(box.transformed(axes.figure.transFigure.inverted()))


def _list_ticks(axes: Axes) -> list[list[float]]:
    return [list(axis.get_majorticklocs()) for axis in (axes.xaxis, axes.yaxis)]

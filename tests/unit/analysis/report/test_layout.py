import pandas as pd
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg

from analysis.findings import Chart, Heatmap, Series
from analysis.report import plots

CATEGORIES = [f"a long name of category {index}" for index in range(4)]
CURVES = [Series(f"curve {index}", [1, 2], [0, 12_000 * index]) for index in range(8)]
FIGURES = {
    "legend and level": Chart("", "x", "y", CURVES, levels={"a long label": 500}),
    "rotated labels": Chart("", "x", "y", [Series("a", CATEGORIES, [1, 2, 3, 4])], "bars"),
    "color bar": Heatmap("", "x", "y", "value", pd.DataFrame([[1, -20_000]], [CATEGORIES[0]])),
}


@pytest.mark.parametrize("figure", FIGURES.values(), ids=FIGURES)
def test_labels_fill_the_figure_without_clipping(figure, monkeypatch):
    canvases = []
    monkeypatch.setattr(plots.Canvas, "savefig", lambda canvas, *_, **__: canvases.append(canvas))
    plots.render_figure(figure, "png")
    (canvas,) = canvases
    canvas.set_dpi(288)  # Agg rounds the size of text to pixels
    renderer = FigureCanvasAgg(canvas).get_renderer()
    with plots.mpl.rc_context(plots.STYLE):
        outline = canvas.axes[0].get_tightbbox(renderer)
        top = min([canvas.bbox.y1, *(box.get_window_extent(renderer).y0 for box in canvas.legends)])
    margins = outline.x0, outline.y0, canvas.bbox.x1 - outline.x1, top - outline.y1
    assert all(0 <= margin / canvas.dpi < 0.2 for margin in margins), margins

"""Rendering of HTML pages that extend `base.html` and import `macros.html`."""

from collections.abc import Callable, Iterable

import jinja2

from analysis.findings import Figure
lazy from analysis.report import plots

type FigureMapper = Callable[[Callable[[Figure], str], list[Figure]], Iterable[str]]
"""`map`, or a parallel equivalent."""

SVG_PLACEHOLDER = "<figure-svg>"
"""No text of a page can contain it, since text is escaped."""


def render_template(
    name: str, package: str = "analysis.report", /, mapper: FigureMapper = map, **context: object
) -> str:
    """Render the template `name` of `package`, with the variables in `context`.

    Its figures are rendered last, by one call of `mapper`.
    """
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader(
            [jinja2.PackageLoader(package, "."), jinja2.PackageLoader("analysis.report", ".")]
        ),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    figures: list[Figure] = []

    def defer_figure(figure: Figure) -> str:
        figures.append(figure)
        return SVG_PLACEHOLDER

    # A page without charts does not import matplotlib.
    environment.globals["is_wide"] = lambda figure: plots.is_wide(figure)
    environment.globals["defer_figure"] = defer_figure
    head, *fragments = environment.get_template(name).render(context).split(SVG_PLACEHOLDER)
    svgs = mapper(plots.render_inline_svg, figures) if figures else []
    return head + "".join(svg + fragment for svg, fragment in zip(svgs, fragments, strict=True))

"""A template and its plots become one HTML page that needs nothing else."""

import base64
import io
import warnings
from collections.abc import Callable
from typing import Any

import matplotlib
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from matplotlib.figure import Figure
from matplotlib.layout_engine import TightLayoutEngine

from causalshift import __version__
from causalshift.base.display import as_html

_MOST_TABLE_ROWS = 2000

Plot = Callable[..., Any]  # takes ax=
Plots = dict[str, tuple[list[Plot], tuple[float, float]]]  # by place in the page, with their size in inches


def render(template: str, plots: Plots, **values: Any) -> str:
    """Fill a template with these `values`, which it escapes, and with the plots as `figures`."""
    figures = {name: [_image(plot, size) for plot in each] for name, (each, size) in plots.items()}
    templates = Environment(loader=PackageLoader("causalshift.report"), autoescape=True, undefined=StrictUndefined)
    templates.filters["table"] = lambda table: Markup(as_html(table, _MOST_TABLE_ROWS))  # pandas escapes the cells
    return templates.get_template(template).render(figures=figures, version=__version__, **values)


def _image(plot: Plot, size: tuple[float, float]) -> str:
    """An SVG as a data address. Its text stays text, so the browser's fonts draw any script."""
    figure, buffer = Figure(size), io.BytesIO()
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "causalshift"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        plot(ax=figure.subplots())
        TightLayoutEngine(pad=0.8).execute(figure)  # as the figure's own engine, it would have everything drawn twice
        figure.savefig(buffer, format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(buffer.getvalue()).decode()

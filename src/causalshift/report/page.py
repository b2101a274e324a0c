"""The report: one HTML file that needs nothing else."""

import base64
import io
import warnings
from collections.abc import Callable
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import matplotlib
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from matplotlib.figure import Figure
from matplotlib.layout_engine import TightLayoutEngine

from causalshift import __version__
from causalshift.base.atomic import replacing
from causalshift.report.plots import plot_coefficients, plot_coverage, plot_directions, plot_errors, plot_path
from causalshift.robustness.comparison.result import Comparison
from causalshift.robustness.display import as_html

_MOST_TABLE_ROWS = 2000


def write_report(comparison: Comparison, path: str | PathLike[str]) -> None:
    """Write a comparison's verdict, tables and plots to one HTML file, with no scripts or outside links.

    Parameters
    ----------
    comparison : Comparison
        The result of `compare`.
    path : path
        A failure leaves an existing file as it was.
    """
    tests = [False] if comparison.test_errors is None else [False, True]
    figures = {
        "errors": [_image(partial(plot_errors, comparison, test=test), (8.5, 3.6)) for test in tests],
        "paths": [_image(partial(plot_path, comparison, name), (3.6, 3.7)) for name in comparison.paths],
        "coefficients": [_image(partial(plot_coefficients, comparison, name), (3.6, 3.9)) for name in comparison.paths],
        "coverage": [
            _image(partial(plot_coverage, comparison, test=test), (5, 4)) for test in tests if comparison.model
        ],
        "directions": [
            _image(partial(plot_directions, found), (8.5, 4.2))
            for found in [comparison.diagnosis]
            if found and found.directions["shifted share"].any()
        ],
    }
    templates = Environment(loader=PackageLoader("causalshift.report"), autoescape=True, undefined=StrictUndefined)
    templates.filters["table"] = lambda table: Markup(as_html(table, _MOST_TABLE_ROWS))  # pandas escapes the cells
    model = comparison.models[comparison.pooled]
    page = templates.get_template("report.html").render(
        result=comparison, figures=figures, fitted=model, version=__version__
    )
    with replacing(Path(path)) as scratch:
        scratch.write_text(page, "utf-8")


def _image(plot: Callable[..., Any], size: tuple[float, float]) -> str:
    """An SVG as a data address. Its text stays text, so the browser's fonts draw any script."""
    figure, buffer = Figure(size), io.BytesIO()
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "causalshift"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        plot(ax=figure.subplots())
        TightLayoutEngine(pad=0.8).execute(figure)  # as the figure's own engine, it would have everything drawn twice
        figure.savefig(buffer, format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(buffer.getvalue()).decode()

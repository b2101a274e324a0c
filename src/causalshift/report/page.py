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
import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from matplotlib.figure import Figure
from matplotlib.layout_engine import TightLayoutEngine

from causalshift import __version__
from causalshift.base.atomic import replacing
from causalshift.base.display import as_html
from causalshift.base.errors import listing
from causalshift.comparison.candidates import BLEND, CONSTANT
from causalshift.comparison.result import Comparison
from causalshift.report.model_plots import (
    SHOWN,
    plot_coverage_by_prediction,
    plot_effects,
    plot_importance,
    plot_label_plan,
    plot_predictions,
    plot_weights,
)
from causalshift.report.plots import plot_coefficients, plot_coverage, plot_directions, plot_errors, plot_path
from causalshift.report.pooling import has_small_environments, with_small_environments_pooled
from causalshift.stability.verdicts import EVIDENCE_COLUMNS

_MOST_TABLE_ROWS = 2000
_MOST_RESPONSES = 4
_ROUNDED = ("importance", "carry-over", "standard error")

Plot = Callable[..., Any]  # takes ax=


def write_report(comparison: Comparison, path: str | PathLike[str]) -> None:
    """Write a comparison's verdict, tables and plots to one HTML file, with no scripts or outside links.

    Each mark and error in it rests on at least five rows, so smaller environments are joined with others.

    Parameters
    ----------
    comparison : Comparison
        The result of `compare`.
    path : path
        A failure leaves an existing file as it was.
    """
    figures = {name: [_image(plot, size) for plot in plots] for name, (plots, size) in plots_of(comparison).items()}
    templates = Environment(loader=PackageLoader("causalshift.report"), autoescape=True, undefined=StrictUndefined)
    templates.filters["table"] = lambda table: Markup(as_html(table, _MOST_TABLE_ROWS))  # pandas escapes the cells
    model = comparison.models[comparison.pooled]
    page = templates.get_template("report.html").render(
        result=with_small_environments_pooled(comparison),
        pooled=has_small_environments(comparison),
        figures=figures,
        effects=_effects_table(comparison),
        fitted=model,
        classes=comparison.outcome.categorical,
        diagnosed=_shows_diagnosis(comparison),
        version=__version__,
    )
    with replacing(Path(path)) as scratch:
        scratch.write_text(page, "utf-8")


def plots_of(comparison: Comparison) -> dict[str, tuple[list[Plot], tuple[float, float]]]:
    """By place in the page, the plots that have something to say of this comparison, and their size in inches."""
    tests = [False] if comparison.test_errors is None else [False, True]
    paths = [name for name in comparison.paths if comparison.linear_only or name == comparison.recommended]
    predictions: list[Plot] = []
    coverage: list[Plot] = []
    effects: list[Plot] = []
    weights: list[Plot] = []
    directions: list[Plot] = []
    if comparison.model is not None:
        coverage.append(partial(plot_coverage, comparison))
        if comparison.test_intervals is not None:
            coverage.append(partial(plot_coverage, comparison, test=True))
    if comparison.recommended not in (None, CONSTANT):
        responses = comparison.models[comparison.pooled].columns_.responses.names[:_MOST_RESPONSES]
        predictions = [partial(plot_predictions, comparison, response=place) for place in range(len(responses))]
        coverage.insert(0, partial(plot_coverage_by_prediction, comparison))
        effects = [partial(plot_importance, comparison), partial(plot_effects, comparison)]
    if comparison.recommended == BLEND:
        weights.append(partial(plot_weights, comparison))
    diagnosis = comparison.diagnosis
    if diagnosis is not None and _shows_diagnosis(comparison) and diagnosis.directions["shifted share"].any():
        directions.append(partial(plot_directions, diagnosis))
    return {
        "predictions": (predictions, (5, 4.4)),
        "coverage": (coverage, (5, 4)),
        "effects": (effects, (5, 1.4 + 0.27 * min(len(comparison.effects), SHOWN))),
        "labels": ([] if comparison.model is None else [partial(plot_label_plan, comparison)], (5, 3.4)),
        "weights": (weights, (6, 3.2)),
        "errors": ([partial(plot_errors, comparison, test=test) for test in tests], (8.5, 3.8)),
        "paths": ([partial(plot_path, comparison, name) for name in paths], (3.6, 3.7)),
        "coefficients": ([partial(plot_coefficients, comparison, name) for name in paths], (3.6, 3.9)),
        "directions": (directions, (8.5, 4.2)),
    }


def _effects_table(comparison: Comparison) -> pd.DataFrame:
    table = comparison.effects[["importance", *EVIDENCE_COLUMNS]].round(dict.fromkeys(_ROUNDED, 2))
    return table.assign(environments=[listing(labels) if labels else "" for labels in table["environments"]])


def _shows_diagnosis(comparison: Comparison) -> bool:
    plays_a_part = comparison.linear_only or comparison.recommended == comparison.diagnosed
    return plays_a_part and comparison.diagnosis is not None


def _image(plot: Plot, size: tuple[float, float]) -> str:
    """An SVG as a data address. Its text stays text, so the browser's fonts draw any script."""
    figure, buffer = Figure(size), io.BytesIO()
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "causalshift"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        plot(ax=figure.subplots())
        TightLayoutEngine(pad=0.8).execute(figure)  # as the figure's own engine, it would have everything drawn twice
        figure.savefig(buffer, format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(buffer.getvalue()).decode()

"""What a comparison's page holds."""

from functools import partial

import pandas as pd

from causalshift.base.errors import listing
from causalshift.comparison.candidates import BLEND, CONSTANT
from causalshift.comparison.result import Comparison
from causalshift.report.model_plots import (
    SHOWN,
    plot_coverage_by_prediction,
    plot_effects,
    plot_importance,
    plot_label_plan,
    plot_weights,
)
from causalshift.report.plots import plot_coefficients, plot_coverage, plot_directions, plot_errors, plot_path
from causalshift.report.pooling import has_small_environments, with_small_environments_pooled
from causalshift.report.rendering import Plot, Plots, render
from causalshift.report.validation_page import ValidationPart
from causalshift.report.validation_plots import validation_of
from causalshift.stability.verdicts import EVIDENCE_COLUMNS

_ROUNDED = ("importance", "carry-over", "standard error")


def comparison_page(comparison: Comparison) -> str:
    """The HTML of a comparison's verdict, tables and plots."""
    return render(
        "comparison.html",
        plots_of(comparison),
        result=with_small_environments_pooled(comparison),
        pooled=has_small_environments(comparison),
        validations=_validations(comparison),
        effects=_effects_table(comparison),
        fitted=comparison.models[comparison.pooled],
        classes=comparison.outcome.categorical,
        diagnosed=_shows_diagnosis(comparison),
    )


def plots_of(comparison: Comparison) -> Plots:
    """By place in the page, the plots that have something to say of this comparison, and their size in inches."""
    tests = [False] if comparison.test_errors is None else [False, True]
    paths = [name for name in comparison.paths if comparison.linear_only or name == comparison.recommended]
    coverage: list[Plot] = []
    effects: list[Plot] = []
    weights: list[Plot] = []
    directions: list[Plot] = []
    if comparison.model is not None and comparison.horizon is None:
        coverage.append(partial(plot_coverage, comparison))
        if comparison.test_intervals is not None:
            coverage.append(partial(plot_coverage, comparison, test=True))
    if comparison.recommended not in (None, CONSTANT):
        if comparison.horizon is None:
            coverage.insert(0, partial(plot_coverage_by_prediction, comparison))
        effects = [partial(plot_importance, comparison), partial(plot_effects, comparison)]
    if comparison.recommended == BLEND:
        weights.append(partial(plot_weights, comparison))
    diagnosis = comparison.diagnosis
    if diagnosis is not None and _shows_diagnosis(comparison) and diagnosis.directions["shifted share"].any():
        directions.append(partial(plot_directions, diagnosis))
    return {
        **{name: plots for part in _validations(comparison) for name, plots in part.plots().items()},
        "coverage": (coverage, (5, 4)),
        "effects": (effects, (5, 1.4 + 0.27 * min(len(comparison.effects), SHOWN))),
        "labels": ([] if comparison.model is None else [partial(plot_label_plan, comparison)], (5, 3.4)),
        "weights": (weights, (6, 3.2)),
        "errors": ([partial(plot_errors, comparison, test=test) for test in tests], (8.5, 3.8)),
        "paths": ([partial(plot_path, comparison, name) for name in paths], (3.6, 3.7)),
        "coefficients": ([partial(plot_coefficients, comparison, name) for name in paths], (3.6, 3.9)),
        "directions": (directions, (8.5, 4.2)),
    }


def _validations(comparison: Comparison) -> list[ValidationPart]:
    """Those of the held-out and of the test rows. The constant's predictions have nothing to show."""
    if comparison.recommended in (None, CONSTANT):
        return []
    parts = [ValidationPart("held-out", validation_of(comparison, test=False))]
    if comparison.test_predictions is not None:
        parts.append(ValidationPart("test", validation_of(comparison, test=True)))
    return parts


def _effects_table(comparison: Comparison) -> pd.DataFrame:
    table = comparison.effects[["importance", *EVIDENCE_COLUMNS]].round(dict.fromkeys(_ROUNDED, 2))
    return table.assign(environments=[listing(labels) if labels else "" for labels in table["environments"]])


def _shows_diagnosis(comparison: Comparison) -> bool:
    plays_a_part = comparison.linear_only or comparison.recommended == comparison.diagnosed
    return plays_a_part and comparison.diagnosis is not None

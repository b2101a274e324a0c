"""A linear classifier's calibration, in a form that can be published with its coefficients."""

from dataclasses import replace
from textwrap import fill

import numpy as np
import pandas as pd

from causalshift.calibration.class_sets import ClassSets
from causalshift.calibration.ignorance import MOST_NOVELTY, Ignorance
from causalshift.data.equation import EXACT, Equation
from causalshift.data.schema import Schema
from causalshift.outcomes.classes import CLASSES

# Flattening starts at this many times the usual distance, so that the coefficients alone serve all ordinary rows.
_FAR = 2


def for_far_rows_only(ignorance: Ignorance) -> Ignorance:
    """The ignorance that leaves gaps, and the outskirts of the training rows, to the model's formula."""
    return replace(
        ignorance,
        tested_novelty=_FAR**2 * ignorance.tested_novelty,
        positions=ignorance.positions[:0],
        gap_variances=ignorance.gap_variances[:0],
    )


def recalibrated(equation: Equation, sets: ClassSets) -> Equation:
    """The equation of `ClassSets.forecast`. What cannot be folded into the coefficients is in its footnote."""
    folded = equation.transformed(sets.slope, CLASSES.link(np.exp(sets.offsets)[None])[0])
    step = f"Recalibration is included: it multiplied the slopes by {sets.slope:.4g}."
    slope, offsets = EXACT(sets.slope), ", ".join(map(EXACT, sets.offsets - sets.offsets[equation.reference_class]))
    floor = (
        f"Extreme rows only. Let q be the probabilities from (score - offset) / {slope}, where the classes' offsets "
        f"are {offsets}. A class whose q is below {sets.smallest:g} has {slope} * ln({sets.smallest:g} / q) added "
        f"to its score. The {'second' if equation.reference_class else 'first'} class's score starts at 0."
    )
    footnote = fill(floor, 100)
    if sets.ignorance is not None and sets.ignorance.novelty.leading:
        footnote += "\n" + _flattening(sets.ignorance, equation.columns.features)
    return replace(folded, steps=(*equation.steps, step), uncalibrated=equation, footnote=footnote)


def _flattening(ignorance: Ignorance, features: Schema) -> str:
    """`Ignorance.factor` in words, with the table that its distance takes."""
    novelty = ignorance.novelty
    weights = novelty.whitening / np.sqrt(novelty.usual[0] * ignorance.tested_novelty)
    table = pd.DataFrame(weights, [features.names[position] for position in novelty.positions])
    table = table.rename(columns=lambda place: f"w{place + 1}")
    table.insert(0, "centre", novelty.center)
    words = (
        "Far rows are then flattened. For each column w below, add up w * (predictor - centre), leaving out gaps. If "
        f"the sum D of the squares of these totals is over 1, divide the scores by min(D, {MOST_NOVELTY:g}) ^ "
        f"{ignorance.distance_power:g}."
    )
    return f"{fill(words, 100)}\n{table.to_string(float_format=EXACT)}"

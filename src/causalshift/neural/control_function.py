"""The curves from which DIV starts, so that its networks learn only what those miss.

Trading a treatment's effect against confounding hardly changes the energy score, so training moves slowly that way and
stops short of the true curve. Where the instruments shift the treatments, and change their spread only mildly, the
first stage's standardised residual stands for the confounder, and one regression gives the curve (Newey, Powell and
Vella 1999).
"""

from dataclasses import dataclass

import numpy as np
from sklearn.linear_model import RidgeCV
from sklearn.preprocessing import SplineTransformer

from causalshift.base.arrays import Floats
from causalshift.core.state import State, read_array
from causalshift.neural.identification import STRONG_ENOUGH, regress, signal
from causalshift.neural.network import Singles

_POINTS = 200
_TREATMENT_KNOTS, _OTHER_KNOTS = 8, 5
_FEWEST_VALUES = 20  # of a column that gets a curve
_MOST_CURVED = 10  # columns of one role
_STRAIGHT = 10  # multiplies a column itself, so that the ridge leaves a straight line alone
_RIDGES = np.logspace(-1, 2, 6)
_WIDEST_SPREADS = 4  # the factor by which the instruments may change a treatment's spread
_INTERACTION = 0.02  # the share of the residual variance that shows the confounder to change the effect


@dataclass(frozen=True)
class Curves:
    """For each of p treatments, what it adds to each of k responses. Both are standardised."""

    points: Floats  # (p, g) rising values of the treatment; past the ends, a curve goes straight on
    values: Floats  # (p, k, g)

    def at(self, treatments: Singles) -> Floats:
        """The sum (n, k) of the curves at the first p columns of `treatments`."""
        total = np.zeros((len(treatments), self.values.shape[1]))
        for column, points, curves in zip(treatments.T, self.points, self.values, strict=False):
            right = np.searchsorted(points, column).clip(1, len(points) - 1)
            share = (column - points[right - 1]) / (points[right] - points[right - 1])
            total += (curves[:, right - 1] * (1 - share) + curves[:, right] * share).T
        return total

    def state(self) -> State:
        """What a model file holds of the curves."""
        return {"points": self.points, "values": self.values}

    @classmethod
    def from_state(cls, state: State, inputs: int, outputs: int) -> "Curves":
        """The checked curves that `state` wrote, for a network with so many inputs and outputs."""
        points = read_array(state, "points", (None, _POINTS))
        if len(points) > inputs or not (np.diff(points) > 0).all():
            raise ValueError("the curves are not of the treatments")
        return cls(points, read_array(state, "values", (len(points), outputs, _POINTS)))


def fit_curves(
    *, instruments: Singles, covariates: Singles, treatments: Singles, responses: Singles, weights: Floats
) -> Curves | None:
    """A spline control function, or None where its assumptions visibly fail or a variable takes few values."""
    if treatments.shape[1] > _MOST_CURVED or not all(map(_has_many_values, [*treatments.T, *responses.T])):
        return None
    controls = _expanded(covariates)
    causes = np.hstack([controls, _expanded(instruments)])
    residuals = regress(causes, treatments.astype(float)).residual
    spreads = np.abs(residuals) - regress(causes, np.abs(residuals)).residual
    low, high = np.quantile(spreads, [0.02, 0.98], axis=0)
    weakest = min(signal(controls, causes, treatment) for treatment in treatments.T.astype(float))
    if weakest < STRONG_ENOUGH or (high >= _WIDEST_SPREADS * low).any():
        return None
    confounders = residuals / spreads.clip(low, high)
    confounders /= confounders.std(axis=0)

    splines = [_spline(column, _TREATMENT_KNOTS) for column in treatments.T]
    terms = [_terms(spline, column) for spline, column in zip(splines, treatments.T, strict=True)]
    design = np.hstack([*terms, _expanded(confounders), controls])
    if any(map(_has_many_values, instruments.T)):  # a few values cannot tell an interaction from the curve itself
        pairs = zip(treatments.T, confounders.T, strict=True)
        products = [_expanded(treatment[:, None])[:, 1:] * confounder[:, None] for treatment, confounder in pairs]
        wider = np.hstack([design, *products])  # they average to 0 under an intervention
        if max(signal(design, wider, y) for y in responses.T.astype(float)) > max(_INTERACTION * len(design), 30):
            design = wider
    coef = RidgeCV(_RIDGES).fit(design, responses, weights / weights.mean()).coef_.reshape(responses.shape[1], -1)
    points = np.linspace(treatments.min(axis=0), treatments.max(axis=0), _POINTS, dtype=float).T
    by_treatment = np.split(coef, np.cumsum([each.shape[1] for each in terms]), axis=1)
    values = [
        own @ (_terms(spline, grid) - seen.mean(axis=0)).T
        for own, spline, grid, seen in zip(by_treatment, splines, points, terms, strict=False)
    ]
    return Curves(points, np.array(values))


def _has_many_values(column: np.ndarray) -> bool:
    return len(np.unique(column)) >= _FEWEST_VALUES


def _expanded(columns: np.ndarray) -> Floats:
    """The columns (n, q), with a spline for each of the first few that have many values."""
    curved = [column for column in columns.T if _has_many_values(column)][:_MOST_CURVED]
    splines = [_spline(column, _OTHER_KNOTS).transform(column[:, None]) for column in curved]
    return np.hstack([_STRAIGHT * columns.astype(float), *splines])


def _spline(column: np.ndarray, knots: int) -> SplineTransformer:
    places = np.unique(np.quantile(column.astype(float), np.linspace(0, 1, knots)))
    return SplineTransformer(knots=places[:, None], extrapolation="linear").fit(column[:, None].astype(float))


def _terms(spline: SplineTransformer, column: np.ndarray) -> Floats:
    values = column[:, None].astype(float)
    return np.hstack([_STRAIGHT * values, spline.transform(values)])

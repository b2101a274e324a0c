"""For classes: probabilities that hold in a new environment, and sets of classes that cover."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

from causalshift.base.arrays import Floats, Mask
from causalshift.base.disclosure import group_quantiles
from causalshift.calibration.conformal import Conformity, conformity
from causalshift.calibration.forecast import Forecast
from causalshift.calibration.ignorance import Ignorance
from causalshift.data.matrix import Matrix
from causalshift.data.protocols import Outcome
from causalshift.outcomes.bounds import Bounds
from causalshift.outcomes.classes import CLASSES
from causalshift.outcomes.distributions.base import check_level
from causalshift.outcomes.distributions.two_piece import level_step
from causalshift.validation.held_out import HeldOut

_SMALLEST = 1e-6  # a probability of 0, as from a single tree, must be able to rise
_PRIOR_ROWS = 10  # the weight, in rows, on leaving the probabilities as they are


@dataclass(frozen=True)
class ClassSets:
    """Log probabilities times `slope`, plus `offsets`, are calibrated. A set holds the classes above a threshold."""

    slope: float
    offsets: Annotated[Floats, "k"]
    # of 1 less the true class's probability, or 0 where that class is the likeliest
    conformity: Annotated[Conformity, "k=1"]
    smallest: float  # to which lower probabilities are raised first
    unusual: float | None = None  # the members' disagreement on a probability, past which it flattens them all
    ignorance: Ignorance | None = None  # None in old files, and where we cannot read X
    doubt: float = 8.0  # in log odds, for each unit of unusual disagreement: twice the slope of the logit at a half

    @property
    def bounds(self) -> Bounds:
        """Those of a probability, for each class."""
        return Bounds.between(*CLASSES.support, len(self.offsets))

    def forecast(self, outcome: Outcome, X: Matrix, mean: Floats, spread: Floats, exposure: Floats | None) -> Forecast:
        """The rows of X with calibrated probabilities, from the model's own (n, K) and its members' disagreement."""
        scores = self.slope * _logs(mean, self.smallest) + self.offsets
        if self.ignorance is not None and self.unusual is not None:
            excess = np.maximum(spread.max(axis=1, keepdims=True) - self.unusual, 0)
            scores = scores / self.ignorance.flattening(X, self.doubt * excess)
        return Forecast(X, softmax(scores, axis=1), np.ones(mean.shape))

    def sets(self, probabilities: Floats, level: float) -> Mask:
        """Which classes (n, K) are in each row's set, from calibrated probabilities. The likeliest always is."""
        step = level_step(check_level(level), self.conformity.highest_level, len(self.conformity.radii))
        plausible = 1 - probabilities <= self.conformity.radii[max(int(step), 1) - 1, 0]
        return plausible | (probabilities == probabilities.max(axis=1, keepdims=True))


def fit_class_sets(held_out: HeldOut, guarantee: str) -> tuple[ClassSets, Forecast]:
    """Minimise the held-out log loss over one slope and an offset for each class, and then find the thresholds.

    Also the held-out rows with their calibrated probabilities.
    """
    y, logs, shares = held_out.y, _logs(held_out.mean, _SMALLEST), held_out.shares
    shares = shares / shares.sum()
    prior = _PRIOR_ROWS * float(shares @ shares) / 4
    unchanged = np.append(1.0, np.zeros(y.shape[1]))

    def objective(point: Floats) -> tuple[float, Floats]:
        probabilities = _recalibrated(logs, point[0], point[1:])
        gradients, change = shares[:, None] * (probabilities - y), point - unchanged
        value = shares @ CLASSES.loss(y, probabilities) + prior * change @ change / 2
        return float(value), np.append((gradients * logs).sum(), gradients.sum(axis=0)) + prior * change

    bounds = [(0.0, None)] + [(None, None)] * y.shape[1]
    best = minimize(objective, unchanged, jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-12).x
    calibrated = _recalibrated(logs, best[0], best[1:])
    thresholds = conformity(set_scores(y, calibrated), held_out, guarantee, calibrated.max(axis=1))
    unusual = float(group_quantiles(held_out.spread.max(axis=1), 0.9))
    sets = ClassSets(float(best[0]), best[1:], thresholds, _SMALLEST, unusual)
    return sets, Forecast.of(held_out, calibrated, np.ones(y.shape))


def set_scores(y: Floats, probabilities: Floats) -> Floats:
    """The threshold (n, 1) from which each row's set holds its true class."""
    of_truth = (y * probabilities).sum(axis=1, keepdims=True)
    return np.where(of_truth == probabilities.max(axis=1, keepdims=True), 0, 1 - of_truth)


def _logs(probabilities: Floats, smallest: float) -> Floats:
    return np.log(np.maximum(probabilities, smallest))


def _recalibrated(logs: Floats, slope: float, offsets: Floats) -> Floats:
    return softmax(slope * logs + offsets, axis=1)

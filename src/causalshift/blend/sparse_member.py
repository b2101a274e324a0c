"""The base learner for a wide table in which few of the columns matter."""

import numpy as np

from causalshift.base.arrays import Floats
from causalshift.blend.linear_members import linear_candidate
from causalshift.blend.members import Candidate, ScoreMember
from causalshift.blend.training import Training
from causalshift.data.protocols import Outcome

_FEWEST_COLUMNS, _ROWS_PER_COLUMN = 20, 10  # with more rows for each column, a ridge does about as well
_LEARNING_RATE, _ROUNDS, _PATIENCE = 0.3, 300, 15
_TINY = 1e-12


def sparse_linear(training: Training) -> list[Candidate]:
    """Componentwise linear boosting (Bühlmann 2006), which selects columns much as the lasso does, for any outcome."""
    data, outcome, folds = training.sample, training.outcome, training.sample_folds
    if training.expansions.width_of("straight") < max(len(data) // _ROWS_PER_COLUMN, _FEWEST_COLUMNS):
        return []
    X, y = training.expanded.of("straight"), data.y.take()
    weights = np.ones(len(data)) if data.weights is None else data.weights
    exposure = np.ones(len(data)) if data.exposure is None else data.exposure
    trained = [np.isin(np.arange(len(data)), fold.training) for fold in folds]
    if training.refits:
        trained.append(np.ones(len(data), bool))
    fits = [_Fit(outcome, X, y, weights * rows, exposure) for rows in trained]

    lowest, best_round, best = np.inf, 0, [fit.coef.copy() for fit in fits]
    for rounds in range(_ROUNDS):
        loss = 0.0
        for fold, fit in zip(folds, fits, strict=False):
            by_row = outcome.negative_log_likelihood(y[fold.rows], fit.scores[fold.rows])
            loss += float(weights[fold.rows] * fold.emphasis @ by_row)
        if loss < lowest:
            lowest, best_round, best = loss, rounds, [fit.coef.copy() for fit in fits]
        if rounds >= best_round + _PATIENCE:
            break
        slopes = np.hstack([fit.gradient for fit in fits]).T @ X  # one pass over X serves every fit
        for fit, own in zip(fits, np.split(slopes, len(fits)), strict=True):
            fit.step(own)
    members = [ScoreMember(outcome, "straight", coef) for coef in best]
    return [linear_candidate(training, "sparse linear", members)]


class _Fit:
    """The boosted line of the rows that have `weights` (n,), with its `scores` (n, s) in all rows."""

    def __init__(self, outcome: Outcome, X: Floats, y: Floats, weights: Floats, exposure: Floats) -> None:
        self._outcome, self._X, self._y, self._shares = outcome, X, y, weights / weights.sum()
        self._means = self._shares @ X
        self._variances = np.einsum("n,np,np->p", self._shares, X, X) - self._means**2
        level = outcome.link((self._shares @ y / (self._shares @ exposure))[None])
        self.coef = np.vstack([level, np.zeros((X.shape[1], level.shape[1]))])  # the intercepts first
        self.scores = level + np.log(exposure)[:, None]
        self._renew_derivatives()

    def step(self, slopes: Floats) -> None:
        """Move the column that lowers the loss most, given each one's product (s, p) with the `gradient`."""
        slopes = slopes - np.outer(self.gradient.sum(axis=0), self._means)
        j = int(np.argmax((slopes**2).sum(axis=0) / np.maximum(self._variances, _TINY)))
        column = self._X[:, j] - self._means[j]
        slope = -_LEARNING_RATE * slopes[:, j] / (column**2 @ self._curvature + _TINY)
        level = -_LEARNING_RATE * self.gradient.sum(axis=0) / (self._curvature.sum(axis=0) + _TINY)
        self.coef[0] += level - slope * self._means[j]
        self.coef[1 + j] += slope
        self.scores += level + np.outer(column, slope)
        self._renew_derivatives()

    def _renew_derivatives(self) -> None:
        gradient, curvature = self._outcome.derivatives(self._y, self.scores)
        if not self._outcome.quadratic:  # where the curvature vanishes, a Newton step has no bound
            curvature = np.maximum(curvature, np.abs(gradient))
        self.gradient, self._curvature = self._shares[:, None] * gradient, self._shares[:, None] * curvature

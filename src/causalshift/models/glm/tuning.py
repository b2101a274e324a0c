"""The ridge α and the strength γ, chosen by the loss in held-out environments."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from causalshift.base.arrays import Floats, totals
from causalshift.base.errors import ConvergenceError
from causalshift.base.threads import serial_blas
from causalshift.data.dataset import Dataset
from causalshift.data.protocols import Outcome
from causalshift.models.glm.problem import Line, problem_of
from causalshift.models.glm.solver import LOOSE, NewtonSolver
from causalshift.models.linear.tuning import GAMMAS
from causalshift.validation.hold_out import risks_along
from causalshift.validation.plan import Fold
from causalshift.validation.rule import HeldOutRisks

_STEP = 10**0.5  # between neighbouring values of α
_SMALL, _SMALLEST = 1e-2, 1e-6  # values of α, as shares of one column's curvature
_CLEAR_RISE, _FLAT = 5e-3, 1e-4  # changes in the held-out loss, as shares of it
_HOPELESS = 0.02  # a rise of both the mean and the worst loss, past which no larger γ is tried


@dataclass(frozen=True)
class RidgeFits:
    """The α with the lowest held-out loss, that loss, and at that α the fit without each fold."""

    alpha: float
    loss: float
    lines: list[Line]


class FoldSolvers:
    """One solver for the training rows of each fold, with its own scales and fill-ins.

    Environments weigh equally in the held-out loss. Without `rescale`, the ridge is on the columns as they are.
    """

    def __init__(self, data: Dataset, outcome: Outcome, folds: Sequence[Fold], *, rescale: bool = True) -> None:
        self._outcome, self._labels, self._rescale = outcome, data.environments.labels, rescale
        problems = [problem_of(data.subset(fold.training), outcome, rescale=rescale) for fold in folds]
        self._solvers = [NewtonSolver(problem, LOOSE) for problem in problems]
        self._held_out = [_HeldOut(data, fold, solver) for fold, solver in zip(folds, self._solvers, strict=True)]
        self._masses = np.sum([totals(held.codes, held.weights, len(self._labels)) for held in self._held_out], axis=0)

    def best_ridge(self, gamma: float, step: float = _STEP) -> RidgeFits:
        """Go down from an α that leaves little of any slope, until the loss turns up or stays flat."""
        problem = self._solvers[0].problem
        features = problem.statistics.features
        variances = features.variance * features.factors(rescale=self._rescale) ** 2
        column = problem.unit * (float(variances.mean()) or 1)
        alpha = column * step ** np.ceil(np.log(max(len(variances), 10)) / np.log(step))
        best = last = self.fit(gamma, alpha)
        while (alpha := alpha / step) >= _SMALLEST * column:
            try:
                previous, last = last, self.fit(gamma, alpha)
            except ConvergenceError:
                break
            best = last if last.loss < best.loss else best
            turned_up = min(previous.loss, last.loss) > best.loss and last.loss > best.loss * (1 + _CLEAR_RISE)
            flat = alpha < _SMALL * column and previous.loss - last.loss <= _FLAT * last.loss
            if turned_up or flat:
                break
        return best

    def along_gamma(self, alpha: float) -> HeldOutRisks | None:
        """Each environment's held-out loss from γ = 1 upwards, or None if too few were held out."""
        labels = tuple(label for label, mass in zip(self._labels, self._masses, strict=True) if mass > 0)
        gammas = GAMMAS[GAMMAS >= 1]
        columns = (self._risks([solver.solve(gamma, alpha) for solver in self._solvers]) for gamma in gammas)
        return risks_along(gammas, labels, columns, neutral=1.0, enough=_hopeless)

    def fit(self, gamma: float, alpha: float) -> RidgeFits:
        """The fits without each fold at these settings, and their held-out loss."""
        lines = [solver.solve(gamma, alpha) for solver in self._solvers]
        risks = self._risks(lines)
        return RidgeFits(float(alpha), float(risks.mean()) if len(risks) else 0.0, lines)

    def _risks(self, lines: list[Line]) -> Floats:
        sums = np.zeros(len(self._labels))
        for held, line in zip(self._held_out, lines, strict=True):
            sums += totals(held.codes, held.weights * held.losses(line, self._outcome), len(sums))
        return sums[self._masses > 0] / self._masses[self._masses > 0]


def _hopeless(held_out: HeldOutRisks) -> bool:
    """Whether the last γ is clearly worse than the pooled fit. The larger values are the slowest to fit."""
    last = held_out.risks[:, np.isfinite(held_out.risks).any(axis=0).sum() - 1]
    limits = held_out.risks[:, 0] * (1 + _HOPELESS)
    return bool(last.mean() > limits.mean() and last.max() > limits.max())


class _HeldOut:
    """A fold's rows, gathered and filled once."""

    def __init__(self, data: Dataset, fold: Fold, solver: NewtonSolver) -> None:
        problem, self._data = solver.problem, data.subset(fold.rows)
        self._X, self._y = self._data.X.take(), self._data.y.take()
        np.copyto(self._X, problem.statistics.features.mean, where=np.isnan(self._X))
        self.codes = data.environments.codes[fold.rows]
        self.weights = fold.emphasis * (1 if self._data.weights is None else self._data.weights)
        if not problem.quadratic:
            # No setting can predict a class that training lacked, and its huge loss would drown the others.
            self.weights = self.weights * ~self._y[:, problem.mean_response == 0].any(axis=1)

    def losses(self, line: Line, outcome: Outcome) -> Floats:
        with serial_blas:
            scores = self._X @ line.coef + line.intercept
        return outcome.loss(self._y, self._data.expected(outcome.inverse_link(scores)))

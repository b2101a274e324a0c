"""An outcome's loss in the form that boosting needs: one column of y for each raw score, in single precision."""

from dataclasses import dataclass

import numpy as np

from causalshift.base.arrays import Floats, Reals
from causalshift.data.protocols import Outcome
from causalshift.outcomes.small_glm import fit_small_glm


@dataclass(frozen=True)
class TreeLoss:
    """The negative log likelihood of `width` raw scores. y, scores and means are all (n, s)."""

    outcome: Outcome
    width: int

    @property
    def quadratic(self) -> bool:
        """Whether it is the squared error."""
        return self.outcome.quadratic

    @property
    def binary(self) -> bool:
        """Whether there are two classes, of which y and the mean hold the second."""
        return self.outcome.categorical and self.width == 1

    @property
    def softmax(self) -> bool:
        """Whether there are more classes, so that each score moves every mean."""
        return self.outcome.categorical and self.width > 1

    @property
    def built_in(self) -> str | None:
        """LightGBM's name for it, if it has one."""
        return self.outcome.tree_objective(self.width)[0]

    @property
    def damping(self) -> float:
        """The factor by which LightGBM's own objective overstates the curvature."""
        return self.outcome.tree_objective(self.width)[1]

    def mean(self, score: Reals) -> Reals:
        """The mean of y."""
        if not self.binary:
            return self.outcome.inverse_link(score)
        odds = np.negative(score)  # NumPy's exponential is several times faster than SciPy's expit
        with np.errstate(over="ignore"):
            np.exp(odds, out=odds)
        odds += 1
        return np.reciprocal(odds, out=odds)

    def fitted(self, y: Reals, score: Reals) -> Reals:
        """The gradient is `fitted` − `observed`. Under a canonical link they are the mean and y."""
        return self.mean(score) if self._canonical else self._derivatives(y, score)[0]

    def observed(self, y: Reals) -> Reals:
        """The part of the gradient that does not depend on the score."""
        return y if self._canonical else np.zeros_like(y)

    def curvature(self, y: Reals, score: Reals, fitted: Reals) -> Reals:
        """The second derivative by each raw score. Under a canonical link it is the variance at the `fitted` mean."""
        if not self._canonical:
            return self._derivatives(y, score)[1]
        return fitted * (1 - fitted) if self.outcome.categorical else fitted

    def by_row(self, y: Reals, mean: Reals) -> Floats:
        """The outcome's loss (n,)."""
        return self.outcome.loss(self._encoded(y), self._encoded(mean))

    def best_constant(self, y: Reals, score: Reals, weights: Reals | None) -> Floats:
        """The constant (s,) whose addition to the score minimises the loss.

        A class that no row has, or a count that is always 0, is credited with half a row, so that it stays finite.
        """

        def average(values: Reals) -> Floats:
            weighted = values if weights is None else values * weights[:, None]  # the weights average 1
            return weighted.mean(axis=0, dtype=float, keepdims=True)

        if self.quadratic:
            return average(y - score)[0]
        target = self._encoded(average(y))
        if self._canonical:
            target = np.where(target > 1e-7 / len(y), target, 0.5 / len(y))
        if self.outcome.categorical:
            target = target / target.sum()
        constant = self.outcome.link(target) - self.outcome.link(self._encoded(average(self.mean(score))))
        if self.outcome.counted:
            return constant[0]
        observed = self.observed(target[:, -self.width :])

        def derivatives(shift: Reals) -> tuple[Floats, Floats]:
            """Averaged over the rows, which share one constant."""
            shifted = score + shift.astype(score.dtype)
            fitted = self.fitted(y, shifted)
            return average(fitted) - observed, average(self.curvature(y, shifted, fitted))

        return fit_small_glm(derivatives, constant, [np.ones((1, 1))] * self.width, tolerance=1e-5)[1][0]

    @property
    def _canonical(self) -> bool:
        return self.outcome.categorical or self.outcome.counted

    def _derivatives(self, y: Reals, score: Reals) -> list[Reals]:
        """In double precision, since a variance function can overflow single."""
        return [each.astype(score.dtype) for each in self.outcome.derivatives(y, score.astype(float))]

    def _encoded(self, values: Reals) -> Floats:
        return np.hstack([1 - values, values]) if self.binary else values

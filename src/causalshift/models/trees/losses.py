"""An outcome's loss in the form that boosting needs: one column of y for each raw score, in single precision."""

from dataclasses import dataclass

import numpy as np

from causalshift.base.arrays import Floats, Reals
from causalshift.data.protocols import Outcome
from causalshift.outcomes.small_glm import fit_small_glm

_POISSON_DAMPING = 0.7  # LightGBM's poisson_max_delta_step


@dataclass(frozen=True)
class TreeLoss:
    """The negative log likelihood of `width` raw scores. Its gradient is `mean(score) − y`, all of shape (n, s)."""

    outcome: Outcome
    width: int

    @property
    def quadratic(self) -> bool:
        """Whether it is the squared error."""
        return self.outcome.name == "continuous"

    @property
    def binary(self) -> bool:
        """Whether there are two classes, of which y and the mean hold the second."""
        return self.outcome.name == "classes" and self.width == 1

    @property
    def softmax(self) -> bool:
        """Whether there are more classes, so that each score moves every mean."""
        return self.outcome.name == "classes" and self.width > 1

    @property
    def built_in(self) -> str | None:
        """LightGBM's name for it, if it has one."""
        if self.outcome.name == "classes":
            return "binary" if self.binary else "multiclass"
        if self.quadratic:
            return "regression" if self.width == 1 else None
        return "poisson"

    @property
    def damping(self) -> float:
        """The factor by which LightGBM's own objective overstates the curvature."""
        if self.softmax:
            return self.width / (self.width - 1)
        return float(np.exp(_POISSON_DAMPING)) if self.outcome.name == "count" else 1.0

    def mean(self, score: Reals) -> Reals:
        """The mean of y."""
        if not self.binary:
            return self.outcome.inverse_link(score)
        odds = np.negative(score)  # NumPy's exponential is several times faster than SciPy's expit
        with np.errstate(over="ignore"):
            np.exp(odds, out=odds)
        odds += 1
        return np.reciprocal(odds, out=odds)

    def curvature(self, mean: Reals) -> Reals:
        """The second derivative by each raw score."""
        if self.outcome.name == "classes":
            return mean * (1 - mean)
        return np.ones_like(mean) if self.quadratic else mean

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
        target = np.where(target > 1e-7 / len(y), target, 0.5 / len(y))
        if self.outcome.name == "count":
            return (self.outcome.link(target) - self.outcome.link(average(self.mean(score))))[0]
        target = target / target.sum()
        constant = self.outcome.link(target) - self.outcome.link(self._encoded(average(self.mean(score))))

        def derivatives(shift: Reals) -> tuple[Floats, Floats]:
            """Averaged over the rows, which share one constant."""
            mean = self.mean(score + shift.astype(score.dtype))
            return average(mean) - target[:, -self.width :], average(self.curvature(mean))

        return fit_small_glm(derivatives, constant, [np.ones((1, 1))] * self.width, tolerance=1e-5)[1][0]

    def _encoded(self, values: Reals) -> Floats:
        return np.hstack([1 - values, values]) if self.binary else values

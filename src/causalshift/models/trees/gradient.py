"""The gradient that each round's trees are fitted to.

With L(f) the mean loss of the raw scores f, and L₀(f) the least of L(f + A·a) over a, the objective is

    J = L + (γ − 1)(L − L₀).

Each row's gradient is r + (γ − 1)·d. Here r(f) is that of L, and the gap d = r(f) − r(f + A·a) at the best a is that of
L − L₀. For squared error, d is the projection of r on A. Under a canonical link, r = mean(f) − y.
"""

import numpy as np

from causalshift.base.arrays import Reals
from causalshift.models.trees.losses import TreeLoss
from causalshift.numerics.anchor_space import AnchorSpace, NewtonStep

_STABLE_STEP = 0.5  # of learning rate × γ; the softmax can double it
_MULTIPLIER_RATE = 0.015  # a faster one overshoots, for good in the outermost leaves; a slower one lags


class AnchorGradient:
    """The gradient and curvature of J, round after round, for y (n, s) and weights (n,) that average 1.

    A step along the gradient overshoots once learning rate × γ passes 1, and diverges near 2. So only a safe part of
    the penalty acts at once. The rest acts through a multiplier that follows it slowly, as in the augmented
    Lagrangian method. Where the scores come to rest, the two add up to the gradient of J. No step is shortened.
    """

    def __init__(
        self, loss: TreeLoss, y: Reals, weights: Reals | None, space: AnchorSpace, gamma: float, learning_rate: float
    ) -> None:
        self._loss, self._y, self._weights, self._space, self._gamma = loss, y, weights, space, gamma
        stable = max(_STABLE_STEP / learning_rate, 2)
        self._direct = min(gamma, stable) - 1
        self._delayed = max(gamma - stable, 0)
        self._rate = min(_MULTIPLIER_RATE * stable / self._delayed, 1) if self._delayed else 0
        self._observed, self._multiplier = loss.observed(y), np.zeros_like(y)
        self._shift = np.zeros_like(y)  # A·a, carried from round to round
        if loss.quadratic:
            self._fixed_curvature = self._weighted(np.ones_like(y))
            self._projection = NewtonStep(space, self._fixed_curvature[:, 0])

    def __call__(self, score: Reals) -> tuple[Reals, Reals]:
        """The gradient and the curvature, both (n, s) and weighted, at raw scores (n, s)."""
        score = score.astype(self._y.dtype)
        if self._loss.quadratic:
            score -= self._y
            gradient = self._weighted(score)
            if self._gamma != 1:
                steps = [self._projection.along(column, 1) for column in gradient.T]
                gap = steps[0][:, None] if len(steps) == 1 else np.transpose(steps)
                gradient += self._weighted(self._penalty(gap))
            return gradient, self._fixed_curvature

        mean = self._loss.fitted(self._y, score)
        curvature = self._loss.curvature(self._y, score, mean)
        score += self._shift
        shifted = self._shifted_mean(score)
        # Below γ = 1 the objective is a mix of L and L₀, and so is its curvature.
        if self._gamma < 1:
            curvature = self._gamma * curvature + (1 - self._gamma) * self._loss.curvature(self._y, score, shifted)
        if self._loss.damping != 1:
            curvature = curvature * self._loss.damping
        gradient = self._penalty(np.subtract(mean, shifted, out=shifted))
        gradient += mean
        gradient -= self._observed
        return self._weighted(gradient), self._weighted(curvature)

    def _penalty(self, gap: Reals) -> Reals:
        """What stands for (γ − 1)·d in this round. It overwrites d."""
        if self._delayed:
            self._multiplier *= 1 - self._rate
            self._multiplier += self._rate * self._delayed * gap
        gap *= self._direct
        if self._delayed:
            gap += self._multiplier
        return gap

    def _shifted_mean(self, shifted_score: Reals) -> Reals:
        """Take one Newton step in a, a class at a time, and give mean(f + A·a) after it to first order."""
        mean = self._loss.fitted(self._y, shifted_score)
        curvature = self._loss.curvature(self._y, shifted_score, mean)
        if not self._loss.softmax:
            change = self._step(0, mean[:, 0], curvature[:, 0])
            change *= curvature[:, 0]
            mean[:, 0] += change
            return mean
        steps, mean_step = np.empty_like(mean), np.zeros_like(mean[:, 0])
        for k in range(self._loss.width):
            steps[:, k] = self._step(k, mean[:, k] * (1 - mean_step), curvature[:, k])
            mean_step += mean[:, k] * steps[:, k]
        return np.clip(mean * (1 + steps - mean_step[:, None]), 0, 1)

    def _step(self, k: int, mean: Reals, curvature: Reals) -> Reals:
        """Move the shift of score k by a Newton step (n,) of at most 1, and return the step."""
        residual = mean - self._observed[:, k]
        if self._weights is not None:
            residual, curvature = residual * self._weights, curvature * self._weights
        step = NewtonStep(self._space, curvature).along(residual, -1, longest=1)
        self._shift[:, k] += step
        return step

    def _weighted(self, values: Reals) -> Reals:
        return values if self._weights is None else values * self._weights[:, None]

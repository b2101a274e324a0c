"""The weights of the members, from their held-out predictions.

They lie on the simplex and minimise  meanₑ Qₑ + 0.1·sdₑ Qₑ + (0.3/m)·‖w − uniform‖²  over m environments, where
Qₑ = R₀ + shift·(Rₑ − R₀), in units that let a noisy environment count less than its loss alone would make it.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.optimize import minimize

from causalshift.base.arrays import Floats, Integers, Mask, totals
from causalshift.core.protocols import Outcome

_SPREAD = 0.1  # the weight on how much the risks differ
_CAUTION = 0.3  # the pull towards equal weights, which fades with the number of environments
FEWEST_TO_WEIGH = 4  # environments, below which that pull is ten times as strong
_NEGLIGIBLE = 0.005  # a member with less weight is dropped


@dataclass(frozen=True)
class Mixing:
    """Held-out predictions of M members, and what their mix should withstand."""

    outcome: Outcome
    y: Floats  # (r, k)
    predictions: Floats  # (r, k, M)
    codes: Integers  # (r,) environments, numbered from 0 to m − 1
    shares: Floats  # (r,) of each row in its environment
    shift: float
    reference: int | None  # its risk is R₀; without one, R₀ is each environment's risk given its own mean

    @cached_property
    def _environment_means(self) -> tuple[Floats, Floats]:
        """Each environment's mean of y (m, k), and of each member's predictions (m, k, M)."""
        both = np.concatenate([self.y[..., None], self.predictions], axis=2) * self.shares[:, None, None]
        means = np.zeros((int(self.codes.max()) + 1, *both.shape[1:]))
        np.add.at(means, self.codes, both)
        return means[..., 0], means[..., 1:]

    def weights(self, counted: Mask | None = None) -> Floats:
        """The best weights (M,) for the environments that are `counted` (m,); by default all."""
        members = self.predictions.shape[2]
        uniform = np.full(members, 1 / members)
        counted = np.ones(int(self.codes.max()) + 1, bool) if counted is None else counted.copy()
        if self.reference is not None:
            counted[self.reference] = False
        if not counted.any() or members == 1:
            return uniform
        count = int(counted.sum())
        caution = _CAUTION / count * (10 if count < FEWEST_TO_WEIGH else 1)
        # Half way, on the log scale, between absolute and relative losses.
        usual = np.maximum(self._risks(uniform)[0][counted], 1e-300)
        units = np.sqrt(usual) * np.sqrt(usual).mean()
        units *= np.abs(self._shifted_risks(uniform)[0][counted] / units).mean() or 1

        def objective(weights: Floats) -> tuple[float, Floats]:
            risks, slopes = self._shifted_risks(weights)
            risks, slopes = risks[counted] / units, slopes[counted] / units[:, None]
            deviations, change = risks - risks.mean(), weights - uniform
            spread = np.sqrt(deviations @ deviations / count + 1e-6)
            value = risks.mean() + _SPREAD * spread + caution * change @ change
            return value, (1 + _SPREAD * deviations / spread) @ slopes / count + 2 * caution * change

        sum_to_one = {"type": "eq", "fun": lambda weights: weights.sum() - 1, "jac": np.ones_like}
        found = minimize(
            objective, uniform, jac=True, method="SLSQP", bounds=[(0, 1)] * members, constraints=sum_to_one, tol=1e-9
        ).x
        found = np.where(found >= _NEGLIGIBLE, found, 0)
        return found / found.sum()

    def _risks(self, weights: Floats) -> tuple[Floats, Floats]:
        """Each environment's risk (m,), and its gradient (m, M) by the weights."""
        mean = self.predictions @ weights
        slopes = np.einsum("rk,rkm->mr", self.outcome.loss_slope(self.y, mean) * self.shares[:, None], self.predictions)
        risks = totals(self.codes, self.shares * self.outcome.loss(self.y, mean))
        return risks, np.column_stack([totals(self.codes, each) for each in slopes])

    def _shifted_risks(self, weights: Floats) -> tuple[Floats, Floats]:
        """R₀ + shift·(Rₑ − R₀) for each environment, and its gradient."""
        risks, slopes = self._risks(weights)
        if self.shift == 1:
            return risks, slopes
        if self.reference is not None:
            excess, excess_slopes = risks - risks[self.reference], slopes - slopes[self.reference]
        else:  # the loss that comes from missing the environment's mean
            y, predictions = self._environment_means
            mean = predictions @ weights
            excess = self.outcome.loss(y, mean) - self.outcome.loss(y, y)
            excess_slopes = np.einsum("ek,ekm->em", self.outcome.loss_slope(y, mean), predictions)
        return risks + (self.shift - 1) * excess, slopes + (self.shift - 1) * excess_slopes

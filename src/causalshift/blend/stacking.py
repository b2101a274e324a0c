"""The weights of the members, from their held-out predictions.

They lie on the simplex and minimise  meanₑ Qₑ + a·sdₑ Qₑ + (b/m)·‖w − prior‖²  over m environments, where
Qₑ = R₀ + shift·(Rₑ − R₀), in units that let a noisy environment count less than its loss alone would make it.

A larger `shift` multiplies the noise in Q, and takes X past the rows where curved members were seen to do well. So
a and b grow with it, and the prior moves from the trees to the members that are linear and guarded.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.optimize import minimize

from causalshift.base.arrays import Floats, Integers, Mask, totals
from causalshift.data.protocols import Outcome

_SPREAD, _MOST_SPREAD = 0.1, 0.5  # the weight on how much the risks differ, at a shift of 1 and at infinity
_SHRINKAGE = 0.3  # towards the prior, which fades with the number of environments
_MOST_SHRINKAGE = 10
FEWEST_TO_WEIGH = 4  # environments, below which the shrinkage is ten times as strong
_HALF_TRUST = 1_000  # rows of the reference at which its risk makes up half of R₀
_TREES_SHARE = 0.6  # of the prior; trees cannot run away outside the training rows, as the other members can
_NEGLIGIBLE = 0.005  # a member with less weight is dropped


@dataclass(frozen=True)
class Stacking:
    """Held-out predictions of M members, and what their mix should withstand."""

    outcome: Outcome
    y: Floats  # (r, k)
    predictions: Floats  # (r, k, M)
    codes: Integers  # (r,) environments, numbered from 0 to m − 1
    shares: Floats  # (r,) of each row in its environment
    shift: float
    reference: int | None  # R₀ lies between its risk and each environment's risk given its own mean
    guarded: Mask  # (M,) the members that are linear in X and have γ > 1
    trees: Mask  # (M,) the members that have trees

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
        beyond = 1 - 1 / self.shift  # the share of the shifts' variance that training did not show
        favoured = self.guarded if self.guarded.any() else np.ones(members)
        trees = self.trees.sum()
        usual = np.where(self.trees, _TREES_SHARE / max(trees, 1), (1 - _TREES_SHARE) / max(members - trees, 1))
        prior = (1 - beyond) * usual / usual.sum() + beyond * favoured / favoured.sum()
        counted = np.ones(int(self.codes.max()) + 1, bool) if counted is None else counted.copy()
        if self.reference is not None:
            counted[self.reference] = False
        if not counted.any() or members == 1:
            return prior
        count = int(counted.sum())
        shrinkage = min(_SHRINKAGE * (10 if count < FEWEST_TO_WEIGH else 1) + self.shift - 1, _MOST_SHRINKAGE) / count
        aversion = _SPREAD + beyond * (_MOST_SPREAD - _SPREAD)
        # Half way, on the log scale, between absolute and relative losses.
        roots = np.sqrt(np.maximum(self._risks(prior)[0][counted], 1e-300))
        units = roots * roots.mean()
        units *= np.abs(self._shifted_risks(prior)[0][counted] / units).mean() or 1

        def objective(weights: Floats) -> tuple[float, Floats]:
            risks, slopes = self._shifted_risks(weights)
            risks, slopes = risks[counted] / units, slopes[counted] / units[:, None]
            deviations, change = risks - risks.mean(), weights - prior
            spread = np.sqrt(deviations @ deviations / count + 1e-6)
            value = risks.mean() + aversion * spread + shrinkage * change @ change
            return value, (1 + aversion * deviations / spread) @ slopes / count + 2 * shrinkage * change

        sum_to_one = {"type": "eq", "fun": lambda weights: weights.sum() - 1, "jac": np.ones_like}
        found = minimize(
            objective, prior, jac=True, method="SLSQP", bounds=[(0, 1)] * members, constraints=sum_to_one, tol=1e-9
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
        y, predictions = self._environment_means
        mean = predictions @ weights
        excess = self.outcome.loss(y, mean) - self.outcome.loss(y, y)  # what comes from missing the environment's mean
        excess_slopes = np.einsum("ek,ekm->em", self.outcome.loss_slope(y, mean), predictions)
        if self.reference is not None:
            # The reference also shows shifts in spread, but the noise in its own risk is multiplied by `shift`.
            rows = np.count_nonzero(self.codes == self.reference)
            trust = rows / (rows + _HALF_TRUST)
            excess += trust * (risks - risks[self.reference] - excess)
            excess_slopes += trust * (slopes - slopes[self.reference] - excess_slopes)
        return risks + (self.shift - 1) * excess, slopes + (self.shift - 1) * excess_slopes

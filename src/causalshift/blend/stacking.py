"""The weights of the members, from their out-of-fold predictions.

Rows come in groups, such as the held-out environments. On the simplex, the weights minimise the groups' weighted mean
risk, plus a ridge towards fixed weights. A group's risk is in units that let a noisy one count less than its loss alone
would make it. Where a group stands for a stronger shift, the part of its risk that comes from missing its mean counts
more, as in anchor regression.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.optimize import minimize

from causalshift.base.arrays import Floats, Integers, means_by_code, totals
from causalshift.data.protocols import Outcome

_NEGLIGIBLE = 0.005  # a member with less weight is dropped


@dataclass(frozen=True)
class Stacking:
    """Out-of-fold predictions of M members, for rows in g groups."""

    outcome: Outcome
    y: Floats  # (r, k)
    predictions: Floats  # (r, k, M)
    groups: Integers  # (r,)
    amplification: Floats  # (g,) how many more times a group's error in the mean counts

    def weights(self, importance: Floats, prior: Floats, shrinkage: float) -> Floats:
        """The best weights (M,), given the rows' `importance` (r,) and the strength of the ridge towards `prior`."""
        rows = np.flatnonzero(importance)
        if not len(rows) or len(prior) == 1:
            return prior
        outcome, y, groups = self.outcome, self.y[rows], self.groups[rows]
        flat = self.predictions[rows].reshape(-1, len(prior))
        masses = totals(groups, importance[rows], len(self.amplification))
        shares, masses = importance[rows] / masses[groups], masses / masses.sum()
        # Each group's mean of y and of each member's predictions, for the groups whose error in the mean is amplified.
        amplified = np.flatnonzero(self.amplification * masses)
        means = sparse.csr_array((shares, (groups, np.arange(len(rows)))), (len(masses), len(rows)))[amplified]
        y = np.vstack([y, means @ y])
        flat = np.vstack([flat, (means @ flat.reshape(len(rows), -1)).reshape(-1, len(prior))])
        groups, shares = np.append(groups, amplified), np.append(shares, self.amplification[amplified])
        least = np.append(np.zeros(len(rows)), outcome.loss(y[len(rows) :], y[len(rows) :]))

        def losses(weights: Floats) -> tuple[Floats, Floats]:
            mean = (flat @ weights).reshape(y.shape)
            return outcome.loss(y, mean) - least, outcome.loss_slope(y, mean)

        # Half way, on the log scale, between absolute and relative losses.
        at_prior = shares * losses(prior)[0]
        units = np.sqrt(np.maximum(totals(groups[: len(rows)], at_prior[: len(rows)], len(masses)), 1e-300))
        factors = shares * (masses / units)[groups]
        factors /= (factors / shares) @ at_prior or 1

        def objective(weights: Floats) -> tuple[float, Floats]:
            (by_row, slopes), change = losses(weights), weights - prior
            gradient = (factors[:, None] * slopes).ravel() @ flat + 2 * shrinkage * change
            return factors @ by_row + shrinkage * change @ change, gradient

        sum_to_one = {"type": "eq", "fun": lambda weights: weights.sum() - 1, "jac": np.ones_like}
        bounds = [(0, 1)] * len(prior)
        found = minimize(objective, prior, jac=True, method="SLSQP", bounds=bounds, constraints=sum_to_one, tol=1e-9)
        weights = np.where(found.x >= _NEGLIGIBLE, found.x, 0)
        return weights / weights.sum()


def missed_means(outcome: Outcome, y: Floats, mean: Floats, codes: Integers, weights: Floats | None) -> Floats:
    """For each code, the part of the loss that comes from missing the mean of y. Both y and `mean` are (r, k)."""
    observed, predicted = (
        np.column_stack([means_by_code(codes, column, weights) for column in each.T]) for each in (y, mean)
    )
    return outcome.loss(observed, predicted) - outcome.loss(observed, observed)

"""Wasserstein DRO: the line with the smallest worst root MSE when X may move."""

import math
from collections.abc import Iterable, Iterator

import numpy as np
from scipy.optimize import brentq

from causalshift.base.arrays import Floats
from causalshift.models.linear.pooled import Pooled


def flattening_radius(pooled: Pooled) -> float:
    """The Wasserstein radius from which all slopes are 0."""
    second = pooled.objective.pooled
    return float(np.linalg.norm(second[:-1, -1]) / np.sqrt(second[-1, -1] or 1))


def wasserstein_dro(pooled: Pooled, radii: Iterable[float]) -> Iterator[Floats]:
    """Minimise √MSE + radius·‖b‖₂. That is ridge regression with penalty radius·√MSE/‖b‖."""
    second = pooled.objective.pooled
    # The factor of the whitening resolves small columns that the covariance's own eigenvalues would lose.
    vectors, roots, right = np.linalg.svd(second[:-1, :-1] @ pooled.basis, full_matrices=False)
    values, explained = roots**2, right @ (pooled.basis.T @ second[:-1, -1])

    def implied(log_ridge: float) -> float:
        """The radius for which this ridge penalty gives the minimiser."""
        lost = (explained / (1 + values * math.exp(-log_ridge))) ** 2
        return math.sqrt(values @ lost / (pooled.unit**2 + lost.sum()))

    low, high = np.log(values.min(initial=1)) - 40, np.log(values.max(initial=1)) + 30
    weakest, flat = implied(low), min(implied(high), flattening_radius(pooled))
    for radius in radii:
        slopes = pooled.slopes
        if radius and radius >= flat:
            slopes = 0 * slopes
        elif radius:
            log_ridge = brentq(lambda t, r: implied(t) - r, low, high, (radius,)) if weakest < radius else low
            slopes = vectors @ (roots * explained / (values + np.exp(log_ridge)))
        yield pooled.through_center(slopes)

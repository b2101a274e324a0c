"""Bayesian ridge regression: a normal linear model whose coefficients are independent and normal about 0."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import cholesky
from scipy.linalg.lapack import dtrtri

from causalshift.base.arrays import Floats


@dataclass(frozen=True)
class Posterior:
    """The normal distribution of d coefficients. Several targets (k,) have a mean each, and share the covariance."""

    mean: Floats  # (d,) or (d, k)
    root: Floats  # (d, r), with covariance = root @ rootᵀ
    explained: Floats  # () or (k,): the part of the target's weighted sum of squares that the fit accounts for
    log_determinant: float  # of the posterior precision over the prior's
    freedom: float  # the effective number of coefficients

    @cached_property
    def covariance(self) -> Floats:
        """The covariance (d, d)."""
        return self.root @ self.root.T

    @property
    def evidence(self) -> float:
        """The log marginal likelihood of one target, up to a constant that the prior does not change."""
        return float(self.explained - self.log_determinant) / 2

    def leverages(self, design: Floats, precision: Floats | float) -> Floats:
        """The hat values h (n,) of the fitted rows. Leaving a row out divides its residual by 1 − h."""
        return ((design @ self.root) ** 2).sum(axis=1) * precision


@dataclass(frozen=True)
class BayesianRidge:
    """The sums XᵀWX (d, d) and XᵀWy of a regression whose noise has a known precision W in each row."""

    gram: Floats
    cross: Floats

    @classmethod
    def of(cls, design: Floats, target: Floats, precision: Floats) -> "BayesianRidge":
        """Sum over the rows of a `design` (n, d), for a `target` (n,) or (n, k) with this `precision` (n,)."""
        weighted = design * np.sqrt(precision)[:, None]
        return cls(weighted.T @ weighted, ((target.T * precision) @ design).T)

    def posterior(self, variances: Floats | float) -> Posterior:
        """The posterior under these prior `variances` (d,). A variance of 0 leaves its column out."""
        variances = np.broadcast_to(variances, len(self.gram))
        used = np.flatnonzero(variances)
        root, log_determinant, freedom = np.zeros((len(variances), len(used))), 0.0, 0.0
        if len(used):
            deviations = np.sqrt(variances[used])
            precision = self.gram.take(used, axis=0).take(used, axis=1)  # in place from here, as copies cost a third
            precision *= deviations
            precision *= deviations[:, None]
            precision.flat[:: len(used) + 1] += 1
            factor = cholesky(precision.T, overwrite_a=True)
            log_determinant = 2 * np.log(np.diag(factor)).sum()
            inverse = dtrtri(factor, overwrite_c=True)[0]  # a third of the work of solving against the identity
            freedom = len(used) - np.vdot(inverse.T, inverse.T)
            inverse *= deviations[:, None]
            root[used] = inverse
        whitened = root.T @ self.cross
        return Posterior(root @ whitened, root, (whitened**2).sum(axis=0), log_determinant, freedom)

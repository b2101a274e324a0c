"""Bayesian regression in which the data choose how large each kind of term may be.

The coefficients are independent and normal. Their variances are a sum of profiles, such as those of slow and of fast
waves, each with a size that maximises the marginal likelihood (MacKay 1992). Profiles that add little are dropped.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from causalshift.base.arrays import Floats
from causalshift.models.iv.control.bases import TermBlock

_FREE = 1e2  # the variance of a coefficient that no profile covers
_STEPS = 25
_NEGLIGIBLE = 1e-4  # degrees of freedom
_WORTH_KEEPING = 2.0  # in log marginal likelihood


@dataclass(frozen=True)
class Posterior:
    """A normal distribution of m coefficients."""

    mean: Floats  # (m,)
    covariance: Floats  # (m, m)
    evidence: float  # the log marginal likelihood, up to a constant
    freedom: float  # the effective number of coefficients

    def root(self) -> Floats:
        """Independent errors (m, r) of one standard deviation each, whose outer products sum to the covariance."""
        variances, directions = np.linalg.eigh(self.covariance)
        kept = variances > 1e-12 * variances[-1]
        return directions[:, kept] * np.sqrt(variances[kept])


@dataclass(frozen=True)
class Smoothing:
    """The sums of a regression whose rows are weighted by their precision, and the profiles (b, m) of its prior."""

    gram: Floats
    cross: Floats
    profiles: Floats

    @classmethod
    def of(cls, block: TermBlock, target: Floats, precision: Floats) -> "Smoothing":
        """Sum over the rows of a block, where the noise of `target` (n,) has variance 1 / `precision`."""
        scaled = block.columns * np.sqrt(precision)[:, None]
        return cls(scaled.T @ scaled, block.columns.T @ (precision * target), block.profiles)

    def variances(self, sizes: Floats) -> Floats:
        """The prior variance of each coefficient."""
        return np.where(self.profiles.any(axis=0), sizes @ self.profiles, _FREE)

    def posterior(self, sizes: Floats) -> Posterior:
        """The posterior under profiles of these sizes (b,)."""
        variances = self.variances(sizes)
        used = np.flatnonzero(variances > 1e-14)
        roots = np.sqrt(variances[used])
        factor = cho_factor(roots[:, None] * self.gram[np.ix_(used, used)] * roots + np.eye(len(used)))
        covariance = np.zeros_like(self.gram)
        covariance[np.ix_(used, used)] = roots[:, None] * cho_solve(factor, np.diag(roots))
        mean = covariance @ self.cross
        evidence = mean @ self.cross / 2 - np.log(np.diag(factor[0])).sum()
        return Posterior(mean, covariance, float(evidence), float(np.vdot(covariance, self.gram)))

    def best_sizes(self, sizes: Floats | None = None, steps: int = _STEPS) -> Floats:
        """Climb the marginal likelihood from `sizes`. A size of 0 stays 0."""
        sizes = np.full(len(self.profiles), 0.01) if sizes is None else sizes
        for _ in range(steps):
            posterior = self.posterior(sizes)
            variances = np.maximum(self.variances(sizes), 1e-14)
            determined = np.einsum("ij,ij->i", posterior.covariance, self.gram)  # by the data, from 0 to 1
            shares = sizes[:, None] * self.profiles / variances
            freedom, wanted = shares @ determined, shares @ (posterior.mean**2 / variances)
            growth = np.where(freedom > _NEGLIGIBLE, wanted / np.maximum(freedom, _NEGLIGIBLE), 0)
            sizes = np.minimum(sizes * growth, _FREE)
            if np.abs(wanted - freedom).max(initial=0) < 0.02:
                break
        return sizes

    def pruned(self, sizes: Floats) -> Floats:
        """The sizes, with 0 for each profile whose loss the others can nearly make up for. Later ones go first."""
        evidence = self.posterior(sizes).evidence
        for dropped in np.flatnonzero(sizes)[::-1]:
            trial = self.best_sizes(sizes * (np.arange(len(sizes)) != dropped), steps=5)
            if (left := self.posterior(trial).evidence) > evidence - _WORTH_KEEPING:
                sizes, evidence = trial, left
        return sizes


def regress(block: TermBlock, target: Floats, precision: Floats, *, prune: bool = True) -> Posterior:
    """The fit to a target (n,) whose noise has a precision (n,) that is known only up to a factor."""
    plain = Smoothing.of(block, target, precision)
    residual = target - block.columns @ plain.posterior(np.ones(len(block.profiles))).mean
    variance = max(float(np.mean(precision * residual**2)), 1e-6)
    smoothing = Smoothing(plain.gram / variance, plain.cross / variance, block.profiles)
    sizes = smoothing.best_sizes()
    return smoothing.posterior(smoothing.pruned(sizes) if prune else sizes)

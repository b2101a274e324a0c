"""Bayesian regression in which the data choose how large each kind of term may be.

The coefficients are independent and normal. Their variances are a sum of profiles, such as those of slow and of fast
waves, each with a size that maximises the marginal likelihood (MacKay 1992). Profiles that add little are dropped.
Errors come from a posterior in which the sizes are uncertain too.
"""

from dataclasses import dataclass, replace

import numpy as np

from causalshift.base.arrays import Floats
from causalshift.models.iv.control.bases import TermBlock
from causalshift.numerics.ridge import BayesianRidge, Posterior

_FREE = 1e2  # the variance of a coefficient that no profile covers
_STEPS = 25
_NEGLIGIBLE = 1e-4  # degrees of freedom
_WORTH_KEEPING = 2.0  # in log marginal likelihood
_PRIOR_SCALE = 0.1  # of a term, over the noise: larger widens the bands where the data cannot tell terms apart
_BURN_IN, _SWEEPS = 10, 60


@dataclass(frozen=True)
class Smoothing:
    """A ridge regression, and the profiles (b, m) of its prior."""

    ridge: BayesianRidge
    profiles: Floats

    @classmethod
    def of(cls, block: TermBlock, target: Floats, precision: Floats) -> "Smoothing":
        """Sum over the rows of a block, where the noise of `target` (n,) has variance 1 / `precision`."""
        return cls(BayesianRidge.of(block.columns, target, precision), block.profiles)

    def variances(self, sizes: Floats) -> Floats:
        """The prior variance of each coefficient."""
        return np.where(self.profiles.any(axis=0), sizes @ self.profiles, _FREE)

    def posterior(self, sizes: Floats) -> Posterior:
        """The posterior under profiles of these sizes (b,)."""
        variances = self.variances(sizes)
        return self.ridge.posterior(np.where(variances > 1e-14, variances, 0))

    def best_sizes(self, sizes: Floats | None = None, steps: int = _STEPS) -> Floats:
        """Climb the marginal likelihood from `sizes`. A size of 0 stays 0."""
        sizes = np.full(len(self.profiles), 0.01) if sizes is None else sizes
        for _ in range(steps):
            posterior = self.posterior(sizes)
            variances = np.maximum(self.variances(sizes), 1e-14)
            remaining = np.einsum("ij,ij->i", posterior.root, posterior.root) / variances  # 0 for one that is left out
            determined = np.where(remaining > 0, 1 - remaining, 0)  # by the data, from 0 to 1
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

    def integrated(self, sizes: Floats, noise: float) -> Posterior:
        """The posterior's mean and covariance over all sizes, by Gibbs sampling from `sizes`.

        The root of each size has a half-Cauchy prior (Gelman 2006) in proportion to `noise`, the standard deviation of
        a row's. Given the shape of each profile's term, these roots are the coefficients of a regression, so that a
        size of 0 does not stay 0 (Frühwirth-Schnatter and Wagner 2010). The other fields are those at `sizes`.
        """
        rng, scales = np.random.default_rng(0), np.sqrt(sizes)
        free = np.eye(self.profiles.shape[1])[~self.profiles.any(axis=0)]
        means, covariance = [], np.zeros_like(self.ridge.gram)
        for sweep in range(_BURN_IN + _SWEEPS):
            posterior = self.posterior(scales**2)
            if sweep >= _BURN_IN:
                means.append(posterior.mean)
                covariance += posterior.covariance / _SWEEPS
            # Shapes from the prior, moved so that their terms add up to a draw of the coefficients.
            shapes = np.sqrt(self.profiles) * rng.standard_normal(self.profiles.shape)
            left = (_draw(posterior, rng) - scales @ shapes) / np.maximum(self.variances(scales**2), 1e-14)
            terms = np.vstack([shapes + scales[:, None] * self.profiles * left, free])
            mixing = ((_PRIOR_SCALE * noise) ** 2 + scales**2) / rng.chisquare(2, len(scales))  # a Cauchy is a mixture
            on_terms = BayesianRidge(terms @ self.ridge.gram @ terms.T, terms @ self.ridge.cross)
            variances = np.append(np.minimum(mixing, _FREE), np.full(len(free), _FREE))
            scales = _draw(on_terms.posterior(variances), rng)[: len(scales)]
        values, vectors = np.linalg.eigh(covariance + np.cov(np.transpose(means)))
        return replace(self.posterior(sizes), mean=np.mean(means, axis=0), root=vectors * np.sqrt(values.clip(0)))


def _draw(posterior: Posterior, rng: np.random.Generator) -> Floats:
    return posterior.mean + posterior.root @ rng.standard_normal(posterior.root.shape[1])


def regress(block: TermBlock, target: Floats, precision: Floats, *, prune: bool = True) -> Posterior:
    """The fit to a target (n,) whose noise has a precision (n,) that is known only up to a factor."""
    plain = Smoothing.of(block, target, precision)
    residual = target - block.columns @ plain.posterior(np.ones(len(block.profiles))).mean
    variance = max(float(np.mean(precision * residual**2)), 1e-6)
    smoothing = Smoothing(BayesianRidge(plain.ridge.gram / variance, plain.ridge.cross / variance), block.profiles)
    sizes = smoothing.best_sizes()
    return smoothing.posterior(smoothing.pruned(sizes) if prune else sizes)

"""The first stage of a two-valued treatment: each row's chance of getting it."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from causalshift.base.arrays import Floats
from causalshift.models.iv.control.first_stage import mean_terms
from causalshift.models.iv.control.smoothing import Smoothing

_STEPS, _SHUFFLES = 8, 8
_LEAST_CHANCE = 1e-4


@dataclass(frozen=True)
class Propensity:
    """From a logistic regression on curves of the instruments and the covariates."""

    values: Floats  # (n,)
    errors: Floats  # (n, r) independent errors that the estimation leaves in the values
    by_covariates: Floats  # (n,) the mean of the values over the instruments

    @classmethod
    def fit(cls, instruments: Floats, covariates: Floats, treated: Floats, weights: Floats) -> "Propensity":
        """Fit to standardised columns, and a treatment (n,) of 0 and 1."""
        count, rng = instruments.shape[1], np.random.default_rng(0)
        block = mean_terms(np.hstack([instruments, covariates]), count)
        chance = np.full(len(treated), np.average(treated, weights=weights))
        for _ in range(_STEPS):
            variance = chance * (1 - chance)
            smoothing = Smoothing.of(block, logit(chance) + (treated - chance) / variance, weights * variance)
            posterior = smoothing.posterior(smoothing.best_sizes())
            chance = expit(block.columns @ posterior.mean).clip(_LEAST_CHANCE, 1 - _LEAST_CHANCE)
        by_covariates = np.zeros(len(chance))
        for _ in range(_SHUFFLES if covariates.size else 0):
            shuffled = mean_terms(np.hstack([rng.permutation(instruments), covariates]), count)
            by_covariates += expit(shuffled.columns @ posterior.mean) / _SHUFFLES
        return cls(chance, (chance * (1 - chance))[:, None] * (block.columns @ posterior.root), by_covariates)

    def moved_share(self) -> float:
        """About the share of rows whose treatment the instruments can change, which are called compliers."""
        return float(np.ptp(np.quantile(self.values - self.by_covariates, [0.02, 0.98])).clip(max=1))

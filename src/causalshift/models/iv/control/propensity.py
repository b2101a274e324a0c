"""The first stage of a two-valued treatment: each row's chance of getting it."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from causalshift.base.arrays import Floats
from causalshift.models.iv.control.bases import additive, projected
from causalshift.models.iv.control.first_stage import mean_terms
from causalshift.models.iv.control.smoothing import Smoothing

_STEPS, _WAVES = 8, 8
_LEAST_CHANCE = 1e-4


@dataclass(frozen=True)
class Propensity:
    """From a logistic regression on curves of the instruments and the covariates."""

    values: Floats  # (n,)
    errors: Floats  # (n, r) independent errors that the estimation leaves in the values
    by_covariates: Floats  # (n, c) curves of the covariates' part in the log odds

    @classmethod
    def fit(cls, instruments: Floats, covariates: Floats, treated: Floats, weights: Floats) -> "Propensity":
        """Fit to standardised columns, and a treatment (n,) of 0 and 1."""
        block = mean_terms(np.hstack([instruments, covariates]), instruments.shape[1])
        chance = np.full(len(treated), np.average(treated, weights=weights))
        for _ in range(_STEPS):
            variance = chance * (1 - chance)
            smoothing = Smoothing.of(block, logit(chance) + (treated - chance) / variance, weights * variance)
            posterior = smoothing.posterior(smoothing.best_sizes())
            chance = expit(block.columns @ posterior.mean).clip(_LEAST_CHANCE, 1 - _LEAST_CHANCE)
        index = projected(logit(chance), additive(covariates, _WAVES).columns)
        curves = additive((index[:, None] - index.mean()) / (index.std() or 1), _WAVES).columns[:, 1:]
        errors = (chance * (1 - chance))[:, None] * (block.columns @ posterior.root)
        return cls(chance, errors, curves if covariates.size else covariates)

    def moved_share(self) -> float:
        """About the share of rows whose treatment the instruments can change, which are called compliers."""
        moved = self.values - projected(self.values, np.column_stack([np.ones(len(self.values)), self.by_covariates]))
        return float(np.ptp(np.quantile(moved, [0.02, 0.98])).clip(max=1))

"""The control variable: what is left of a treatment once its mean and spread, given the causes, are taken out."""

from dataclasses import dataclass

import numpy as np

from causalshift.base.arrays import Floats
from causalshift.models.iv.control.bases import TermBlock, additive, projected
from causalshift.models.iv.control.smoothing import regress
from causalshift.models.iv.control.uneven import Uneven

_LEAST_SPREAD = 0.1  # of the usual one
_EVEN = 0.05  # the variation in the spread that is taken for chance
_DEPENDENCE = 10  # the χ² statistic that is taken for chance, beyond two for each degree of freedom
_MOST_INTERACTING = 2  # instruments whose slope may change with the other causes


@dataclass(frozen=True)
class Control:
    """A control variable."""

    values: Floats  # (n,) of variance 1
    uneven: Uneven | None  # if the causes change the treatment's spread or shape
    errors: Floats  # (n, r) independent errors that the estimation leaves in the values


def fit_control(instruments: Floats, covariates: Floats, treatment: Floats, weights: Floats) -> Control | None:
    """The standardised residual, or None if the causes leave none."""
    causes = np.hstack([instruments, covariates])
    for_mean, for_spread = mean_terms(causes, instruments.shape[1]), additive(causes, 24)
    spread = np.ones(len(treatment))
    for _ in range(2):  # the second time, each row counts by its precision
        location = regress(for_mean, treatment, weights / spread**2)
        residual = treatment - for_mean.columns @ location.mean
        usual = np.average(np.abs(residual), weights=weights)
        if usual < 1e-3:
            return None
        scale = regress(for_spread, np.abs(residual) / usual, weights / spread**2)
        spread = for_spread.columns @ scale.mean
        spread = np.maximum(spread, max(np.quantile(spread, 0.02) / 2, _LEAST_SPREAD))
    even = spread.std() < _EVEN * spread.mean()
    spread = np.ones(len(spread)) if even else spread  # or chance would make v a poorer control than the plain residual
    unit = spread * np.sqrt(np.average((residual / spread) ** 2, weights=weights))
    values = residual / unit
    uneven, reshapes = None, _shape_depends(for_spread, values, weights)
    if reshapes or not even:
        by_instruments = for_mean.columns @ location.mean
        by_instruments -= projected(by_instruments, additive(covariates, 8).columns)
        uneven = Uneven.of(causes, by_instruments, spread / spread.mean(), reshapes=reshapes)
    moved = for_mean.columns @ location.root / unit[:, None]
    stretched = for_spread.columns @ scale.root / spread[:, None]
    stretched -= stretched.mean(axis=0)  # the control's unit is arbitrary
    return Control(values, uneven, np.hstack([moved, values[:, None] * stretched]))


def mean_terms(causes: Floats, instrument_count: int) -> TermBlock:
    """A curve for each cause, and the first instruments times curves of the causes after them."""
    blocks = [additive(causes, 48)]
    for j in range(min(instrument_count, _MOST_INTERACTING, causes.shape[1] - 1)):
        others = additive(causes[:, j + 1 :], 48)
        slopes = np.where(others.profiles.any(axis=0), 0.0, 1.0)  # which are shrunk here, as the curves are
        profiles = np.vstack([slopes, others.profiles])
        blocks.append(TermBlock(causes[:, [j]] * others.columns[:, 1:], profiles[:, 1:]))  # but for the intercept
    return TermBlock.join(blocks)


def _shape_depends(causes: TermBlock, control: Floats, weights: Floats) -> bool:
    """Whether the causes explain more than chance would of any of a few waves of the control variable."""
    for wave in (np.cos(1.5 * control), np.sin(1.5 * control), np.cos(3 * control), np.sin(3 * control)):
        posterior = regress(causes, wave, weights, prune=False)
        explained = np.var(causes.columns @ posterior.mean) / np.var(wave)
        if explained > (_DEPENDENCE + 2 * posterior.freedom) / len(wave):
            return True
    return False

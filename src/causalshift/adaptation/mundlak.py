"""Within and between effects (Mundlak 1978): what a batch's unlabelled rows tell about its y.

A pooled model has one effect for each predictor, a compromise between its effect within an environment and its effect
between environments. Once a batch's own means are known, the two can be told apart: its level of y is corrected from
those means, and each row from its distance to them.
"""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from scipy.special import softmax

from causalshift.adaptation.design import OWN_TERMS, LocalDesign
from causalshift.base.arrays import Floats, Integers
from causalshift.numerics.ridge import BayesianRidge

FEWEST_ENVIRONMENTS = 5
FEWEST_BATCH_ROWS = 10
_SIGNALS = np.array([0, 0.05, 0.1, 0.2, 0.4, 0.8, 1.6, 3.2, 6.4])  # variance that means explain, over what they do not
_LOG_ODDS_OF_NONE = 1.5
_RIDGES = (0.3, 3, 30)  # in environments' worth of an average term's variance
_FOLDS = 4


@dataclass(frozen=True)
class Mundlak:
    """The two corrections, for the d smooth terms of a basis."""

    center: Annotated[Floats, "d"]  # of environments' means
    low: Annotated[Floats, "d"]  # a batch's means are believed no further out than those of the training environments
    high: Annotated[Floats, "d"]
    # within over between environments: the rows at which a mean is shrunk by half
    variance_ratio: Annotated[Floats, "d"]
    least_variance: Annotated[Floats, "n"]  # of the main terms, within any training environment
    between: Annotated[Floats, "d, s"]
    within: Annotated[Floats, "d, s"]

    def coef(self, local: LocalDesign) -> Floats:
        """The coefficients (OWN_TERMS + D, s) for a batch."""
        smooth = len(self.center)
        shift = (local.shared[:, :smooth].mean(axis=0) - self.center) * len(local) / (len(local) + self.variance_ratio)
        coef = np.zeros((OWN_TERMS + local.shared.shape[1], self.between.shape[1]))
        coef[0] = shift.clip(self.low, self.high) @ self.between - (self.center + shift) @ self.within
        coef[OWN_TERMS : OWN_TERMS + smooth] = self.within
        return coef

    def looks_picked(self, local: LocalDesign) -> bool:
        """Whether a batch varies far less than any training environment did, as one picked by its values does."""
        variances = local.shared[:, : len(self.least_variance)].var(axis=0)
        return bool((variances * (1 + 10 / len(local)) < self.least_variance / 2).any())

    def is_sound(self) -> bool:
        """Whether the main terms are among the smooth ones."""
        return len(self.least_variance) <= len(self.center)


def learn_mundlak(
    local: LocalDesign, y: Floats, members: list[Integers], smooth: int, main: int
) -> tuple[Mundlak, Floats]:
    """The corrections, and what they add to the raw scores (n, s) when learnt without the row's environment.

    `members` has the rows of each environment. The first `main` of the `smooth` terms tell a picked batch.
    """
    residuals, weights = local.working(y, local.scores)
    common = weights.mean(axis=1, keepdims=True)  # so that all scores share one factorisation
    terms, counts = local.shared[:, :smooth], np.array(list(map(len, members)))
    means = np.array([terms[rows].mean(axis=0) for rows in members])
    variances = np.array([terms[rows].var(axis=0) for rows in members])
    levels = np.array([np.average(residuals[rows], axis=0, weights=weights[rows]) for rows in members])

    center, noise = means.mean(axis=0), variances.mean(axis=0)
    variance_ratio = noise / np.maximum(means.var(axis=0) - noise * np.mean(1 / counts), 1e-12)
    shifts = (means - center) * counts[:, None] / (counts[:, None] + variance_ratio)
    centred = [terms[rows] - mean for rows, mean in zip(members, means, strict=True)]
    left = [(residuals[rows] - level) * weights[rows] for rows, level in zip(members, levels, strict=True)]

    masses = np.array([common[rows].sum() for rows in members])
    level_noise = sum(float((each**2).mean(axis=1).sum()) for each in left) / masses.sum() / masses
    between, held_out_levels = _between(shifts, levels, level_noise)
    within, by_fold = _within(centred, left, [common[rows] for rows in members])

    held_out = np.zeros(residuals.shape)
    for place, rows in enumerate(members):
        held_out[rows] = held_out_levels[place] + centred[place] @ by_fold[place % _FOLDS]
    least_variance = variances[:, :main].min(axis=0)
    mundlak = Mundlak(center, shifts.min(axis=0), shifts.max(axis=0), variance_ratio, least_variance, between, within)
    return mundlak, held_out * local.amplitude


def _between(shifts: Floats, levels: Floats, noise: Floats) -> tuple[Floats, Floats]:
    """A Bayesian ridge (d, s) of environments' `levels` (m, s), measured with `noise` (m,), on their `shifts` (m, d).

    It is averaged over the priors in `_SIGNALS`. Also returns each level as predicted without its own environment.
    """
    count = len(levels)
    precision = 1 / (max(np.mean(levels**2) - noise.mean(), 1e-3 * noise.mean()) + noise + 1e-100)
    ridge = BayesianRidge.of(shifts, levels, precision)
    fits = [ridge.posterior(variance) for variance in _SIGNALS / (np.trace(ridge.gram) / count or 1)]
    # The marginal likelihood, with the scale of what the shifts leave unexplained integrated out.
    unexplained = np.maximum([precision @ levels**2 - fit.explained for fit in fits], 1e-300)
    evidence = -(np.array([[fit.log_determinant] for fit in fits]) + count * np.log(unexplained)) / 2
    evidence[0] += _LOG_ODDS_OF_NONE
    probabilities = softmax(evidence, axis=0)  # (signals, s)
    coef = np.einsum("fds,fs->ds", [fit.mean for fit in fits], probabilities)
    leverages = np.transpose([fit.leverages(shifts, precision) for fit in fits]) @ probabilities
    return coef, levels - (levels - shifts @ coef) / (1 - leverages)


def _within(terms: list[Floats], weighted_residuals: list[Floats], weights: list[Floats]) -> tuple[Floats, Floats]:
    """A ridge (d, s) of residuals on `terms`, both centred in each environment, and the same without each fold.

    All coefficients are 0 unless the fit gains in the folds that it lacks.
    """
    width, scores = terms[0].shape[1], weighted_residuals[0].shape[1]
    grams, products = np.zeros((_FOLDS, width, width)), np.zeros((_FOLDS, width, scores))
    for place, (own, residuals, weight) in enumerate(zip(terms, weighted_residuals, weights, strict=True)):
        grams[place % _FOLDS] += own.T @ (own * weight) / len(own)
        products[place % _FOLDS] += own.T @ residuals / len(own)
    gram, product = grams.sum(axis=0), products.sum(axis=0)
    unit = np.eye(width) * (np.trace(gram) / width or 1)
    most, best = 0.0, (np.zeros(product.shape), np.zeros(products.shape))
    for ridge in _RIDGES:
        by_fold = np.linalg.solve(gram - grams + ridge * unit, product - products)
        gain = float((by_fold * (2 * products - grams @ by_fold)).sum())
        if gain > most:
            most, best = gain, (np.linalg.solve(gram + ridge * unit, product), by_fold)
    return best

"""One environment's coefficients, from the prior and its labelled rows."""

from dataclasses import dataclass, replace

import numpy as np

from causalshift.adaptation.design import OWN_TERMS, LocalDesign
from causalshift.adaptation.heavy_tails import rescaled_prior
from causalshift.adaptation.prior import Prior
from causalshift.base.arrays import EPSILON, Floats
from causalshift.numerics.ridge import BayesianRidge
from causalshift.outcomes.small_glm import fit_small_glm

FEWEST_FOR_SHARED = 5  # labels; fewer set only the level and slope, as other coefficients would spell their rows out
_HUBER, _OUTLIER = 4, 8  # deviations from the other labels, past which a label counts for less, and for nothing
_CONVERGED = 0.02  # prior standard deviations


@dataclass(frozen=True)
class LabelFit:
    """The result of `fit_labels`."""

    coef: Floats  # (OWN_TERMS + D, s)
    left_out: Floats  # (n, s) each row's raw scores, had its own label been left out
    robust_weights: Floats  # (n, s) from 1 for an ordinary label to 0 for an outlier


def fit_labels(local: LocalDesign, y: Floats, prior: Prior) -> LabelFit:
    """The posterior mode, for rows in random order. Its cost grows as n²D up to D rows, and as nD² from there."""
    untied = untied_shares(y)
    robust_weights = _robust_weights(local, y, prior, untied)
    local = replace(local, precision=local.precision * robust_weights)
    prior = replace(prior, noise=max(prior.noise, local.least_noise(y)))
    residuals, weights = local.working(y, local.scores)
    priors, bases, designs = [], [], []
    for score in range(residuals.shape[1]):
        terms = local.terms(score)
        if len(local) < FEWEST_FOR_SHARED:
            terms[:, OWN_TERMS:] = 0
        own = rescaled_prior(prior, local.outcome, terms, residuals[:, score], weights[:, score], untied[score])
        design = own.whitened(terms)
        # With fewer rows than terms, the fit lies in the span of the rows.
        basis = np.linalg.qr(design.T)[0] if len(design) < design.shape[1] else np.eye(design.shape[1])
        priors.append(own)
        bases.append(basis)
        designs.append(design @ basis)

    solutions, left_out = posterior_mode(local, y, designs, np.array([each.noise for each in priors]))
    coef = np.empty((len(prior.variances), len(designs)))
    for score, (own, basis, solution) in enumerate(zip(priors, bases, solutions, strict=True)):
        by_term, by_pattern = np.split(basis @ solution, [len(prior.variances)])
        coef[:, score] = np.sqrt(own.variances) * by_term + by_pattern @ own.patterns
    if len(local) < FEWEST_FOR_SHARED:
        coef[OWN_TERMS:] = 0
    return LabelFit(coef, left_out, robust_weights)


def posterior_mode(local: LocalDesign, y: Floats, designs: list[Floats], noises: Floats) -> tuple[list[Floats], Floats]:
    """Each score's coefficients, which are standard normal a priori, and the scores (n, s) with each label left out.

    For a measurement this is a ridge regression. Otherwise it is one of the working response at the mode (Laplace).
    """

    def derivatives(scores: Floats) -> tuple[Floats, Floats]:
        residuals, weights = local.working(y, scores)
        return -residuals * weights / noises, weights / noises

    scores = local.scores
    if not local.outcome.quadratic:  # only a measurement has an amplitude other than 1
        scores = fit_small_glm(derivatives, scores, designs, ridge=1, tolerance=_CONVERGED)[1]
    residuals, weights = local.working(y, scores)
    targets, precisions = residuals + (scores - local.scores), weights / noises
    solutions, left_out = [], np.empty(scores.shape)
    for score, (design, target, precision) in enumerate(zip(designs, targets.T, precisions.T, strict=True)):
        posterior = BayesianRidge.of(design, target, precision).posterior(1)
        leverages = np.minimum(posterior.leverages(design, precision), 1 - EPSILON)
        left_out[:, score] = target - (target - design @ posterior.mean) / (1 - leverages)
        solutions.append(posterior.mean)
    return solutions, local.scores + local.amplitude * left_out


def untied_shares(y: Floats) -> Floats:
    """For each column of y (n, k), the share of labels that do not repeat its commonest value, as zeros often do."""
    repeats = np.array([np.unique(column, return_counts=True)[1].max() - 1 for column in y.T])
    return 1 - repeats / len(y)


def _robust_weights(local: LocalDesign, y: Floats, prior: Prior, untied: Floats) -> Floats:
    """Huber's weights (n, s) for labels whose error is far from that of the others, and 0 for the worst few.

    Where most labels are tied, the `untied` share (k,) holds all of the noise, so their errors may be large.
    """
    if local.outcome.categorical or local.outcome.censored:
        return np.ones(local.scores.shape)
    mean = local.outcome.inverse_link(local.scores)
    if local.outcome.quadratic:
        level = np.median(y - mean, axis=0) if len(local) >= 3 else 0  # it is the same in rows of any scale
        errors = (y - mean - level) * np.sqrt(local.inverse_dispersion)
    else:
        errors = np.sign(y - mean) * np.sqrt(np.abs(local.outcome.loss(y, mean))[:, None] * local.inverse_dispersion)
    if len(local) < 3:  # nothing to hold them against but the training environments
        deviations = np.abs(errors) / np.sqrt(max(prior.noise, 1))
    else:
        deviations = np.abs(errors - np.median(errors, axis=0))
        deviations /= np.maximum(1.48 * np.median(deviations, axis=0), np.sqrt(prior.noise / untied))
    # Many outliers are more likely a part of the environment that the general model gets wrong.
    cutoff = np.sort(deviations, axis=0)[-max(len(local) // 50, 1)]
    return np.where((deviations > _OUTLIER) & (deviations >= cutoff), 0, _HUBER / np.maximum(deviations, _HUBER))

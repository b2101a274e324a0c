"""One environment's coefficients, from the prior and its labelled rows."""

from dataclasses import dataclass, replace

import numpy as np

from causalshift.adaptation.prior import Prior
from causalshift.adaptation.site import OWN_TERMS, Site
from causalshift.base.arrays import EPSILON, Floats, Integers
from causalshift.numerics.ridge import BayesianRidge
from causalshift.outcomes.classes import CLASSES
from causalshift.outcomes.continuous import CONTINUOUS
from causalshift.outcomes.small_glm import fit_small_glm

_FEWEST_FOR_SHARED = 5  # labels; fewer set only the level and slope, as other coefficients would spell their rows out
_ROWS_FOR_STRENGTH = 200
_LOG_STRENGTHS = np.linspace(-2, 2, 9)
_LOG_NOISE_REACH = 7  # to either side of the prior's noise, and of the labels' own variance
_SURPRISE = 5  # the log odds against each way in which an environment can be unlike all training ones
_WIDEST_LINK_VARIANCE = 4
_ODD, _WILD = 4, 8  # deviations from the other labels, past which a label counts for less, and for nothing
_CONVERGED = 0.02  # prior standard deviations


@dataclass(frozen=True)
class Posterior:
    """The result of `fit_labels`."""

    coef: Floats  # (OWN_TERMS + D, s)
    left_out: Floats  # (n, s) each row's raw scores, had its own label been left out
    trust: Floats  # (n, s) from 1 for an ordinary label to 0 for a wild one


def fit_labels(site: Site, y: Floats, prior: Prior, groups: Integers) -> Posterior:
    """The posterior mode, for rows in random order. Its cost grows as n²D up to D rows, and as nD² from there."""
    trust = _trust(site, y, prior)
    site = replace(site, precision=site.precision * trust)
    residuals, weights = site.working(y, site.scores)
    priors, bases, designs = [], [], []
    for score in range(residuals.shape[1]):
        terms = site.terms(score)
        if len(site) < _FEWEST_FOR_SHARED:
            terms[:, OWN_TERMS:] = 0
        own = _likeliest_prior(site, terms, residuals[:, score], weights[:, score], prior, groups)
        design = _whitened(terms, own)
        # With fewer rows than terms, the fit lies in the span of the rows.
        basis = np.linalg.qr(design.T)[0] if len(design) < design.shape[1] else np.eye(design.shape[1])
        priors.append(own)
        bases.append(basis)
        designs.append(design @ basis)

    solutions, left_out = posterior_mode(site, y, designs, np.array([each.noise for each in priors]))
    coef = np.empty((len(groups), len(designs)))
    for score, (own, basis, solution) in enumerate(zip(priors, bases, solutions, strict=True)):
        by_term, by_pattern = np.split(basis @ solution, [len(groups)])
        coef[:, score] = np.sqrt(own.variances) * by_term + by_pattern @ own.patterns
    if len(site) < _FEWEST_FOR_SHARED:
        coef[OWN_TERMS:] = 0
    return Posterior(coef, left_out, trust)


def _whitened(terms: Floats, prior: Prior) -> Floats:
    """Columns whose coefficients are independent and standard normal under the prior."""
    return np.hstack([terms * np.sqrt(prior.variances), terms @ prior.patterns.T])


def posterior_mode(site: Site, y: Floats, designs: list[Floats], noises: Floats) -> tuple[list[Floats], Floats]:
    """Each score's coefficients, which are standard normal a priori, and the scores (n, s) with each label left out.

    For a measurement this is a ridge regression. Otherwise it is one of the working response at the mode (Laplace).
    """

    def derivatives(scores: Floats) -> tuple[Floats, Floats]:
        residuals, weights = site.working(y, scores)
        return -residuals * weights / noises, weights / noises

    scores = site.scores
    if site.outcome != CONTINUOUS:  # only a measurement has an amplitude other than 1
        scores = fit_small_glm(derivatives, scores, designs, ridge=1, tolerance=_CONVERGED)[1]
    residuals, weights = site.working(y, scores)
    targets, precisions = residuals + (scores - site.scores), weights / noises
    solutions, left_out = [], np.empty(scores.shape)
    for score, (design, target, precision) in enumerate(zip(designs, targets.T, precisions.T, strict=True)):
        posterior = BayesianRidge.of(design, target, precision).posterior(1)
        leverages = np.minimum(posterior.leverages(design, precision), 1 - EPSILON)
        left_out[:, score] = target - (target - design @ posterior.mean) / (1 - leverages)
        solutions.append(posterior.mean)
    return solutions, site.scores + site.amplitude * left_out


def _likeliest_prior(
    site: Site, terms: Floats, residuals: Floats, weights: Floats, prior: Prior, groups: Integers
) -> Prior:
    """Empirical Bayes: choose the prior's scale and the noise variance by marginal likelihood.

    Strong evidence can also show that the environment is unlike any in training: in its level, in its level and slope,
    as when y has other units, or throughout.
    """
    terms, residuals, weights = (each[:_ROWS_FOR_STRENGTH] for each in (terms, residuals, weights))
    if len(terms) < 3 or not weights.any():
        return prior
    level = np.average(residuals, weights=weights)
    widest = np.inf if site.outcome == CONTINUOUS else _WIDEST_LINK_VARIANCE
    about_level = min(np.average((residuals - level) ** 2, weights=weights), widest)
    other_level = prior.variances + min(level**2, widest) * (groups < 2)
    candidates = [
        (0, prior.variances),
        (1, other_level),
        (2, other_level + about_level * (groups == 2)),
        (2, other_level + about_level / 3 * (groups > 1)),
    ]
    log_noises = np.zeros(1)
    if site.outcome != CLASSES:
        largest = np.log(max(np.mean(weights * (residuals - level) ** 2) / prior.noise, 1))
        log_noises = np.arange(-_LOG_NOISE_REACH, _LOG_NOISE_REACH + largest + 0.25, 0.5)
    strengths, noises = np.exp(_LOG_STRENGTHS)[:, None, None], prior.noise * np.exp(log_noises)[:, None]
    implausibility = _LOG_STRENGTHS[:, None] ** 2 + 2 * np.log1p(log_noises**2)
    root = np.sqrt(weights)
    best, least = prior, np.inf
    for surprises, variances in candidates:
        design = _whitened(terms, replace(prior, variances=variances)) * root[:, None]
        sizes, directions = np.linalg.eigh(design @ design.T)
        totals = strengths * np.maximum(sizes, 0) + noises
        misfit = (np.log(totals) + (directions.T @ (residuals * root)) ** 2 / totals).sum(axis=2) / 2
        misfit += implausibility + _SURPRISE * surprises
        if misfit.min() < least:
            strength, noise = np.unravel_index(misfit.argmin(), misfit.shape)
            factor = strengths[strength, 0, 0]
            best, least = Prior(factor * variances, np.sqrt(factor) * prior.patterns, noises[noise, 0]), misfit.min()
    return best


def _trust(site: Site, y: Floats, prior: Prior) -> Floats:
    """Huber's weights (n, s) for labels whose error is far from that of the others, and 0 for the few wildest."""
    if site.outcome == CLASSES:
        return np.ones(site.scores.shape)
    mean = site.outcome.inverse_link(site.scores)
    if site.outcome == CONTINUOUS:
        errors = (y - mean) * np.sqrt(site.surprise)
    else:
        errors = np.sign(y - mean) * np.sqrt(np.abs(site.outcome.loss(y, mean))[:, None] * site.surprise)
    if len(site) < 3:  # nothing to hold them against but the training environments
        deviations = np.abs(errors) / np.sqrt(max(prior.noise, 1))
    else:
        deviations = np.abs(errors - np.median(errors, axis=0))
        deviations /= np.maximum(1.48 * np.median(deviations, axis=0), np.sqrt(prior.noise))
    # Many wild labels are more likely a part of the environment that the general model gets wrong.
    wildest = np.sort(deviations, axis=0)[-max(len(site) // 50, 1)]
    return np.where((deviations > _WILD) & (deviations >= wildest), 0, _ODD / np.maximum(deviations, _ODD))

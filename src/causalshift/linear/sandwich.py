"""Robust standard errors from a second pass over the rows.

The coefficients solve [M(γ)v]_x = 0. Each row moves that equation through M(1), through B and through
the centre; the variance of the coefficients is the sum of the rows' squared influence.
"""

import numpy as np

from causalshift.data.arrays import Floats
from causalshift.data.dataset import Dataset
from causalshift.data.errors import InputError
from causalshift.data.threads import blocks
from causalshift.linear.fitting import LinearFit
from causalshift.linear.moments import moments_of
from causalshift.linear.objective import anchor_projection, residual_weights


def standard_errors(fit: LinearFit, data: Dataset, *, size_weights: bool) -> Floats:
    """(p + 1, k), the intercept last; NaN for a coefficient that the data do not determine."""
    _check(fit, data, size_weights)
    errors = np.column_stack([_one(fit, data, v, size_weights) for v in residual_weights(fit.coef).T])
    spectrum, objective = fit.solver.spectrum, fit.solver.objective
    p = len(objective.free)
    # This projection on the identified space has 1 on its diagonal unless the column is collinear.
    identified = ((objective.pooled[:p, :p] @ spectrum.directions) * spectrum.directions).sum(axis=1)
    errors[:p][np.abs(identified - 1) > 1e-4] = np.nan
    return errors if fit.solver.settings.center != "origin" else np.vstack([errors[:p], errors[p:] * np.nan])


def _check(fit: LinearFit, data: Dataset, size_weights: bool) -> None:
    if fit.solver.settings.penalised or fit.moments is None:
        raise InputError("Standard errors are not valid for penalised coefficients. Fit with alpha=0.")
    if fit.gamma == np.inf and not fit.solver.spectrum.strength.all():
        raise InputError(
            "At gamma=inf some direction of X is never shifted, so the effect is not identified and has "
            "no standard error. Use a finite gamma."
        )
    if not size_weights and fit.moments.counts.min() < 2:
        raise InputError('An environment has one row, so its variance is unknown. Use weights="size".')
    same = data.columns.width == fit.columns.width and data.environments.labels == fit.moments.labels
    if same:
        again = moments_of(data, fit.moments.groups)
        spread = np.sqrt(again.scatter.diagonal(axis1=1, axis2=2).sum(axis=0) / again.masses.sum())
        same = again.rows == fit.rows and np.allclose(again.means, fit.moments.means, 1e-12, 1e-7 * spread)
    if not same:
        raise InputError(
            "Standard errors need the rows that the model was fitted on, with the same environment, "
            "anchors and sample_weight."
        )


def _one(fit: LinearFit, data: Dataset, v: Floats, size_weights: bool) -> Floats:
    moments, settings, spectrum = fit.moments, fit.solver.settings, fit.solver.spectrum
    assert moments is not None
    center, matrix = fit.solver.objective.center, data.joint
    side, p = len(center), len(fit.coef)
    masses = data.masses()
    imbalance = fit.weights @ (moments.means[:, :side] - center)
    levels, slopes = moments.means, np.zeros((0, matrix.width))
    if fit.columns.anchors.width:
        levels, slopes = anchor_projection(moments, fit.weights, settings)
    base_score = np.zeros(p)
    if settings.method == "drig":
        base = moments.scatter[moments.groups[fit.reference], :side, :side] / moments.masses[fit.reference]
        base_mean = moments.means[fit.reference, :side] * (settings.center == "origin")
        base_score = ((base + np.outer(base_mean, base_mean)) @ v)[:p]

    def score(left: Floats, right: Floats) -> Floats:
        return left[..., :p] * (right @ v)[..., None]

    squares, sums, square_shares = np.zeros(p + 1), np.zeros((len(masses), p + 1)), np.zeros(len(masses))
    crossed = np.zeros_like(sums)
    for rows in blocks(0, len(data), matrix.block_rows):
        block, codes = matrix.take(rows), data.environments.codes[rows]
        share = (1 if data.weights is None else data.weights[rows]) / masses[codes]
        weight = (share * fit.weights[codes])[:, None]
        own = block - moments.means[codes]
        about, in_reference = block[:, :side] - center, (share * (codes == fit.reference))[:, None]
        moved = {"pooled": weight * about, "reference": in_reference * own[:, :side], "origin": 0 * about}[
            settings.center
        ]
        through_center = score(moved, imbalance) + score(imbalance, moved)
        pooled = weight * score(about, about) - through_center
        if settings.method == "drig":
            deviation = own[:, :side] + base_mean
            contrast = pooled - in_reference * (score(deviation, deviation) - base_score)
        else:
            fitted = (levels[codes] + own[:, side:] @ slopes)[:, :side] - center
            contrast = weight * (score(about - fitted, fitted) + score(fitted, about)) - through_center
        if size_weights:  # the environments' shares are estimates too, so the scores centre on the whole
            pooled -= weight * (fit.solver.objective.pooled @ v)[:p]
            contrast -= weight * ((fit.solver.objective.contrast @ v)[:p] + base_score)
        slope = spectrum.solve(fit.gamma, *((part @ spectrum.directions).T for part in (pooled, contrast))).T
        influence = np.column_stack([slope, moved @ v - slope @ center[:p]])
        squares += (influence**2).sum(axis=0)
        if not size_weights:
            np.add.at(sums, codes, influence)
            np.add.at(crossed, codes, share[:, None] * influence)
            square_shares += np.bincount(codes, share**2, len(masses))
    # With fixed environment weights, influence is centred within each environment.
    return np.sqrt(np.maximum(squares - 2 * (sums * crossed).sum(axis=0) + square_shares @ sums**2, 0))

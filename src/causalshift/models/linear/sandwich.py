"""Robust standard errors from a second pass over the rows.

The coefficients solve [M(γ)v]_x = 0. Each row moves that equation through M(1), through B and through
the centre; the variance of the coefficients is the sum of the rows' squared influence.
"""

from dataclasses import replace

import numpy as np

from causalshift.base.arrays import Floats
from causalshift.base.errors import InputError
from causalshift.base.threads import blocks
from causalshift.data.dataset import Dataset
from causalshift.models.linear.fitting import LinearFit, Request, fit_data
from causalshift.models.linear.objective import anchor_projection, residual_weights
from causalshift.numerics.whitening import unidentified


def standard_errors(fit: LinearFit, data: Dataset, request: Request) -> Floats:
    """(p + 1, k), the intercept last; NaN for a coefficient that the data do not determine.

    The fit is made again from `data`, which both checks that they are the training rows and serves a saved model.
    """
    if fit.settings.penalised:
        raise InputError("Standard errors are not valid for penalised coefficients. Fit with alpha=0.")
    request = replace(request, settings=fit.settings, gamma=fit.gamma, reference=fit.reference, auto_alpha=False)
    again = _fit_again(fit, data, request)
    spectrum, objective = again.required_solver().spectrum, again.required_solver().objective
    size_weights = request.weights == "size"
    if not size_weights and min(fit.rows.values()) < 2:
        raise InputError('An environment has one row, so its variance is unknown. Use weights="size".')

    errors = np.column_stack([_of_one_response(again, data, v, size_weights) for v in residual_weights(fit.coef).T])
    p = len(objective.free)
    errors[:p][unidentified(objective.pooled[:p, :p], spectrum.directions)] = np.nan
    if fit.settings.center == "origin":
        errors[p] = np.nan
    return errors


def _fit_again(fit: LinearFit, data: Dataset, request: Request) -> LinearFit:
    if data.columns.width == fit.columns.width and data.environments.rows == fit.rows:
        again = fit_data(data, request)
        objective, p = again.required_solver().objective, len(fit.coef)
        # How far the two fits' predictions lie apart, in mean square.
        change, means = again.coef - fit.coef, objective.center
        offset = again.intercept - fit.intercept + means[:p] @ change
        gap = ((objective.pooled[:p, :p] @ change) * change).sum(axis=0) + offset**2
        if (gap <= 1e-10 * np.diag(objective.pooled)[p:] + 1e-24 * means[p:] ** 2).all():
            return again
    raise InputError(
        "Standard errors need the rows that the model was fitted on, with the same environment, "
        "anchors and sample_weight."
    )


def _of_one_response(fit: LinearFit, data: Dataset, v: Floats, size_weights: bool) -> Floats:
    """The errors (p + 1,) for the response whose residual is (X, y) @ v."""
    solver, moments = fit.required_solver(), fit.statistics.moments
    assert moments is not None
    settings, spectrum = solver.settings, solver.spectrum
    reference = -1 if fit.reference is None else moments.labels.index(fit.reference)
    center, matrix = solver.objective.center, data.joint
    side, p = len(center), len(fit.coef)
    masses = data.masses()
    imbalance = fit.weights @ (moments.means[:, :side] - center)
    levels, slopes = moments.means, np.zeros((0, matrix.width))
    if fit.columns.anchors.width:
        levels, slopes = anchor_projection(moments, fit.weights, settings)
    base_score = np.zeros(p)
    if settings.method == "drig":
        base = moments.scatter[moments.groups[reference], :side, :side] / moments.masses[reference]
        base_mean = moments.means[reference, :side] * (settings.center == "origin")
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
        about, in_reference = block[:, :side] - center, (share * (codes == reference))[:, None]
        if settings.center == "pooled":  # how each row moves the centre
            moved = weight * about
        elif settings.center == "reference":
            moved = in_reference * own[:, :side]
        else:
            moved = np.zeros_like(about)
        through_center = score(moved, imbalance) + score(imbalance, moved)
        pooled = weight * score(about, about) - through_center
        if settings.method == "drig":
            deviation = own[:, :side] + base_mean
            contrast = pooled - in_reference * (score(deviation, deviation) - base_score)
        else:
            fitted = (levels[codes] + own[:, side:] @ slopes)[:, :side] - center
            contrast = weight * (score(about - fitted, fitted) + score(fitted, about)) - through_center
        if size_weights:  # the environments' shares are estimates too, so the scores centre on the whole
            pooled -= weight * (solver.objective.pooled @ v)[:p]
            contrast -= weight * ((solver.objective.contrast @ v)[:p] + base_score)
        slope = spectrum.solve(fit.gamma, *((part @ spectrum.directions).T for part in (pooled, contrast))).T
        influence = np.column_stack([slope, moved @ v - slope @ center[:p]])
        squares += (influence**2).sum(axis=0)
        if not size_weights:
            np.add.at(sums, codes, influence)
            np.add.at(crossed, codes, share[:, None] * influence)
            square_shares += np.bincount(codes, share**2, len(masses))
    # With fixed environment weights, influence is centred within each environment.
    return np.sqrt(np.maximum(squares - 2 * (sums * crossed).sum(axis=0) + square_shares @ sums**2, 0))

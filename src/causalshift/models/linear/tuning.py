"""Held-out risks along a tuning value, computed from moments alone."""

from collections.abc import Callable

import numpy as np

from causalshift.base.arrays import Floats, Integers, means_by_code
from causalshift.base.errors import InputError
from causalshift.models.linear.moments import Moments
from causalshift.models.linear.objective import Objective, group_risks, residual_weights
from causalshift.models.linear.solver import Solver, build_solver
from causalshift.validation.folds import FEWEST_HELD_OUT, MOST_FOLDS, affordable_folds, stratified_group_folds
from causalshift.validation.rule import HeldOutRisks

GAMMAS = np.array([0, 0.25, 0.5, 1, 1.5, 2, 3, 5, 8, 15, 30, 100])


def hold_out(
    moments: Moments,
    weights: Floats,
    grid: Floats,
    risks_of: Callable[[Floats, Moments], Floats],
    *,
    neutral: float,
    too_few: InputError,
    reference: int | None = None,
    folds: int = MOST_FOLDS,
) -> HeldOutRisks:
    """Hold out each environment but the reference. Environments that share a scatter count as one.

    `risks_of(weights, held)` fits along the grid with those weights, and scores the groups of `held`.
    """
    groups = np.arange(len(moments.scatter))
    if reference is not None:
        groups = np.delete(groups, moments.groups[reference])
    if len(groups) < FEWEST_HELD_OUT:
        raise too_few
    risks = np.empty((len(moments.scatter), len(grid)))
    for fold in group_folds(moments, groups, min(folds, affordable_folds(moments.columns.features.width))):
        kept = np.where(np.isin(moments.groups, fold), 0, weights)
        risks[fold] = risks_of(kept / kept.sum(), moments.select(fold))
    first = np.unique(moments.groups, return_index=True)[1]
    return HeldOutRisks(grid, tuple(moments.labels[i] for i in first[groups]), risks[groups], neutral)


def group_folds(moments: Moments, groups: Integers, most: int) -> list[Integers]:
    """Deal `groups` into at most `most` folds, in order of their mean response."""
    response = moments.means[:, moments.columns.features.width]
    return stratified_group_folds(groups, means_by_code(moments.groups, response, moments.masses), most)


def response_shares(objective: Objective) -> Floats:
    """Weights (k,) that make several responses count alike, whatever their units."""
    variance = np.diag(objective.pooled)[len(objective.free) :]
    return variance.mean() / len(variance) / np.where(variance > 0, variance, np.inf)


def mean_risks(held: Moments, coefs: Floats, center: Floats, shares: Floats) -> Floats:
    """The risk (groups, v) of each of v fits (v, p, k), averaged over the responses with these `shares`."""
    risks = group_risks(held, np.hstack([*residual_weights(coefs)]), center)
    return risks.reshape(len(risks), len(coefs), -1) @ shares


def held_out_gammas(moments: Moments, weights: Floats, reference: int | None, full: Solver) -> HeldOutRisks:
    """The held-out risks along `GAMMAS`, with the settings of the `full` fit."""
    shares = response_shares(full.objective)

    def risks_of(kept: Floats, held: Moments) -> Floats:
        solver = build_solver(moments, kept, reference, full.settings, full.space)
        usable = [j for j, gamma in enumerate(GAMMAS) if solver.spectrum.admits(gamma) and full.spectrum.admits(gamma)]
        risks = np.full((len(held.scatter), len(GAMMAS)), np.inf)
        risks[:, usable] = mean_risks(held, solver.reduced(GAMMAS[usable]), solver.objective.center, shares)
        return risks

    too_few = InputError(
        f'gamma="auto" needs at least {FEWEST_HELD_OUT} environments to hold out, besides any reference. Set gamma '
        "yourself: how many times stronger, in variance, than the training shifts should the model withstand? "
        "1 is least squares."
    )
    return hold_out(moments, weights, GAMMAS, risks_of, neutral=1.0, too_few=too_few, reference=reference)

"""Held-out risks along γ, computed from moments alone."""

from dataclasses import replace

import numpy as np

from causalshift.data.arrays import Floats, Integers
from causalshift.data.errors import InputError
from causalshift.linear.moments import Moments
from causalshift.linear.objective import group_risks, residual_weights
from causalshift.linear.solver import Solver, build_solver
from causalshift.selection.folds import FEWEST_HELD_OUT, deal
from causalshift.selection.rule import HeldOutRisks

GAMMAS = np.array([0, 0.25, 0.5, 1, 1.5, 2, 3, 5, 8, 15, 30, 100])


def held_out_risks(moments: Moments, weights: Floats, reference: int | None, full: Solver) -> HeldOutRisks:
    """Hold out each environment but the reference. Environments that share a scatter count as one."""
    groups = np.arange(len(moments.scatter))
    if reference is not None:
        groups = np.delete(groups, moments.groups[reference])
    if len(groups) < FEWEST_HELD_OUT:
        raise InputError(
            f'gamma="auto" needs at least {FEWEST_HELD_OUT} environments to hold out, besides any reference, '
            f"and there are {len(groups) * (len(weights) > 1)}. Set gamma yourself: how many times stronger, "
            "in variance, than the training shifts should the model withstand? 1 is least squares."
        )
    p = len(full.objective.free)
    # Several responses count alike, whatever their units.
    variance = np.diag(full.objective.pooled)[p:]
    shares = variance.mean() / len(variance) / np.where(variance > 0, variance, np.inf)
    # Folds are dealt in order of the mean response, so that they do not depend on the labels' spelling.
    totals = np.bincount(moments.groups, moments.masses * moments.means[:, p])
    level = totals / np.bincount(moments.groups, moments.masses)

    risks = np.full((len(moments.scatter), len(GAMMAS)), np.inf)
    for fold in deal(groups[np.argsort(level[groups], kind="stable")]):
        kept = np.where(np.isin(moments.groups, fold), 0, weights)
        solver = build_solver(moments, kept / kept.sum(), reference, full.settings, full.space)
        usable = [j for j, g in enumerate(GAMMAS) if solver.spectrum.admits(g) and full.spectrum.admits(g)]
        residuals = np.hstack([residual_weights(solver.reduced(GAMMAS[j])) for j in usable])
        table = group_risks(_only(moments, np.sort(fold)), residuals, solver.objective.center)
        risks[np.sort(fold)[:, None], usable] = table.reshape(len(fold), len(usable), -1) @ shares
    first = np.unique(moments.groups, return_index=True)[1]
    return HeldOutRisks(GAMMAS, tuple(moments.labels[i] for i in first[groups]), risks[groups], neutral=1.0)


def _only(moments: Moments, groups: Integers) -> Moments:
    """The moments of some groups, given in rising order."""
    members = np.flatnonzero(np.isin(moments.groups, groups))
    return replace(
        moments,
        labels=tuple(moments.labels[i] for i in members),
        counts=moments.counts[members],
        masses=moments.masses[members],
        means=moments.means[members],
        scatter=moments.scatter[groups],
        groups=np.searchsorted(groups, moments.groups[members]),
    )

"""Held-out risks along a tuning value, computed from moments alone."""

from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from causalshift.base.arrays import Floats, means_by_code
from causalshift.data.protocols import Fact
from causalshift.data.time_order import settled_order
from causalshift.models.linear.moments import Moments
from causalshift.models.linear.objective import Objective, group_risks, residual_weights
from causalshift.models.linear.solver import Solver, build_solver
from causalshift.validation.folds import MOST_FOLDS, affordable_folds
from causalshift.validation.hold_out import TOO_FEW, hold_out
from causalshift.validation.plan import Fold, FoldPlan
from causalshift.validation.rule import HeldOutRisks

GAMMAS = np.array([0, 0.25, 0.5, 1, 1.5, 2, 3, 5, 8, 15, 30, 100])


def group_plan(moments: Moments, kept: Iterable[int] = (), most: int = MOST_FOLDS) -> FoldPlan:
    """The plan of the groups that share a scatter, by their numbers. The groups `kept` are never held out."""
    width = moments.columns.features.width
    levels = means_by_code(moments.groups, moments.means[:, width], moments.masses)
    order = settled_order(moments.time_order, moments.labels)
    if order is not None:
        group_of = dict(zip(moments.labels, moments.groups.tolist(), strict=True))
        order = tuple(dict.fromkeys(group_of[label] for label in order if label in group_of))
    most = min(most, affordable_folds(width))
    return FoldPlan.of(dict(enumerate(levels.tolist())), time_order=order, keep=set(kept), most=most)


def hold_out_moments(
    moments: Moments,
    weights: Floats,
    grid: Floats,
    risks_of: Callable[[Floats, Moments], Floats],
    *,
    neutral: float,
    reference: int | None = None,
    most: int = MOST_FOLDS,
) -> HeldOutRisks | None:
    """Hold out environments, but not the reference. Those that share a scatter count as one, named after the first.

    `risks_of(weights, held)` fits along the grid with those weights, and gives the risks (groups, v) in `held`.
    """

    def path(fold: Fold) -> Floats:
        kept = np.where(np.isin(moments.groups, fold.training), weights, 0)
        return risks_of(kept / kept.sum(), moments.select(fold.rows)).T

    plan = group_plan(moments, [] if reference is None else [moments.groups[reference]], most)
    found = hold_out(plan, range(len(moments.scatter)), grid, path, neutral=neutral)
    first = np.unique(moments.groups, return_index=True)[1]
    return found and replace(found, labels=tuple(moments.labels[place] for place in first[np.array(found.labels)]))


def response_shares(objective: Objective) -> Floats:
    """Weights (k,) that make several responses count alike, whatever their units."""
    variance = np.diag(objective.pooled)[len(objective.free) :]
    return variance.mean() / len(variance) / np.where(variance > 0, variance, np.inf)


def mean_risks(held: Moments, coefs: Floats, center: Floats, shares: Floats) -> Floats:
    """The risk (groups, v) of each of v fits (v, p, k), averaged over the responses with these `shares`."""
    risks = group_risks(held, np.hstack([*residual_weights(coefs)]), center)
    return risks.reshape(len(risks), len(coefs), -1) @ shares


def held_out_gammas(moments: Moments, weights: Floats, reference: int | None, full: Solver) -> HeldOutRisks | None:
    """The held-out risks along `GAMMAS`, with the settings of the `full` fit."""
    shares = response_shares(full.objective)

    def risks_of(kept: Floats, held: Moments) -> Floats:
        solver = build_solver(moments, kept, reference, full.settings, full.space)
        usable = [j for j, gamma in enumerate(GAMMAS) if solver.spectrum.admits(gamma) and full.spectrum.admits(gamma)]
        risks = np.full((len(held.scatter), len(GAMMAS)), np.inf)
        risks[:, usable] = mean_risks(held, solver.reduced(GAMMAS[usable]), solver.objective.center, shares)
        return risks

    return hold_out_moments(moments, weights, GAMMAS, risks_of, neutral=1.0, reference=reference)


def gamma_fact(gamma: float, *, untuned: bool) -> Fact:
    """γ with its meaning or, where "auto" could not choose it, the reason."""
    return Fact(gamma, TOO_FEW if untuned else "how many times its training variance a shift may have")

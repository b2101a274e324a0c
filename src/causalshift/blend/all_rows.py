"""The members of a blend that was cross-fitted on a sample, fitted again to more rows."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from causalshift.base.arrays import Floats
from causalshift.base.errors import ConvergenceError, InputError
from causalshift.base.labels import Label
from causalshift.blend.expansions import Expansions
from causalshift.blend.linear_members import SLIGHT_RIDGE, Candidate, drig_within_reach
from causalshift.blend.members import Member, scores_of
from causalshift.data.dataset import Dataset
from causalshift.data.gaps import fill_gaps
from causalshift.data.inventory import Inventory, Parts
from causalshift.data.protocols import Outcome
from causalshift.models.glm.problem import Standardisation, problem_of_parts
from causalshift.models.glm.solver import LOOSE, NewtonSolver
from causalshift.models.linear.estimators import DRIG
from causalshift.models.linear.moments import Moments, moments_of
from causalshift.models.trees.boosting import boost
from causalshift.models.trees.problem import TreeProblem, threads_for

_MOST_COLUMNS = 500  # past which the linear members keep to their sample
_MOST_ROUNDS = 1000


@dataclass(frozen=True)
class AllRows:
    """Every training row, in parts that are data sets with the columns of the inventory."""

    datasets: Parts
    inventory: Inventory


@dataclass(frozen=True)
class LinearRefit:
    """Fits the members that are linear in X to all rows, with each environment's weights multiplied by its factor."""

    rows: AllRows
    factors: Floats  # (m,)
    units: Floats  # (k,) by which y is divided
    bases: Expansions
    outcome: Outcome
    reference: Label | None

    def member(self, candidate: Candidate, sampled: Member) -> Member:
        """The candidate's fit to all rows, or its `sampled` fit if it has no other."""
        line = candidate.line
        if line is None or len(self.bases.means) > _MOST_COLUMNS:
            return sampled
        with suppress(InputError, ConvergenceError):
            if line.alpha is not None:
                fit = self._solver.solve(line.gamma, line.alpha)
                return self._in_basis(fit.coef, fit.intercept)
            if self._scales.all():  # DRIG has no way to leave a column out
                model = drig_within_reach(self._pooled_drig, line.gamma)
                return self._in_basis(self._scales[:, None] * np.atleast_2d(model.coef_).T, model.intercept_)
        return sampled

    @cached_property
    def _datasets(self) -> Parts:
        return self.rows.datasets.map(_reweighted, self.rows.inventory, self.factors, self.units, self.bases.means)

    @cached_property
    def _scales(self) -> Floats:
        """What multiplies each column (p,) in the straight basis: 0 for one that it lacks."""
        scales = np.zeros(len(self.bases.means))
        scales[self.bases.used] = 1 / self.bases.scales[self.bases.used]
        return scales

    @cached_property
    def _solver(self) -> NewtonSolver:
        problem = problem_of_parts(self._datasets, self.rows.inventory, self.outcome)
        return NewtonSolver(replace(problem, columns=Standardisation(self.bases.means, self._scales)), LOOSE)

    @cached_property
    def _pooled_drig(self) -> DRIG:
        moments: Moments = self._datasets.sum(moments_of)
        scales = np.append(self._scales, np.ones(len(self.units)))
        scaled = replace(moments, means=moments.means * scales, scatter=moments.scatter * np.outer(scales, scales))
        return DRIG(1, self.reference, alpha=SLIGHT_RIDGE).fit_moments(scaled)

    def _in_basis(self, coef: Floats, intercept: Floats | float) -> Member:
        """The member with these slopes (p, s) on X itself."""
        bases = self.bases
        straight = coef[bases.used] * bases.scales[bases.used, None]
        return Member(self.outcome, "straight", np.vstack([intercept + bases.means @ coef, straight]))


def _reweighted(data: Dataset, inventory: Inventory, factors: Floats, units: Floats, fill: Floats) -> Dataset:
    weights = factors[inventory.codes_of(data.environments)]
    data = replace(data, X=fill_gaps(data.X, fill), weights=weights if data.weights is None else weights * data.weights)
    return in_units(data, units)


def in_units(data: Dataset, units: Floats) -> Dataset:
    """The rows with y divided by `units` (k,), as the members predict it."""
    return data if (units == 1).all() else data.with_response(data.y.take() / units)


def regrow_trees(
    candidates: list[Candidate],
    members: list[Member],
    weights: Floats,
    data: Dataset,
    bases: Expansions,
    *,
    growth: float,
) -> tuple[list[Member], Floats]:
    """Grow the leading tree member again on `data`, which has `growth` times the rows that the members were fitted to.

    It takes over the other trees' weight, as far as its rows outnumber theirs.
    """
    of_trees = weights * [each.trees is not None for each in candidates]
    best = int(of_trees.argmax())
    if not of_trees.any() or (trees := candidates[best].trees) is None:
        return members, weights
    settings, gamma = trees
    rounds = min(round(settings.rounds * growth ** (1 / 3)), _MOST_ROUNDS)  # more rows can bear more trees
    bare = replace(members[best], forest=None)
    start = None if bare.basis is None else scores_of([bare], bases, data.X)[0]
    settings = replace(settings, rounds=rounds, threads=threads_for(len(data)))
    members = members.copy()
    members[best] = replace(bare, forest=boost(TreeProblem.of(data, bare.outcome), gamma, settings, start))
    moved = of_trees * (1 - 1 / growth)
    weights = weights - moved
    weights[best] += moved.sum()
    return members, weights

"""The members of a blend that was cross-fitted on a sample, fitted again to more rows."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from threading import Lock

import numpy as np

from causalshift.base.arrays import Floats
from causalshift.base.errors import ConvergenceError, InputError
from causalshift.base.labels import Label
from causalshift.blend.expansions import Expansions
from causalshift.blend.members import ScoreMember
from causalshift.data.dataset import Dataset
from causalshift.data.gaps import fill_gaps
from causalshift.data.inventory import Inventory, Parts
from causalshift.data.protocols import Outcome
from causalshift.models.glm.problem import Standardisation, problem_of_parts
from causalshift.models.glm.solver import LOOSE, NewtonSolver
from causalshift.models.linear.estimators import DRIG
from causalshift.models.linear.moments import Moments, moments_of

_MOST_COLUMNS = 500  # past which the linear members keep to their sample
SLIGHT_RIDGE = 1e-4  # on standardised columns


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
    _lock: Lock = field(default_factory=Lock)  # one pass over the rows at a time

    def anchor(self, gamma: float, alpha: float) -> ScoreMember | None:
        """Ridge anchor regression, or None if it is too wide or has no fit."""
        if len(self.bases.means) <= _MOST_COLUMNS:
            with self._lock, suppress(InputError, ConvergenceError):
                fit = self._solver.solve(gamma, alpha)
                return self._in_basis(fit.coef, fit.intercept)
        return None

    def drig(self, gamma: float) -> ScoreMember | None:
        """DRIG, or None if it is too wide, has no fit, or would have to leave a column out."""
        if len(self.bases.means) <= _MOST_COLUMNS and self._scales.all():
            with self._lock, suppress(InputError, ConvergenceError):
                model = drig_within_reach(self._pooled_drig, gamma)
                return self._in_basis(self._scales[:, None] * np.atleast_2d(model.coef_).T, model.intercept_)
        return None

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

    def _in_basis(self, coef: Floats, intercept: Floats | float) -> ScoreMember:
        """The member with these slopes (p, s) on X itself."""
        bases = self.bases
        straight = coef[bases.used] * bases.scales[bases.used, None]
        return ScoreMember(self.outcome, "straight", np.vstack([intercept + bases.means @ coef, straight]))


def _reweighted(data: Dataset, inventory: Inventory, factors: Floats, units: Floats, fill: Floats) -> Dataset:
    weights = factors[inventory.codes_of(data.environments)]
    data = replace(data, X=fill_gaps(data.X, fill), weights=weights if data.weights is None else weights * data.weights)
    return in_units(data, units)


def in_units(data: Dataset, units: Floats) -> Dataset:
    """The rows with y divided by `units` (k,), as the members predict it."""
    return data if (units == 1).all() else data.with_response(data.y.take() / units)


def drig_within_reach(pooled: DRIG, gamma: float) -> DRIG:
    """A fitted DRIG at γ or, where its path does not reach that far, half way to where it ends."""
    return pooled.path([min(gamma, (1 + pooled.gamma_max_) / 2)])[0]

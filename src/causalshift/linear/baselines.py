"""The estimators that anchor regression, DRIG and IPP have to beat."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, Self

import numpy as np

from causalshift.data.arrays import Floats
from causalshift.data.dataset import Dataset, check_environments
from causalshift.data.errors import InputError
from causalshift.data.labels import find_label
from causalshift.data.settings import check_choice, check_tunable
from causalshift.data.threads import blas_for
from causalshift.linear.divergence_dro import divergence_dro, whitened_rows
from causalshift.linear.group_dro import group_dro
from causalshift.linear.grouping import compact_moments
from causalshift.linear.model import LinearModel
from causalshift.linear.moments import Moments, moments_of
from causalshift.linear.objective import group_risks
from causalshift.linear.pooled import PlainFit, Pooled, check_single_response
from causalshift.linear.tuning import hold_out
from causalshift.linear.wasserstein_dro import flattening_radius, wasserstein_dro
from causalshift.selection.folds import MOST_FOLDS
from causalshift.selection.rule import HeldOutRisks, choose

_WASSERSTEIN_GRID = np.array([0, 0.01, 0.02, 0.05, 0.1, 0.2, 0.35, 0.5, 0.75])  # of the radius that flattens the fit


class PlainModel(LinearModel[PlainFit]):
    def fit(self, X: Any, y: Any, *, environment: Any = None, sample_weight: Any = None) -> Self:
        """Fit to X (n, p) and y (n,), with one environment label for each row."""
        return self._fit(self._prepared(X, y, environment, sample_weight))


class MomentModel(PlainModel):
    _reads_parts = True

    def _fit(self, data: Dataset) -> Self:
        return self.fit_moments(compact_moments(data, getattr(self, "reference", None)))

    def fit_moments(self, moments: Moments) -> Self:
        """Fit from `Moments` in place of rows."""
        with blas_for(moments.columns.width):
            self._record = self._solve(moments)
        return self

    @abstractmethod
    def _solve(self, moments: Moments) -> PlainFit: ...


class Constant(MomentModel):
    """Predicts the mean of y."""

    def _solve(self, moments: Moments) -> PlainFit:
        check_single_response(moments.columns)
        mean = np.average(moments.means[:, -1], weights=moments.masses)
        return PlainFit.of(moments, np.append(mean, np.zeros(moments.columns.features.width)))


class LeastSquares(MomentModel):
    """Least squares on all rows or, if `reference` names an environment, on its rows alone."""

    def __init__(self, reference: Any = None) -> None:
        self.reference = reference

    def _solve(self, moments: Moments) -> PlainFit:
        weights, label = moments.masses, None
        if self.reference is not None:
            place = find_label(self.reference, moments.labels, "reference")
            weights, label = np.eye(1, len(weights), place)[0], moments.labels[place]
        pooled = Pooled.of(moments, weights)
        return replace(PlainFit.of(moments, pooled.through_center(pooled.slopes)), reference=label)

    @property
    def reference_(self) -> Any:
        return self._fitted.reference


class GroupDRO(MomentModel):
    """Minimises the largest mean squared error over the training environments."""

    def _fit(self, data: Dataset) -> Self:
        return self.fit_moments(moments_of(data))

    def _solve(self, moments: Moments) -> PlainFit:
        check_environments(moments.counts)
        return PlainFit.of(moments, group_dro(moments))


class Radius(PlainModel):
    """A baseline with a radius, where 0 is least squares."""

    radius: float | str

    @property
    def radius_(self) -> float:
        return self._fitted.radius

    @property
    def held_out_(self) -> HeldOutRisks | None:
        """The risks that "auto" chose by."""
        return self._fitted.held_out

    def _tuned(
        self, moments: Moments, grid: Floats, lines: Callable[[Floats, Floats], Iterator[Floats]], folds: int
    ) -> PlainFit:
        """`lines(weights, radii)` fits with those environment weights."""
        radius, held_out = check_tunable("radius", self.radius), None
        center = moments.means[0]

        def risks(weights: Floats, held: Moments) -> Floats:
            found = np.array(list(lines(weights, grid)))
            residuals = np.vstack([-found[:, 1:].T, np.ones(len(grid))])
            return group_risks(held, residuals, center, found[:, 0] - center @ residuals)

        if radius is None:
            advice = InputError('radius="auto" needs at least 3 environments to hold out. Pass them, or set radius.')
            held_out = hold_out(moments, moments.masses, None, grid, 0.0, risks, advice, folds)
            radius = choose(held_out)
        fit = PlainFit.of(moments, next(lines(moments.masses, np.array([radius]))))
        return replace(fit, radius=radius, held_out=held_out)


class WassersteinDRO(Radius, MomentModel):
    """Minimises √MSE + radius·‖b‖₂: the worst root MSE when X moves by `radius` in Wasserstein-2 distance.

    The radius has the units of X, so the columns should share a scale. "auto" chooses by held-out environments.
    """

    def __init__(self, radius: float | str = "auto") -> None:
        self.radius = radius

    def _solve(self, moments: Moments) -> PlainFit:
        grid = (flattening_radius(Pooled.of(moments)) or 1) * _WASSERSTEIN_GRID
        return self._tuned(
            moments, grid, lambda weights, radii: wasserstein_dro(Pooled.of(moments, weights), radii), MOST_FOLDS
        )


class DivergenceDRO(Radius):
    """Minimises the worst mean squared error over reweightings q of the rows, with E[q] = 1.

    Parameters
    ----------
    radius : "auto" or a number
        "auto" chooses by held-out environments.
    divergence : "chi2" or "cvar"
        "chi2" allows E[(q − 1)²] ≤ radius. "cvar" allows q ≤ 1 + radius, which gives the mean over the worst
        1/(1 + radius) of the rows.
    """

    def __init__(self, radius: float | str = "auto", divergence: str = "chi2") -> None:
        self.radius = radius
        self.divergence = divergence

    def _fit(self, data: Dataset) -> Self:
        check_choice("divergence", self.divergence, ("chi2", "cvar"))
        moments, codes = compact_moments(data), data.environments.codes
        pooled = Pooled.of(moments)
        rows = whitened_rows(pooled, data.joint)

        def lines(weights: Floats, radii: Floats) -> Iterator[Floats]:
            shares = (weights > 0)[codes] * (1 if data.weights is None else data.weights)
            tolerance = 1e-13 if weights.all() else 1e-7  # a held-out risk needs fewer digits
            return map(pooled.line, divergence_dro(rows, shares / shares.sum(), radii, self.divergence, tolerance))

        with blas_for(len(rows)):
            self._record = self._tuned(moments, np.array([0, 0.1, 0.3, 1, 3]), lines, folds=4)
        return self

"""Distributionally robust baselines, which guard against a ball of distributions around the training one."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, Self

import numpy as np

from causalshift.base.arrays import Floats
from causalshift.base.settings import check_choice, check_tunable
from causalshift.base.threads import blas_for
from causalshift.data.dataset import Dataset
from causalshift.data.protocols import Fact
from causalshift.models.linear.baselines import Baseline, BaselineFit, MomentBaseline
from causalshift.models.linear.divergence_dro import divergence_dro, whitened_rows
from causalshift.models.linear.grouping import compact_moments
from causalshift.models.linear.moments import Moments
from causalshift.models.linear.objective import group_risks
from causalshift.models.linear.pooled import Pooled
from causalshift.models.linear.tuning import hold_out_moments
from causalshift.models.linear.wasserstein_dro import flattening_radius, wasserstein_dro
from causalshift.validation.folds import MOST_FOLDS
from causalshift.validation.hold_out import TOO_FEW
from causalshift.validation.plan import FOLDS
from causalshift.validation.rule import HeldOutRisks, choose

_WASSERSTEIN_GRID = np.array([0, 0.01, 0.02, 0.05, 0.1, 0.2, 0.35, 0.5, 0.75])  # of the radius that flattens the fit
_DIVERGENCE_GRID = np.array([0, 0.1, 0.3, 1, 3])

# From environment weights and rising radii to the intercept and slopes at each radius.
Lines = Callable[[Floats, Floats], Iterator[Floats]]


class RadiusBaseline(Baseline):
    """A baseline with a radius, where 0 is least squares."""

    radius: float | str

    @property
    def radius_(self) -> float:
        """The radius in use."""
        return self._fitted.radius

    @property
    def held_out_(self) -> HeldOutRisks | None:
        """The risks that "auto" chose by; `.summary()` gives a table."""
        return self._fitted.held_out

    def tuned_settings(self) -> dict[str, Any]:
        """Return the radius in use, by name."""
        return {"radius": self.radius_}

    def _facts(self) -> dict[str, Fact]:
        untuned = self.radius == "auto" and self.held_out_ is None
        return {"radius": Fact(self.radius_, TOO_FEW if untuned else "0 is least squares")}

    def _tune_and_fit(self, moments: Moments, grid: Floats, lines: Lines, folds: int) -> BaselineFit:
        center = moments.means[0]

        def risks(weights: Floats, held: Moments) -> Floats:
            found = np.array(list(lines(weights, grid)))
            residuals = np.vstack([-found[:, 1:].T, np.ones(len(grid))])
            return group_risks(held, residuals, center, found[:, 0] - center @ residuals)

        radius, held_out = check_tunable("radius", self.radius), None
        if radius is None:
            held_out = hold_out_moments(moments, moments.masses, grid, risks, neutral=0.0, most=folds)
            radius = 0.0 if held_out is None else choose(held_out)
        line = next(lines(moments.masses, np.array([radius])))
        return replace(BaselineFit.of(moments, line), radius=radius, held_out=held_out)


class WassersteinDRO(RadiusBaseline, MomentBaseline):
    """Minimise √MSE + radius·‖b‖₂: the worst root MSE when X moves by `radius` in Wasserstein-2 distance.

    Parameters
    ----------
    radius : "auto" or a number
        It has the units of X, so the columns should share a scale. "auto" chooses by held-out environments.

    Attributes
    ----------
    coef_ : ndarray of shape (p,)
    intercept_ : float
    radius_ : float
    held_out_ : HeldOutRisks or None

    Examples
    --------
    >>> WassersteinDRO().fit(X, y, environment=site).radius_
    """

    def __init__(self, radius: float | str = "auto") -> None:
        self.radius = radius

    def _solve(self, moments: Moments) -> BaselineFit:
        def lines(weights: Floats, radii: Floats) -> Iterator[Floats]:
            return wasserstein_dro(Pooled.of(moments, weights), radii)

        grid = (flattening_radius(Pooled.of(moments)) or 1) * _WASSERSTEIN_GRID
        return self._tune_and_fit(moments, grid, lines, MOST_FOLDS)


class DivergenceDRO(RadiusBaseline):
    """Minimise the worst mean squared error over reweightings q of the rows, with E[q] = 1.

    Parameters
    ----------
    radius : "auto" or a number
        "auto" chooses by held-out environments.
    divergence : "chi2" or "cvar"
        "chi2" allows E[(q − 1)²] ≤ radius. "cvar" allows q ≤ 1 + radius, which gives the mean over the worst
        1/(1 + radius) of the rows.

    Attributes
    ----------
    coef_ : ndarray of shape (p,)
    intercept_ : float
    radius_ : float
    held_out_ : HeldOutRisks or None

    Examples
    --------
    >>> worst_fifth = DivergenceDRO(radius=4, divergence="cvar").fit(X, y)
    """

    def __init__(self, radius: float | str = "auto", divergence: str = "chi2") -> None:
        self.radius = radius
        self.divergence = divergence

    def fit_dataset(self, data: Dataset) -> Self:
        """Fit to rows that are already checked, and return the estimator."""
        check_choice("divergence", self.divergence, ("chi2", "cvar"))
        moments, codes = compact_moments(data), data.environments.codes
        pooled = Pooled.of(moments)
        rows = whitened_rows(pooled, data.joint)

        def lines(weights: Floats, radii: Floats) -> Iterator[Floats]:
            shares = (weights > 0)[codes] * (1 if data.weights is None else data.weights)
            tolerance = 1e-13 if weights.all() else 1e-7  # a held-out risk needs fewer digits
            return map(pooled.line, divergence_dro(rows, shares / shares.sum(), radii, self.divergence, tolerance))

        with blas_for(len(rows)):
            self._record = self._tune_and_fit(moments, _DIVERGENCE_GRID, lines, FOLDS)
        return self

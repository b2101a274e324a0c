"""From moments to coefficients: the γ-path solver that anchor regression and DRIG share."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from causalshift.base.arrays import Floats, varying
from causalshift.base.errors import InputError
from causalshift.base.saved import Inherited
from causalshift.models.linear.lasso import elastic_net
from causalshift.models.linear.moments import Moments
from causalshift.models.linear.objective import Objective, Settings, build_objective, pool, residual_weights
from causalshift.models.linear.spectrum import Spectrum, decompose
from causalshift.numerics.row_space import RowSpace
from causalshift.numerics.whitening import whiten


@dataclass(frozen=True)
class Guarantee:
    """vᵀM(γ)v = pooled_risk + (γ − 1)·shifted_risk, for one fit and each of its k responses."""

    largest_gamma: float  # up to which M(γ), y included, is positive semidefinite
    pooled_risk: Annotated[Floats, "k"]
    shifted_risk: Annotated[Floats, "k"]
    variance: Annotated[Floats, "k"]  # of y, the scale on which a risk counts as 0

    def worst_case_risk(self, gamma: float) -> Floats:
        """The largest risk (k,) over shifts of strength γ."""
        if gamma > self.largest_gamma:
            raise InputError(
                f"There is no worst-case risk at gamma={gamma:g}: past gamma={self.largest_gamma:.6g}, some "
                "combination of X and y would need a negative variance, so the class of shifts is empty. "
                "Use a lower gamma."
            )
        if gamma == np.inf:
            return np.where(self.shifted_risk <= 1e-12 * self.variance, self.pooled_risk, np.inf)
        return np.maximum(self.pooled_risk + (gamma - 1) * self.shifted_risk, 0)


@dataclass(frozen=True)
class Solver:
    """Everything needed to give the fit at any γ."""

    settings: Annotated[Settings, Inherited("settings")]
    objective: Objective
    spectrum: Spectrum
    space: RowSpace | None

    def reduced(self, gammas: Floats) -> Floats:
        """At each γ, coefficients on the columns of the moments, which are those of the row space if there is one."""
        if self.settings.lasso:
            return np.array([self._lasso(gamma)[1] for gamma in gammas])
        return self.spectrum.coef(gammas[:, None, None])

    def fit(self, gamma: float) -> tuple[Floats, Floats, Floats]:
        """Coefficients (p, k), intercepts (k,) and reduced coefficients at γ."""
        self.spectrum.check(gamma)
        if self.settings.lasso:
            coef, reduced = self._lasso(gamma)
        else:
            reduced = self.spectrum.coef(gamma)
            coef = reduced if self.space is None else self.space.expand(reduced)
        intercept = self.objective.center @ residual_weights(reduced)
        return coef, intercept - (0 if self.space is None else self.space.mean @ coef), reduced

    def _lasso(self, gamma: float) -> tuple[Floats, Floats]:
        if gamma == np.inf:
            raise InputError("A lasso term has no effect at gamma=inf. Use a finite gamma, or l1_ratio=0.")
        matrix, free = self.objective.at(gamma), self.objective.free
        p = len(free)
        fits = [elastic_net(matrix[:p, :p], y, free, self.settings, self.space) for y in matrix[p:, :p]]
        return np.column_stack([fit[0] for fit in fits]), np.column_stack([fit[1] for fit in fits])

    def guarantee(self, reduced: Floats) -> Guarantee:
        """The worst-case risks of the fit with these reduced coefficients."""
        objective, residuals = self.objective, residual_weights(reduced)
        variance = np.diag(objective.pooled)
        basis = whiten(objective.pooled, varying(variance, objective.center))
        weakest = np.linalg.eigvalsh(basis.T @ objective.contrast @ basis).min(initial=0)
        return Guarantee(
            largest_gamma=float(1 - 1 / weakest) if weakest < -1e-10 else np.inf,
            pooled_risk=((objective.pooled @ residuals) * residuals).sum(axis=0),
            shifted_risk=((objective.contrast @ residuals) * residuals).sum(axis=0),
            variance=variance[len(reduced) :].copy(),
        )


def build_solver(
    moments: Moments, weights: Floats, reference: int | None, settings: Settings, space: RowSpace | None = None
) -> Solver:
    """The solver for environment weights that sum to 1."""
    objective = build_objective(moments, weights, reference, settings)
    spectrum = decompose(objective, settings.ridge)
    rank, p = len(spectrum.strength), len(objective.free)
    if rank < objective.free.sum():
        mean, within = pool(moments, weights)
        use = objective.free & varying(np.diag(within), mean)[:p]
        if rank < whiten(within[:p, :p], use, tolerance=1e-7).shape[1]:
            raise InputError(
                "Several columns lie so far from the centre, compared with their spread, that floating point "
                "cannot tell them apart. Use fit_intercept=True, and check that all environments use the same units."
            )
    return Solver(settings, objective, spectrum, space)

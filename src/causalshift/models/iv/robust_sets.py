"""Confidence sets for one effect under unequal variances or clusters.

The scores' variance is taken at the effect that is being tested (Stock and Wright 2000; Kleibergen 2005), which holds
its level better with few clusters than a variance taken at the fit.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import eigvals
from scipy.optimize import brentq, minimize

from causalshift.base.arrays import Floats
from causalshift.models.iv.classical_sets import ConfidenceSet, conditional_p_value
from causalshift.models.iv.reduced_form import ReducedForm
from causalshift.models.iv.scores import ScoreCovariance, quadratic_form, solved
from causalshift.numerics.whitening import whiten

_ANGLES = np.linspace(-np.pi / 2, np.pi / 2, 41)


@dataclass(frozen=True)
class RobustTests:
    """An effect is written as the estimate plus `error`·tan(angle), so that infinity is an angle like any other."""

    form: ReducedForm
    scores: ScoreCovariance
    coef: Floats  # (p,)
    treatment: int
    error: float  # the estimate's standard error

    def anderson_rubin_set(self, level: float) -> ConfidenceSet:
        """The effects at which the instruments' scores are within chance of 0, for some effects of other treatments."""
        critical = self.scores.critical_value(self.form.instruments - self.form.treatments + 1, level)
        if self.form.treatments == 1:
            return self._accepted(lambda angle: self._statistic(self._at(angle))[0] - critical, self._between(critical))
        return self._accepted(lambda angle: self._profiled(angle) - critical, self._grid)

    def likelihood_ratio_set(self, level: float) -> ConfidenceSet:
        """Kleibergen's form of the conditional likelihood ratio test, for a single treatment."""
        probes = np.union1d(self._grid, self._between(self.scores.critical_value(self.form.instruments, level)))
        return self._accepted(lambda angle: 1 - level - self.likelihood_ratio_p_value(angle), probes)

    @cached_property
    def _effects(self) -> Floats:
        """The instruments' products (k, p + 1) with the treatments, and with the fit's residual."""
        return np.column_stack([self.form.effects[:, :-1], self.form.effects @ np.append(-self.coef, 1)])

    def _at(self, angle: float) -> Floats:
        """The combination (p + 1,) of the treatments and the fit's residual that is the residual at this effect."""
        combination = np.zeros(self.form.treatments + 1)
        combination[self.treatment], combination[-1] = -self.error * np.sin(angle), np.cos(angle)
        return combination

    def _statistic(self, combination: Floats) -> tuple[float, Floats]:
        """The Anderson-Rubin statistic, and its gradient (p + 1,)."""
        total = self._effects @ combination
        weights = solved(self.scores.between(combination, combination), total)
        slopes = (
            weights @ self._effects - np.einsum("aibj,i,j->ab", self.scores.products, weights, weights) @ combination
        )
        return float(total @ weights), 2 * slopes

    def _profiled(self, angle: float) -> float:
        """The least statistic over the other treatments' effects, from the two best classical directions."""
        others = np.delete(np.eye(self.form.treatments + 1), [self.treatment, -1], axis=1)
        span = np.column_stack([self._at(angle), others])
        span = span @ whiten(span.T @ np.einsum("aibi->ab", self.scores.products) @ span)

        def objective(point: Floats) -> tuple[float, Floats]:
            value, slopes = self._statistic(span @ point)
            return value, slopes @ span

        effects = self._effects @ span
        starts = np.linalg.eigh(effects.T @ effects)[1].T[:2]
        return min(minimize(objective, start, jac=True, method="BFGS", tol=1e-4).fun for start in starts)

    def likelihood_ratio_p_value(self, angle: float) -> float:
        """That of the effect at one angle."""
        residual, across, between = self._at(angle), self._at(angle + np.pi / 2), self.scores.between
        total, variance, cross = self._effects @ residual, between(residual, residual), between(across, residual)
        weights = solved(variance, total)
        first_stage = self._effects @ across - cross @ weights  # the part that is independent of the scores
        strength = quadratic_form(between(across, across) - cross @ solved(variance, cross.T), first_stage)
        whole, along = total @ weights, (first_stage @ weights) ** 2 / quadratic_form(variance, first_stage)
        stretch = self.scores.as_chi_squared(float(whole), self.form.instruments) / whole if whole > 0 else 1
        whole, along = stretch * whole, stretch * along  # the whitened scores keep their direction, and become normal
        ratio = (whole - strength + np.sqrt((whole - strength) ** 2 + 4 * along * strength)) / 2
        return conditional_p_value(float(ratio), strength, self.form.instruments)

    @property
    def _grid(self) -> Floats:
        """Angles that are dense within a few standard errors, and reach to hundreds."""
        return np.union1d(_ANGLES, np.arctan(8 * np.tan(_ANGLES)))

    def _between(self, critical: float) -> Floats:
        """For one treatment, an angle in every stretch where the statistic stays on one side of `critical`.

        With total g and variance S, it equals `critical` where critical·S − g·gᵀ is singular. That matrix is quadratic
        in tan(angle), so all crossings are eigenvalues of a pencil.
        """

        def block(left: Floats, right: Floats) -> Floats:
            return critical * self.scores.between(left, right) - np.outer(self._effects @ left, self._effects @ right)

        near, far, unit = self._at(0), self._at(np.pi / 2), np.eye(self.form.instruments)
        size = np.abs(block(near, near)).max() or 1
        constant, linear, square = block(near, near), block(near, far) + block(far, near), block(far, far)
        left = np.block([[0 * unit, unit], [-constant / size, -linear / size]])
        roots = eigvals(left, np.block([[unit, 0 * unit], [0 * unit, square / size]]))
        edges = np.union1d(np.arctan(roots[np.isfinite(roots)].real), _ANGLES[[0, -1]])
        return np.union1d((edges[1:] + edges[:-1]) / 2, _ANGLES[[0, -1]])

    def _accepted(self, excess: Callable[[float], float], angles: Floats) -> ConfidenceSet:
        """Where `excess` is at most 0, given rising `angles` with at most one crossing from each to the next."""
        estimate = float(self.coef[self.treatment])
        if not self.error:  # y is an exact function of the treatments
            return [(estimate, estimate)]
        inside = np.array([excess(angle) <= 0 for angle in angles])
        crossings = [brentq(excess, *angles[i : i + 2], xtol=1e-13) for i in np.flatnonzero(np.diff(inside))]
        ends = [float(estimate + self.error * np.tan(angle)) for angle in crossings]
        if inside[0]:
            ends.insert(0, -np.inf)
        if inside[-1]:
            ends.append(np.inf)
        return list(zip(ends[::2], ends[1::2], strict=True))

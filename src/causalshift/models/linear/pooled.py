"""Pooled least squares, and the coordinates around it in which the baselines are solved."""

from dataclasses import dataclass

import numpy as np

from causalshift.base.arrays import Floats, Integers
from causalshift.base.errors import InputError
from causalshift.data.schema import Columns
from causalshift.models.linear.moments import Moments
from causalshift.models.linear.objective import Objective, Settings, build_objective
from causalshift.numerics.whitening import whiten


@dataclass(frozen=True)
class Pooled:
    """θ stands for the prediction (least squares) + unit·θᵀ(1, whitened x), so θ = 0 has risk 1."""

    objective: Objective
    basis: Floats  # (p, r)
    slopes: Floats  # (p,)
    unit: float

    @classmethod
    def of(cls, moments: Moments, weights: Floats | None = None) -> "Pooled":
        """Least squares with these environment weights; by default, their sizes."""
        check_single_response(moments.columns)
        weights = moments.masses if weights is None else weights
        objective = build_objective(moments, weights / weights.sum(), None, Settings("anchor"))
        second = objective.pooled
        basis = whiten(second[:-1, :-1], objective.free)
        explained = basis.T @ second[:-1, -1]
        rows = int(moments.counts[weights > 0].sum())
        if objective.free.sum() >= rows:
            raise InputError(f"There are more coefficients than samples ({rows:,}). Select fewer columns.")
        unit = np.sqrt(max(second[-1, -1] - float(explained @ explained), 1e-14 * second[-1, -1])) or 1
        return cls(objective, basis, basis @ explained, float(unit))

    @property
    def spreads(self) -> Floats:
        """(p + 1,) standard deviations, that of y last."""
        return np.sqrt(np.diag(self.objective.pooled))

    @property
    def leaks(self) -> Integers:
        """The columns that together give y exactly, if there are such."""
        spread = self.spreads[-1]
        return np.flatnonzero((np.abs(self.slopes) * self.spreads[:-1] > 1e-4 * spread) & (self.unit < 1e-6 * spread))

    @property
    def transform(self) -> Floats:
        """(p + 1, r + 1): from centred (x, y) to (whitened x, residual)."""
        return np.column_stack(
            [np.vstack([self.basis, np.zeros(self.basis.shape[1])]), np.append(-self.slopes, 1) / self.unit]
        )

    def through_center(self, slopes: Floats) -> Floats:
        """The intercept that takes these slopes through the centre, and then the slopes."""
        return np.append(self.objective.center @ np.append(-slopes, 1), slopes)

    def line(self, theta: Floats) -> Floats:
        """The intercept and the slopes that θ stands for."""
        line = self.through_center(self.slopes + self.unit * self.basis @ theta[1:])
        line[0] += self.unit * theta[0]
        return line


def check_single_response(columns: Columns) -> None:
    """Refuse several responses, or anchors."""
    if columns.responses.width != 1 or columns.anchors.width:
        raise InputError("This method takes one response and no anchors. Fit one model for each response.")

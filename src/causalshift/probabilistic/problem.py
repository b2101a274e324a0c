"""The IPP objective in coordinates where the start is 0 and the curvature is near 1."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.linalg import block_diag

from causalshift.data import limits
from causalshift.data.arrays import EPSILON, Floats, Integers, Mask
from causalshift.data.dataset import Dataset
from causalshift.data.errors import InputError
from causalshift.data.labels import Label
from causalshift.data.partitions import Partitions, Whole
from causalshift.data.schema import Columns
from causalshift.linear.grouping import compact_moments
from causalshift.linear.moments import Moments
from causalshift.linear.objective import Settings, build_objective
from causalshift.linear.solver import build_solver
from causalshift.linear.whitening import whiten
from causalshift.probabilistic import invariance
from causalshift.probabilistic.risks import Frame, Sums, curvature, inverse_sizes, risk_sums, to_blocks


@dataclass(frozen=True)
class Point:
    """Parameters, with every environment's risk and its gradient there."""

    position: Floats
    sums: Sums
    gradients: Floats  # (m, parameters)


@dataclass(frozen=True)
class Problem:
    columns: Columns
    rows: dict[Label, int]
    moments: Moments
    rule: str
    frame: Frame
    blocks: Whole | Partitions  # each part is a list of `Block`s
    sizes: Floats  # (m,) effective rows
    basis: Floats  # from parameters to the flattened (2, p + 1) coefficients on z
    ridge: Floats  # the penalty is ½ Σ ridge·(coefficients + offset)²
    offset: Floats
    spread: float  # the standard deviation of y
    residual: float  # and of its pooled least-squares residuals
    active: Integers  # the environments that are not held out
    tolerance: float = 1e-13  # on the decrease that a full Newton step predicts

    def rough(self) -> "Problem":
        """For fits that are only compared or scored, which takes half as many steps."""
        return replace(self, tolerance=1e-7)

    def at(self, position: Floats) -> Point:
        sums = self.blocks.sum(risk_sums, self.rule, (self.basis @ position).reshape(2, -1), len(self.rows))
        with np.errstate(all="ignore"):
            return Point(position, sums, sums.gradients.reshape(len(self.rows), -1) @ self.basis)

    def inner_penalty(self, penalty: float) -> float:
        """The CRPS has the units of y, and so λ has their inverse."""
        return penalty * self.frame.unit if self.rule == "crps" else penalty

    def value(self, point: Point, penalty: float) -> float:
        with np.errstate(all="ignore"):
            shrinkage = float(self.ridge @ (self.basis @ point.position + self.offset) ** 2) / 2
            return invariance.objective(point.sums.risks[self.active], self.inner_penalty(penalty)) + shrinkage

    def weights(self, point: Point, penalty: float) -> Floats:
        return invariance.risk_weights(point.sums.risks[self.active], self.inner_penalty(penalty))

    def gradient(self, point: Point, penalty: float) -> Floats:
        shrinkage = self.ridge * (self.basis @ point.position + self.offset)
        return self.weights(point, penalty) @ point.gradients[self.active] + shrinkage @ self.basis

    def risk_curvature(self, point: Point, penalty: float) -> Floats:
        """The part of the Hessian that takes a pass over the rows."""
        weights = np.zeros(len(self.rows))
        weights[self.active] = self.weights(point, penalty)
        coef = (self.basis @ point.position).reshape(2, -1)
        return self.basis.T @ (self.blocks.sum(curvature, self.rule, coef, weights) + np.diag(self.ridge)) @ self.basis

    def variance_curvature(self, point: Point, penalty: float) -> Floats:
        """The rest of the Hessian."""
        gradients = point.gradients[self.active]
        centred = gradients - gradients.mean(axis=0)
        return 2 * self.inner_penalty(penalty) / len(centred) * centred.T @ centred

    def coefficients(self, point: Point) -> tuple[Floats, Floats]:
        """Slopes (p, 2) and intercepts (2,) of the mean and the log scale, in the data's units."""
        frame = self.frame
        coef = (self.basis @ point.position).reshape(2, -1).T * [frame.unit, 1]
        coef[:, 0] += frame.start
        slopes = coef[1:] / frame.scale[:, None]
        return slopes, coef[0] + [frame.mean[-1], np.log(frame.unit)] - frame.mean[:-1] @ slopes


def build_problem(
    data: Dataset | Partitions, rule: str, ridge: float, in_scale: Callable[[Moments], Mask], *, intercept: bool
) -> Problem:
    """`in_scale` marks the columns that drive the scale."""
    moments = compact_moments(data) if isinstance(data, Partitions) or data.X.width <= limits.IPP_COLUMNS else None
    if moments is None or moments.columns.features.width > limits.IPP_COLUMNS:
        raise InputError(f"X has more columns than IPP's limit of {limits.IPP_COLUMNS:,}. Select fewer.")
    columns, count, p = moments.columns, len(moments.labels), moments.columns.features.width
    invariance.check_invariance_data(columns, moments.counts)
    mean, second, free = _pooled(moments, ridge, intercept)
    deviation = np.sqrt(np.diag(second))
    scale, spread = np.where(free, deviation[:p], 1), float(deviation[p])
    correlation = second[:p, :p] / scale / scale[:, None] + ridge * np.eye(p)
    bases = [whiten(correlation, use) for use in (free, free & in_scale(moments))]
    slopes = bases[0] @ (bases[0].T @ (second[:p, p] / scale))
    residual = np.sqrt(max(spread**2 - float(slopes @ correlation @ slopes), 0))
    if residual <= 1e-6 * spread + 4 * EPSILON * (abs(mean[p]) + np.abs(slopes / scale) @ np.abs(mean[:p])):
        raise InputError(
            "y is constant, or the predictors give it exactly, so there is no spread to model. Check for a column "
            "that leaks y; IPP needs more samples than columns."
        )
    # Without an intercept the scale is 1 at x = 0, so y has to keep its units.
    frame = Frame(mean, scale, np.append(0, slopes), float(residual) if intercept else 1.0)
    masses = dict(zip(moments.labels, moments.masses.tolist(), strict=True))
    parts = (data if isinstance(data, Partitions) else Whole(data)).map(to_blocks, columns, frame, masses)
    strength = np.append(0, np.full(p, ridge * (spread / frame.unit if rule == "crps" else 1)))
    with_intercept = partial(block_diag, np.ones((1, int(intercept))))
    return Problem(
        columns,
        moments.rows,
        moments,
        rule,
        frame,
        parts,
        1 / parts.sum(inverse_sizes, count),
        block_diag(with_intercept(bases[0]) * (residual / frame.unit), with_intercept(bases[1])),
        np.concatenate([strength * (frame.unit / spread) ** 2, strength]),
        np.concatenate([frame.start / frame.unit, np.zeros(p + 1)]),
        spread,
        float(residual),
        np.arange(count),
    )


def _pooled(moments: Moments, ridge: float, intercept: bool) -> tuple[Floats, Floats, Mask]:
    """The centre, the second moment about it, and the columns that get coefficients."""
    settings = Settings("anchor", "pooled" if intercept else "origin", ridge)
    weights = moments.masses / moments.masses.sum()
    # Only an uncentred fit can lose columns to rounding, which the linear solver checks for.
    objective = (
        build_objective(moments, weights, None, settings)
        if intercept
        else build_solver(moments, weights, None, settings).objective
    )
    return objective.center, objective.pooled, objective.free

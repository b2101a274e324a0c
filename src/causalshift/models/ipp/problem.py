"""The IPP objective in coordinates where the start is 0 and the curvature is near 1."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import block_diag

from causalshift.base import limits
from causalshift.base.arrays import EPSILON, Floats, Integers, Mask
from causalshift.base.errors import InputError
from causalshift.base.labels import Label
from causalshift.data.dataset import Dataset
from causalshift.data.partitions import Partitions, Whole
from causalshift.data.schema import Columns
from causalshift.data.time_order import OrderOrAuto
from causalshift.models.ipp import invariance
from causalshift.models.ipp.risks import Coordinates, RiskSums, curvature, inverse_sizes, risk_sums, to_blocks
from causalshift.models.linear.grouping import compact_moments
from causalshift.models.linear.moments import Moments
from causalshift.models.linear.objective import Settings, build_objective
from causalshift.models.linear.solver import build_solver
from causalshift.models.linear.statistics import TrainingStatistics
from causalshift.numerics.whitening import whiten


@dataclass(frozen=True)
class Point:
    """Parameters, with every environment's risk and its gradient there."""

    position: Floats
    sums: RiskSums
    gradients: Floats  # (m, parameters)


@dataclass(frozen=True)
class Problem:
    """The training rows and the objective over them, for any λ."""

    columns: Columns
    rows: dict[Label, int]
    statistics: TrainingStatistics
    rule: str
    coordinates: Coordinates
    blocks: Whole | Partitions  # each part is a list of `RowBlock`s
    sizes: Floats  # (m,) effective rows
    basis: Floats  # from parameters to the flattened (2, p + 1) coefficients on z
    ridge: Floats  # the penalty is ½ Σ ridge·(coefficients + offset)²
    offset: Floats
    spread: float  # the standard deviation of y
    residual: float  # and of its pooled least-squares residuals
    active: Integers  # the environments that are not held out
    time_order: OrderOrAuto
    tolerance: float = 1e-13  # on the decrease that a full Newton step predicts

    @property
    def width(self) -> int:
        """The number of coefficients of the mean, and again of the log scale: p + 1."""
        return len(self.coordinates.mean)

    def start(self) -> Point:
        """The pooled least-squares fit with a constant scale, from which every path starts."""
        return self.at(np.zeros(self.basis.shape[1]))

    def rough(self) -> "Problem":
        """The problem with a looser tolerance, which halves the steps of fits that are only compared or scored."""
        return replace(self, tolerance=1e-7)

    def at(self, position: Floats) -> Point:
        """Evaluate the risks and their gradients at some parameters, in one pass over the rows."""
        sums = self.blocks.sum(risk_sums, self.rule, (self.basis @ position).reshape(2, -1), len(self.rows))
        with np.errstate(all="ignore"):
            return Point(position, sums, sums.gradients.reshape(len(self.rows), -1) @ self.basis)

    def inner_penalty(self, penalty: float) -> float:
        """λ in the solver's coordinates. The CRPS has the units of y, and so its λ has their inverse."""
        return penalty * self.coordinates.unit if self.rule == "crps" else penalty

    def value(self, point: Point, penalty: float) -> float:
        """The objective, with the ridge term."""
        with np.errstate(all="ignore"):
            shrinkage = float(self.ridge @ (self.basis @ point.position + self.offset) ** 2) / 2
            return invariance.objective(point.sums.risks[self.active], self.inner_penalty(penalty)) + shrinkage

    def weights(self, point: Point, penalty: float) -> Floats:
        """The objective's derivative by the risk of each active environment."""
        return invariance.risk_weights(point.sums.risks[self.active], self.inner_penalty(penalty))

    def gradient(self, point: Point, penalty: float) -> Floats:
        """The gradient of `value` by the parameters."""
        shrinkage = self.ridge * (self.basis @ point.position + self.offset)
        return self.weights(point, penalty) @ point.gradients[self.active] + shrinkage @ self.basis

    def risk_curvature(self, point: Point, penalty: float) -> Floats:
        """The part of the Hessian that takes a pass over the rows."""
        weights = np.zeros(len(self.rows))
        weights[self.active] = self.weights(point, penalty)
        coef = (self.basis @ point.position).reshape(2, -1)
        return self.basis.T @ (self.blocks.sum(curvature, self.rule, coef, weights) + np.diag(self.ridge)) @ self.basis

    def variance_curvature(self, point: Point, penalty: float) -> Floats:
        """The rest of the Hessian, which comes from the risks' gradients alone."""
        gradients = point.gradients[self.active]
        centred = gradients - gradients.mean(axis=0)
        return 2 * self.inner_penalty(penalty) / len(centred) * centred.T @ centred

    def coefficients(self, point: Point) -> tuple[Floats, Floats]:
        """Slopes (p, 2) and intercepts (2,) of the mean and the log scale, in the data's units."""
        coordinates = self.coordinates
        coef = (self.basis @ point.position).reshape(2, -1).T * [coordinates.unit, 1]
        coef[:, 0] += coordinates.start
        slopes = coef[1:] / coordinates.scale[:, None]
        return slopes, coef[0] + [coordinates.mean[-1], np.log(coordinates.unit)] - coordinates.mean[:-1] @ slopes


def build_problem(
    data: Dataset | Partitions, *, rule: str, ridge: float, in_scale: Callable[[Moments], Mask], intercept: bool
) -> Problem:
    """Check the data, and put them into coordinates around their pooled least-squares fit.

    `in_scale` marks the columns that drive the scale.
    """
    moments = compact_moments(data) if isinstance(data, Partitions) or data.X.width <= limits.IPP_COLUMNS else None
    if moments is None or moments.columns.features.width > limits.IPP_COLUMNS:
        raise InputError(f"X has more columns than IPP's limit of {limits.IPP_COLUMNS:,}. Select fewer.")
    columns, count, p = moments.columns, len(moments.labels), moments.columns.features.width
    invariance.check_invariance_data(columns, moments.counts)
    mean, second, free = _pooled(moments, ridge, intercept)
    deviation = np.sqrt(np.diag(second))
    scale, spread = np.where(free, deviation[:p], 1), float(deviation[p])
    correlation = second[:p, :p] / scale / scale[:, None] + ridge * np.eye(p)
    mean_basis = whiten(correlation, free)
    scale_basis = whiten(correlation, free & in_scale(moments))
    slopes = mean_basis @ (mean_basis.T @ (second[:p, p] / scale))
    residual = np.sqrt(max(spread**2 - float(slopes @ correlation @ slopes), 0))
    if residual <= 1e-6 * spread + 4 * EPSILON * (abs(mean[p]) + np.abs(slopes / scale) @ np.abs(mean[:p])):
        raise InputError(
            "y is constant, or the predictors give it exactly, so there is no spread to model. Check for a column "
            "that leaks y; IPP needs more samples than columns."
        )
    # Without an intercept the scale is 1 at x = 0, so y has to keep its units.
    coordinates = Coordinates(mean, scale, start=np.append(0, slopes), unit=float(residual) if intercept else 1.0)
    masses = dict(zip(moments.labels, moments.masses.tolist(), strict=True))
    parts = (data if isinstance(data, Partitions) else Whole(data)).map(to_blocks, columns, coordinates, masses)
    strength = np.append(0, np.full(p, ridge * (spread / coordinates.unit if rule == "crps" else 1)))
    # The constant term always has a row in the basis, and has a column only if it is a parameter.
    constant = np.ones((1, 1 if intercept else 0))
    basis = block_diag(
        block_diag(constant, mean_basis) * (residual / coordinates.unit), block_diag(constant, scale_basis)
    )
    return Problem(
        columns=columns,
        rows=moments.rows,
        statistics=TrainingStatistics(moments),
        rule=rule,
        coordinates=coordinates,
        blocks=parts,
        sizes=1 / parts.sum(inverse_sizes, count),
        basis=basis,
        ridge=np.concatenate([strength * (coordinates.unit / spread) ** 2, strength]),
        offset=np.concatenate([coordinates.start / coordinates.unit, np.zeros(p + 1)]),
        spread=spread,
        residual=float(residual),
        active=np.arange(count),
        time_order=data.time_order,
    )


def _pooled(moments: Moments, ridge: float, intercept: bool) -> tuple[Floats, Floats, Mask]:
    """The centre, the second moment about it, and the columns that get coefficients."""
    settings = Settings("anchor", "pooled" if intercept else "origin", ridge)
    weights = moments.masses / moments.masses.sum()
    # Only an uncentred fit can lose columns to rounding, which the linear solver checks for.
    if intercept:
        objective = build_objective(moments, weights, None, settings)
    else:
        objective = build_solver(moments, weights, None, settings).objective
    return objective.center, objective.pooled, objective.free

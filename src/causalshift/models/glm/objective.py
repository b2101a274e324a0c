"""The objective without its ridge, L + (γ − 1)(L − L₀): its value, its gradient and a Gauss-Newton matrix.

L(f) is the weighted mean negative log likelihood of the raw scores f, and L₀(f) the least of L(f + A·a) over a.
"""

from dataclasses import dataclass

import numpy as np

from causalshift.base.arrays import Floats
from causalshift.data.protocols import Outcome
from causalshift.models.glm.problem import Problem, Rows, Standardisation
from causalshift.models.glm.shift import RIDGE, Shift, best_shift
from causalshift.models.glm.sums import Sums, products_by_code, sum_blocks


@dataclass(frozen=True)
class Point:
    """The objective at the coefficients `theta` (1 + p, s). Its value is infinite where it could not be computed."""

    theta: Floats
    gamma: float
    shift: Shift
    value: float
    gradient: Floats


def evaluate(problem: Problem, theta: Floats, gamma: float, start: Shift, precision: float) -> Point:
    """The objective at `theta`. The search for a begins at `start`, and ends with a step below `precision`."""
    shift = start if gamma == 1 else best_shift(problem, theta, start, precision)
    if shift is None:
        return Point(theta, gamma, start, np.inf, np.zeros_like(theta))
    line, ridge = problem.columns.unscale(theta), RIDGE * problem.unit
    value, by_intercept, by_slope = problem.parts.sum(_gradient_sums, line, shift, gamma, problem.outcome, ridge).terms
    by_slope = (by_slope - np.outer(problem.columns.center, by_intercept)) * problem.columns.factors[:, None]
    gradient = np.vstack([by_intercept, by_slope])
    return Point(theta, gamma, shift, float(value) if np.isfinite(gradient).all() else np.inf, gradient)


def _gradient_sums(
    rows: Rows, line: tuple[Floats, Floats], shift: Shift, gamma: float, outcome: Outcome, ridge: float
) -> Sums:
    """The gradient by a row's scores is γ·r(f) − (γ − 1)·r(f + A·a): since a is a minimiser, its change adds none."""

    def of_block(block: slice) -> Sums:
        features, y, weights = rows.features(block), rows.y[block], rows.weights[block]
        scores = rows.scores(features, block, *line)
        loss, gradient = outcome.negative_log_likelihood(y, scores), outcome.derivatives(y, scores)[0]
        if gamma != 1:
            shifts = shift.of(rows, block)
            scores += shifts
            shifted = outcome.negative_log_likelihood(y, scores) + ridge / 2 * np.einsum("ns,ns->n", shifts, shifts)
            loss = gamma * loss - (gamma - 1) * shifted
            gradient = gamma * gradient - (gamma - 1) * outcome.derivatives(y, scores)[0]
        return Sums((weights @ loss, weights @ gradient, features.T @ (gradient * weights[:, None])))

    return sum_blocks(of_block, len(rows.y), len(line[0]) + 4 * len(line[1]))


@dataclass(frozen=True)
class Curvature:
    """H and H_ba·H_aa⁻¹·H_ab, both (s, 1 + p, 1 + p): each raw score by itself. If all are alike, s is 1."""

    whole: Floats
    explained: Floats | None  # not computed at γ = 1

    def serves(self, gamma: float) -> bool:
        """Whether `matrices` can be had at this γ."""
        return gamma == 1 or self.explained is not None

    def matrices(self, gamma: float) -> Floats:
        """H + (γ − 1)·H_ba·H_aa⁻¹·H_ab, which is positive semidefinite."""
        if self.explained is None:
            return self.whole.copy()
        matrices = self.whole + (gamma - 1) * self.explained
        # Towards γ = 0 the intercept drops out of the objective. It is held still here, and refitted afterwards.
        matrices[:, 0, 0] += max(0.01 - gamma, 0) * self.whole[:, 0, 0]
        return matrices


def curvature_at(problem: Problem, point: Point) -> Curvature:
    """The two parts of the Gauss-Newton matrix, in one pass."""
    count = 1 if problem.quadratic else problem.score_width
    grams, by_environment = problem.parts.sum(_curvature_sums, problem.columns, point, problem.outcome, count).terms
    side = 1 + problem.width
    if point.gamma == 1:
        return Curvature(grams[:, :side, :side], None)
    explained = np.empty((count, side, side))
    for k, gram in enumerate(grams):
        sums = by_environment[:, k]
        between = (sums.T / np.where(sums[:, 0] > 0, sums[:, 0], np.inf)) @ sums
        within = (gram - between)[side:]
        values, vectors = np.linalg.eigh(within[:, side:])
        real = values > 1e-10 * gram.diagonal()[side:].max(initial=0)
        along_anchors = (vectors[:, real] / np.sqrt(values[real])).T @ within[:, :side]
        explained[k] = between[:side, :side] + along_anchors.T @ along_anchors
    return Curvature(grams[:, :side, :side], explained)


def _curvature_sums(rows: Rows, columns: Standardisation, point: Point, outcome: Outcome, count: int) -> Sums:
    """For (1, standardised X, anchors), weighted by each score's curvature: products, and sums by environment."""
    line, side = columns.unscale(point.theta), 1 + len(columns.center)
    width, environments = side + rows.anchors.shape[1], len(point.shift.intercepts)

    def of_block(block: slice) -> Sums:
        features = rows.features(block)
        scores = rows.scores(features, block, *line)
        if point.gamma < 1:  # where the objective leans on L₀, so does its curvature
            scores += (1 - point.gamma) * point.shift.of(rows, block)
        curvatures = outcome.derivatives(rows.y[block], scores)[1][:, :count] * rows.weights[block, None]
        design = np.empty((len(features), width))
        design[:, 0], design[:, side:] = 1, rows.anchors[block]
        np.subtract(features, columns.center, out=design[:, 1:side])
        sums = np.zeros((0, count, width))
        if point.gamma != 1:
            sums = products_by_code(rows.codes[block], curvatures, design, environments)
        grams = np.empty((count, width, width))
        for k, roots in enumerate(np.sqrt(curvatures).T):
            weighted = np.multiply(design, roots[:, None], out=design if k == count - 1 else None)
            grams[k] = weighted.T @ weighted
        return Sums((grams, sums))

    grams, sums = sum_blocks(of_block, len(rows.y), width).terms
    factors = np.concatenate([[1], columns.factors, np.ones(width - side)])
    return Sums((grams * factors * factors[:, None], sums * factors))

"""The shift A·a of the raw scores, by environment and along the anchors, that lowers the loss the most."""

from dataclasses import dataclass, replace

import numpy as np

from causalshift.base.arrays import EPSILON, Floats
from causalshift.base.threads import map_ranges
from causalshift.data.inventory import Parts
from causalshift.data.protocols import Outcome
from causalshift.models.glm.problem import Problem, Rows
from causalshift.models.glm.sums import Sums, products_by_code, sum_blocks

RIDGE = 1e-8  # on the mean square of A·a, in the problem's unit: keeps an environment with one class finite
_FIRST_RADIUS = 4.0  # of a step in the raw scores; it grows while steps succeed
_MOST_STEPS = 200
_ROUNDING = 1e-12


@dataclass(frozen=True)
class Shift:
    """The coefficients a: intercepts (m, s) for the environments, and slopes (q, s) on the anchors."""

    intercepts: Floats
    slopes: Floats

    @classmethod
    def none(cls, problem: Problem) -> "Shift":
        """The shift that changes nothing."""
        counts = len(problem.inventory.rows), problem.inventory.columns.anchors.width
        return cls(*(np.zeros((count, problem.score_width)) for count in counts))

    def of(self, rows: Rows, block: slice) -> Floats:
        """A·a (b, s) for a block of rows."""
        shifts = self.intercepts.take(rows.codes[block], axis=0)
        return shifts + rows.anchors[block] @ self.slopes if len(self.slopes) else shifts

    def moved(self, step: "Shift", length: float) -> "Shift":
        """This shift plus `length` times a step."""
        return Shift(self.intercepts + length * step.intercepts, self.slopes + length * step.slopes)


def best_shift(problem: Problem, theta: Floats, start: Shift, precision: float) -> Shift | None:
    """The a that minimises L(f + A·a), or None if f is too wild to find it. The last step is below `precision`."""
    return _minimise(problem, problem.parts.map(_scored, *problem.columns.unscale(theta)), start, precision)


def refit_intercept(problem: Problem, theta: Floats, precision: float) -> Floats:
    """The coefficients with the intercepts that minimise L."""
    pooled = problem.parts.map(_pooled).map(_scored, *problem.columns.unscale(theta))
    start = Shift(np.zeros((1, problem.score_width)), np.zeros((0, problem.score_width)))
    shift = _minimise(problem, pooled, start, precision) or start
    return np.vstack([theta[:1] + shift.intercepts, theta[1:]])


def _pooled(rows: Rows) -> Rows:
    return replace(rows, codes=np.zeros_like(rows.codes), anchors=rows.anchors[:, :0])


def _scored(rows: Rows, slopes: Floats, intercept: Floats) -> tuple[Rows, Floats]:
    """The rows with their raw scores, so that the search for a never reads X."""
    if not isinstance(rows.X, np.ndarray):
        return rows, rows.X.times(slopes) + intercept + (0 if rows.offset is None else rows.offset)

    def over_range(start: int, stop: int) -> Floats:
        block = slice(start, stop)
        return rows.scores(rows.features(block), block, slopes, intercept)

    return rows, np.concatenate(map_ranges(over_range, len(rows.y), len(slopes)))


def _minimise(problem: Problem, scored: Parts, shift: Shift, precision: float) -> Shift | None:
    """Newton's method, halving any step that raises the loss."""
    unit, previous = problem.unit, shift
    lowest, step, length = np.inf, shift, 0.0
    radius = np.inf if problem.quadratic else _FIRST_RADIUS
    for _ in range(_MOST_STEPS):
        loss, *derivatives = scored.sum(_sums, shift, problem.outcome, RIDGE * unit, problem.softmax).terms
        if not loss <= lowest + _ROUNDING * (abs(lowest) + unit):
            if lowest == np.inf:
                return None
            length, radius = length / 2, radius / 2
            shift = previous.moved(step, length)
            continue
        step = _newton_step(*derivatives, longest=radius)
        previous, lowest, length, radius = shift, loss, 1.0, max(2 * radius, _FIRST_RADIUS)
        shift = previous.moved(step, length)
        size = max(np.abs(step.intercepts).max(), np.abs(step.slopes).max(initial=0))
        gain = -np.vdot(derivatives[0], step.intercepts) - np.vdot(derivatives[1], step.slopes)
        if problem.quadratic or size < precision or gain < max(precision**4 / 100, EPSILON) * unit:
            return shift
    return None


def _sums(scored: tuple[Rows, Floats], shift: Shift, outcome: Outcome, ridge: float, softmax: bool) -> Sums:
    """The loss; its gradient by the intercepts (m, s) and the slopes (q, s); and the three blocks of its curvature."""
    rows, scores = scored
    (m, s), q = shift.intercepts.shape, len(shift.slopes)

    def of_block(block: slice) -> Sums:
        y, codes, anchors, weights = rows.y[block], rows.codes[block], rows.anchors[block], rows.weights[block, None]
        shifts = shift.of(rows, block)
        shifted = scores[block] + shifts
        gradient, diagonal = outcome.derivatives(y, shifted)
        loss = outcome.negative_log_likelihood(y, shifted) @ weights + ridge / 2 * np.vdot(shifts, weights * shifts)
        gradient, diagonal = gradient + ridge * shifts, diagonal + ridge

        design = np.hstack([weights, weights * anchors]) if q else weights
        by_environment, by_anchor = np.zeros((m, s, 1 + q, s)), np.zeros((q, s, q, s))
        if softmax:  # a row's curvature is diag(p) − ppᵀ, of which the outcome gives the diagonal
            probabilities = outcome.inverse_link(shifted)
            diagonal += probabilities**2
            weighted = (design[:, :, None] * probabilities[:, None, :]).reshape(len(y), -1)
            by_environment -= products_by_code(codes, probabilities, weighted, m).reshape(by_environment.shape)
            by_anchor -= (weighted[:, s:].T @ (weighted[:, s:] / weights)).reshape(by_anchor.shape)
        own = products_by_code(codes, diagonal, design, m)
        for k in range(s):
            by_environment[:, k, :, k] += own[:, k]
            by_anchor[:, k, :, k] += (anchors.T * diagonal[:, k]) @ design[:, 1:]
        gradients = products_by_code(codes, gradient, weights, m)[:, :, 0], design[:, 1:].T @ gradient
        mixed = by_environment[:, :, 1:].reshape(m, s, q * s)
        return Sums((loss[0], *gradients, by_environment[:, :, 0], mixed, by_anchor.reshape(q * s, q * s)))

    return sum_blocks(of_block, len(scores), 8 * s * (1 + q))


def _newton_step(
    by_intercept: Floats, by_slope: Floats, own: Floats, mixed: Floats, among_slopes: Floats, *, longest: float
) -> Shift:
    """Eliminate the environments' intercepts, which do not meet each other, and solve for the slopes.

    Damping in proportion to the gradient bounds a step by about `longest`, and fades as the minimum nears.
    """
    damping = np.abs(by_intercept).max(axis=1) / longest + ~own.any(axis=(1, 2))  # a sample may lack an environment
    own = own + damping[:, None, None] * np.eye(own.shape[1])
    solved = np.linalg.solve(own, np.concatenate([by_intercept[:, :, None], mixed], axis=2))
    slopes = np.zeros(by_slope.size)
    if by_slope.size:
        eliminated = np.tensordot(mixed, solved, axes=([0, 1], [0, 1]))
        gradient = by_slope.ravel() - eliminated[:, 0]
        # Anchors may repeat each other or the environments, and then only rounding is left of their curvature.
        least = np.abs(gradient).max() / longest + 1e-13 * among_slopes.diagonal().max() or 1
        slopes -= np.linalg.solve(among_slopes - eliminated[:, 1:] + least * np.eye(len(slopes)), gradient)
    return Shift(-solved[:, :, 0] - solved[:, :, 1:] @ slopes, slopes.reshape(by_slope.shape))

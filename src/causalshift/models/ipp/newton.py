"""A local minimum of the IPP objective, by Newton's method with a line search.

The Hessian costs many times what a gradient does. It is therefore carried from step to step and from one λ to
the next with rank-one corrections, and computed afresh only when progress slows.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from causalshift.base.arrays import Floats
from causalshift.base.errors import ConvergenceError
from causalshift.models.ipp.problem import Point, Problem

MOST_STEPS = 300
_COLLAPSED = np.log(1e-7)  # a scale this far below the pooled residuals' is on its way to 0
_LONGEST_STEP = 3.0


@dataclass(frozen=True)
class Minimum:
    """A point, with the estimate of `Problem.risk_curvature` there, if any, for the next solve to start from."""

    point: Point
    curvature: Floats | None = None


def minimise(problem: Problem, penalty: float, start: Minimum) -> Minimum:
    """Descend from `start` to a local minimum at this λ, or raise a ConvergenceError."""
    point, curvature = start.point, start.curvature
    value = problem.value(point, penalty)
    previous = np.inf  # the decrease that the last step predicted
    fresh = False  # whether the curvature was computed at this very point
    for _ in range(MOST_STEPS):
        if curvature is None:
            curvature, fresh = problem.risk_curvature(point, penalty), True
        gradient = problem.gradient(point, penalty)
        hessian = curvature + problem.variance_curvature(point, penalty)
        if not (np.isfinite(hessian).all() and np.isfinite(gradient).all()):
            break
        _, step, indefinite = lapack.dposv(hessian, -gradient)
        decrease = -float(gradient @ step)
        tolerance = problem.tolerance * max(1, abs(value))
        if not indefinite and decrease <= tolerance:
            return Minimum(point, curvature)
        if not fresh and (indefinite or decrease > 0.3 * previous):
            curvature = None
            continue
        if indefinite:
            step, saddle = _downhill(hessian, gradient)
            decrease = -float(gradient @ step)
            if decrease <= tolerance and not saddle:
                return Minimum(point)

        moved = _line_search(problem, penalty, point, step, value=value, decrease=decrease)
        if moved is None:
            if not fresh:
                curvature = None
                continue
            if decrease <= 1e-9 * max(1, abs(value)):  # rounding in the objective hides what is left
                return Minimum(point)
            break
        if moved.sums.lowest < _COLLAPSED + np.log(problem.residual / problem.coordinates.unit):
            raise ConvergenceError(
                f"IPP has no minimum at penalty={penalty:g}: it can fit some rows exactly and shrink their spread "
                "to 0. A rare category, a tiny environment or many equal responses cause this. Set alpha above 0, "
                "name fewer scale_features, or drop those rows."
            )
        curvature = _corrected(problem, penalty, curvature, point, moved)
        point, value, previous, fresh = moved, problem.value(moved, penalty), decrease, False
    raise ConvergenceError(
        f"IPP did not converge at penalty={penalty:g}. Look for extreme values in X and y, set alpha above 0, "
        "or lower the penalty."
    )


def _downhill(hessian: Floats, gradient: Floats) -> tuple[Floats, bool]:
    """A step for an indefinite Hessian, and whether it has real negative curvature."""
    values, vectors = np.linalg.eigh(hessian)
    along = -(gradient @ vectors) / np.maximum(np.abs(values), 1e-8)
    saddle = bool(values[0] < -1e-6)
    if saddle:  # the gradient alone would never leave a saddle point
        along[0] = np.copysign(max(abs(along[0]), 0.01), along[0])
    return vectors @ along, saddle


def _line_search(
    problem: Problem, penalty: float, point: Point, step: Floats, *, value: float, decrease: float
) -> Point | None:
    """The first of ever shorter steps that lowers `value` by a share of the predicted `decrease`, or None."""
    length = min(1, _LONGEST_STEP / float(np.linalg.norm(step)))
    for _ in range(30):
        trial = problem.at(point.position + length * step)
        if problem.value(trial, penalty) < value - 1e-4 * length * decrease:
            return trial
        length /= 3
    return None


def _corrected(problem: Problem, penalty: float, curvature: Floats, old: Point, new: Point) -> Floats:
    """The symmetric rank-one update, which allows an indefinite result."""
    step = new.position - old.position
    change = problem.weights(new, penalty) @ (new.gradients - old.gradients)[problem.active]
    error = change + (problem.ridge * (problem.basis @ step)) @ problem.basis - curvature @ step
    overlap = float(error @ step)
    if abs(overlap) <= 1e-2 * np.sqrt((error @ error) * (step @ step)):
        return curvature
    return curvature + np.outer(error, error / overlap)

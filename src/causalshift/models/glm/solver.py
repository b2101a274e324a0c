"""Minimise L + (γ − 1)(L − L₀) + (α/2)‖b‖², by L-BFGS on top of a Gauss-Newton matrix that is seldom renewed."""

from collections import deque
from typing import Any

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from causalshift.base.arrays import Floats
from causalshift.base.errors import ConvergenceError
from causalshift.base.threads import blas_for
from causalshift.models.glm.objective import Curvature, Point, curvature_at, evaluate
from causalshift.models.glm.problem import Line, Problem
from causalshift.models.glm.shift import Shift, refit_intercept

# Tolerances, on the mean square of the change in the raw scores that the next step would bring.
TIGHT, LOOSE = 1e-12, 1e-6
_LEAST_RIDGE = 1e-10  # in the problem's unit, on the intercepts too: keeps separable and absent classes finite
_MOST_STEPS = 1000
_MOST_TRIALS = 12
_MEMORY = 30
_FIRST_RADIUS = 5.0
_FINEST_PRECISION = 1e-5


class NewtonSolver:
    """Fits of one problem at any γ and α. Each starts from the last one's coefficients and curvature."""

    def __init__(self, problem: Problem, tolerance: float = TIGHT) -> None:
        self.problem = problem
        self._tolerance = tolerance * problem.unit
        self._precision = tolerance**0.25  # a Newton step of this length leaves an error of its square
        self._theta, self._shift = problem.start(), Shift.none(problem)
        self._point: Point | None = None
        self._curvature: Curvature | None = None
        self._ridge = np.zeros((1 + problem.width, 1))

    def continued(self, problem: Problem) -> "NewtonSolver":
        """A solver for a problem with the same columns, such as all rows after a sample, that starts from here."""
        solver = NewtonSolver(problem)
        solver._resume(self._theta, self._shift, self._curvature)
        return solver

    def _resume(self, theta: Floats, shift: Shift, curvature: Curvature | None) -> None:
        self._theta, self._shift, self._curvature = theta, shift, curvature

    def renew_curvature(self) -> None:
        """Compute the Gauss-Newton matrix where the last fit ended."""
        if self._point is not None:
            self._curvature = curvature_at(self.problem, self._point)

    def solve(self, gamma: float, alpha: float) -> Line:
        """The minimiser, in the user's units."""
        problem = self.problem
        self._ridge[:] = _LEAST_RIDGE * problem.unit
        self._ridge[1:] += alpha
        with blas_for(problem.width // 2):
            if self._point is None or self._point.gamma != gamma:
                self._point = self._first_point(gamma)
            if self._curvature is None or not self._curvature.serves(gamma):
                self._curvature = curvature_at(problem, self._point)
            if problem.quadratic:
                theta = self._point.theta + self._direction(self._point, self._factors(self._curvature, gamma), deque())
            else:
                theta = self._descend(self._point, self._curvature)
            if gamma < 1:
                theta = refit_intercept(problem, theta, self._precision)
            return problem.line(self._centred(theta))

    def _first_point(self, gamma: float) -> Point:
        point = evaluate(self.problem, self._centred(self._theta), gamma, self._shift, self._precision)
        if np.isfinite(point.value):
            return point
        start = self._centred(self.problem.start())  # a fit to a sample can be wild on other rows
        return evaluate(self.problem, start, gamma, Shift.none(self.problem), self._precision)

    def _descend(self, point: Point, curvature: Curvature) -> Floats:
        """Step until the next step is negligible, and return where that one leads."""
        pairs: deque[tuple[Floats, Floats]] = deque(maxlen=_MEMORY)
        factors = self._factors(curvature, point.gamma)
        patience = 4 + self.problem.width / 50  # steps that cost about as much as a new matrix
        age, fresh = 0.0, False
        for _ in range(_MOST_STEPS):
            direction = self._direction(point, factors, pairs)
            gain = -float(np.vdot(direction, self._gradient(point)))
            self._point, self._theta, self._shift = point, point.theta, point.shift
            if gain <= self._tolerance and np.isfinite(point.value):
                return point.theta + direction
            found, whole_step = self._search(point, direction, gain)
            if found is None and fresh and self._precision <= _FINEST_PRECISION:
                break
            if found is None:  # γ magnifies what the search for a left undone, and that may have misled the step
                self._precision = max(self._precision / 10, _FINEST_PRECISION)
                point = evaluate(self.problem, point.theta, point.gamma, point.shift, self._precision)
            else:
                step, change = found.theta - point.theta, self._gradient(found) - self._gradient(point)
                if np.vdot(step, change) > 0:  # it need not be, since past γ = 1 the objective need not be convex
                    pairs.append((step, change))
                point = found
            age, fresh = age + (1 if whole_step else 3), False
            if found is None or age >= patience:
                self._curvature = curvature_at(self.problem, point)
                factors = self._factors(self._curvature, point.gamma)
                pairs.clear()
                age, fresh, patience = 0, True, min(1.3 * patience, 2 * _MEMORY)
        if np.isfinite(point.value) and gain <= LOOSE * self.problem.unit * max(point.gamma, 1):
            return point.theta  # rounding hides what is left to gain
        raise ConvergenceError(f"The fit at gamma={point.gamma:g} did not converge. Raise alpha, or lower gamma.")

    def _search(self, point: Point, direction: Floats, gain: float) -> tuple[Point | None, bool]:
        """A lower point along the direction, if there is one, and whether the first trial found it."""
        value = self._value(point)
        rounding = 1e-10 * (abs(value) + self.problem.unit) * max(point.gamma, 1)
        radius = max(_FIRST_RADIUS, float(np.abs(point.theta[1:]).max(initial=0)))
        length = min(1, radius / float(np.abs(direction).max(initial=radius)))
        for trial in range(_MOST_TRIALS):
            found = evaluate(self.problem, point.theta + length * direction, point.gamma, point.shift, self._precision)
            rise = self._value(found) - value
            # Where rounding hides the fall in value, the slope still shows it (Hager and Zhang 2005).
            flatter = rise <= rounding and np.vdot(direction, self._gradient(found)) <= 0.8 * gain
            if rise <= -1e-4 * length * gain or flatter:
                return found, trial == 0
            lowest = gain * length / (2 * (rise + gain * length))  # of the parabola through both points
            length *= min(lowest, 0.5) if lowest > 0.1 else 0.1
        return None, False

    def _value(self, point: Point) -> float:
        return point.value + float(np.vdot(point.theta, self._ridge * point.theta)) / 2

    def _gradient(self, point: Point) -> Floats:
        return point.gradient + self._ridge * point.theta

    def _centred(self, theta: Floats) -> Floats:
        """Of all coefficients that give the same probabilities, the smallest."""
        return theta - theta.mean(axis=1, keepdims=True) if self.problem.softmax else theta

    def _factors(self, curvature: Curvature, gamma: float) -> list[Any]:
        """The Cholesky factor of each raw score's matrix, with the ridge and room for rounding."""
        matrices, diagonal = curvature.matrices(gamma), np.arange(len(self._ridge))
        rounding = 1e-12 * np.maximum(matrices[:, diagonal, diagonal], curvature.whole[:, diagonal, diagonal])
        matrices[:, diagonal, diagonal] += self._ridge[:, 0] + rounding
        return [cho_factor(matrix, check_finite=False) for matrix in matrices]

    def _direction(self, point: Point, factors: list[Any], pairs: deque[tuple[Floats, Floats]]) -> Floats:
        """The two-loop recursion of L-BFGS (Nocedal and Wright 2006, algorithm 7.4)."""
        direction, shares = -self._gradient(point), []
        for step, change in reversed(pairs):
            shares.append(np.vdot(step, direction) / np.vdot(step, change))
            direction -= shares[-1] * change
        pieces = zip(factors, np.split(direction, len(factors), axis=1), strict=True)
        direction = self._centred(np.hstack([cho_solve(factor, piece, check_finite=False) for factor, piece in pieces]))
        for (step, change), share in zip(pairs, reversed(shares), strict=True):
            direction += (share - np.vdot(change, direction) / np.vdot(step, change)) * step
        return direction

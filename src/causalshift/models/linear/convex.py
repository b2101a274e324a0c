"""Damped Newton steps on a smooth convex function."""

from collections.abc import Callable

import numpy as np

from causalshift.base.arrays import Floats
from causalshift.base.errors import ConvergenceError

# The value at a point, and a function that gives the gradient and the Hessian there.
Local = tuple[float, Callable[[], tuple[Floats, Floats]]]


def minimise_convex(function: Callable[[Floats], Local], point: Floats, tolerance: float, remedy: str) -> Floats:
    """Stops once a full step would gain less than `tolerance`. The value may be infinite outside the domain.

    `remedy` is what the user can do if it never does.
    """
    value, derivatives = function(point)
    for _ in range(200):
        gradient, hessian = derivatives()
        step = np.linalg.solve(hessian + np.diag(1e-13 * np.diag(hessian) + 1e-12), -gradient)
        gain, length = -float(gradient @ step), 1.0
        if gain <= tolerance:
            return point
        while not (trial := function(point + length * step))[0] < value - 0.01 * length * gain:
            length /= 2
            if length * gain < 1e-15 * max(abs(value), 1):  # what is left is below rounding
                return point
        point, (value, derivatives) = point + length * step, trial
    raise ConvergenceError(f"The solver did not converge. Look for extreme values, or {remedy}.")

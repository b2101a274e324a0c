"""Newton's method for a generalised linear model with an offset, a ridge penalty and few enough columns to be dense."""

from collections.abc import Callable, Sequence

import numpy as np

from causalshift.base.arrays import Floats, Reals

_MOST_STEPS = 50


def fit_small_glm(
    derivatives: Callable[[Reals], tuple[Reals, Reals]],
    offset: Reals,
    designs: Sequence[Floats],
    *,
    tolerance: float,
    ridge: float = 0,
) -> tuple[list[Floats], Reals]:
    """Minimise loss(scores) + ridge · |coef|² / 2, where score j is offset[:, j] + designs[j] @ coef[j].

    `derivatives` gives the loss's gradient and the diagonal of its curvature at some raw scores, all (n, s). Several
    scores are those of a softmax. Returns each score's coefficients and the scores, once no coefficient moves by
    `tolerance`.
    """
    coefs, scores = [np.zeros(design.shape[1]) for design in designs], offset.copy(order="F")
    damping = 1 if len(designs) == 1 else 0.5  # a softmax's curvature is at most twice its diagonal
    for _ in range(_MOST_STEPS):
        gradient, curvature = derivatives(scores)
        longest = 0.0
        for j, (design, coef) in enumerate(zip(designs, coefs, strict=True)):
            hessian = (design.T * curvature[:, j]) @ design + (ridge + 1e-12) * np.eye(len(coef))
            step = -np.linalg.solve(hessian, gradient[:, j] @ design + ridge * coef)
            length = np.abs(step).max()
            coef += damping * step / max(length, 1)  # far from the minimum, a whole step can overshoot
            scores[:, j] = offset[:, j] + design @ coef
            longest = max(longest, length)
        if longest < tolerance:
            break
    return coefs, scores

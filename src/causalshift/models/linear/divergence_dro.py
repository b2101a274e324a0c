"""Divergence DRO: the line with the smallest worst MSE over reweightings of the rows."""

from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np
from scipy.special import expit

from causalshift.base.arrays import Floats
from causalshift.base.threads import blocks
from causalshift.data.matrix import Matrix
from causalshift.models.linear.convex import Local, minimise_convex
from causalshift.models.linear.pooled import Pooled


def whitened_rows(pooled: Pooled, joint: Matrix) -> Floats:
    """(r + 2, n): 1, whitened x and the least-squares residual of each row."""
    transform = pooled.transform
    rows = np.ones((transform.shape[1] + 1, joint.length))
    for part in blocks(0, joint.length, joint.block_rows):
        rows[1:, part] = transform.T @ (joint.take(part) - pooled.objective.center).T
    return rows


def divergence_dro(
    rows: Floats, shares: Floats, radii: Iterable[float], divergence: str, tolerance: float
) -> Iterator[Floats]:
    """θ at each of the rising radii: the minimiser of the worst reweighted MSE, through its dual in a threshold η.

    "chi2": η + √((1 + radius)·E(loss − η)₊²).   "cvar": η + (1 + radius)·E(loss − η)₊, with the corner smoothed.
    """
    if not shares.all():
        rows, shares = rows.compress(shares > 0, axis=1), shares[shares > 0]
    design, response = rows[:-1], rows[-1]

    def dual(radius: float, softness: float, point: Floats) -> Local:
        residual = response - point[:-1] @ design
        excess = residual**2 - point[-1]
        if softness:
            total, factor, bend = softness * shares @ np.logaddexp(0, excess / softness), 1 + radius, 0.0
            value = factor * total
        else:
            excess = np.maximum(excess, 0)
            total = max(shares @ excess**2, 1e-300)
            value = np.sqrt((1 + radius) * total)
            factor, bend = value / total / 2, -0.5 / total

        def derivatives() -> tuple[Floats, Floats]:
            first = expit(excess / softness) if softness else 2 * excess
            second = shares * (first * (1 - first) / softness if softness else 2 * (excess > 0))
            first *= shares
            gradient, mixed = -np.append(2 * design @ (first * residual), first.sum()), 2 * design @ (second * residual)
            weights, inner = 4 * second * residual**2 + 2 * first, np.zeros((len(design),) * 2)
            for part in blocks(0, len(weights), 8192):
                scaled = design[:, part] * np.sqrt(weights[part])
                inner += scaled @ scaled.T
            hessian = np.block([[inner, mixed[:, None]], [mixed, second.sum()]]) + bend * np.outer(gradient, gradient)
            return factor * gradient + np.eye(len(point))[-1], factor * hessian

        return float(point[-1] + value), derivatives

    point = np.zeros(len(design) + 1)
    for radius in radii:
        if not radius:
            point[:-1] = np.linalg.lstsq((design * shares) @ design.T, design @ (shares * response), rcond=1e-12)[0]
            yield point[:-1].copy()
            continue
        if divergence == "chi2":  # η alone is cheap to place, and saves most of the steps
            losses = (response - point[:-1] @ design) ** 2
            point[-1] = _threshold(losses, shares, radius)
        for softness in [0] if divergence == "chi2" else 0.1 ** np.arange(7):
            enough = max(tolerance, 1e-4 * softness)
            point = minimise_convex(partial(dual, radius, softness), point, enough, remedy="use a smaller radius")
        yield point[:-1].copy()


def _threshold(losses: Floats, shares: Floats, radius: float) -> float:
    """Near the best η for these losses: three Newton steps, from where it would be if no weight were 0."""
    mean = float(shares @ losses)
    threshold = mean - float(np.sqrt(shares @ (losses - mean) ** 2 / radius))
    for _ in range(3):
        excess = np.maximum(losses - threshold, 0)
        active, first, second = (float(shares @ values) for values in (excess > 0, excess, excess**2))
        if active * second <= first**2 * (1 + 1e-9):
            break
        step = (first - np.sqrt(second / (1 + radius))) / (active - first**2 / second)
        threshold += min(step, float(excess.max()) / 2)
    return threshold

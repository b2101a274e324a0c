"""Group DRO: the line with the smallest worst risk over the environments."""

from functools import partial

import numpy as np

from causalshift.base.arrays import Floats
from causalshift.models.linear.convex import Local, minimise_convex
from causalshift.models.linear.moments import Moments
from causalshift.models.linear.pooled import Pooled

_ADDED = 50  # environments that join the working set at a time


def group_dro(moments: Moments) -> Floats:
    """Minimise maxₑ Rₑ, on a working set of the worst environments that grows until no other is worse.

    Few environments decide the answer, and thousands of others would slow a barrier's Newton steps to a crawl.
    """
    pooled, count = Pooled.of(moments), len(moments.labels)
    transform = pooled.transform
    means = np.column_stack([np.ones(count), (moments.means - pooled.objective.center) @ transform])
    second = means[:, :, None] * means[:, None, :]  # of (1, whitened x, residual)
    second[:, 1:, 1:] += transform.T @ moments.covariances @ transform

    theta, working = np.zeros(len(transform.T)), np.zeros(count, bool)
    while True:
        v = np.append(-theta, 1)
        risks = second @ v @ v
        worse = np.flatnonzero(risks > risks[working].max(initial=-np.inf))
        if not len(worse):
            return pooled.line(theta)
        working[worse[np.argsort(-risks[worse])[:_ADDED]]] = True
        theta = _minimax(second[working])


def _minimax(second: Floats) -> Floats:
    """θ with the smallest bound t on all risks vᵀ·second[e]·v, where v = (−θ, 1), by a logarithmic barrier."""
    count, side = second.shape[:2]

    def barrier(sharpness: float, point: Floats) -> Local:
        v = np.append(-point[:-1], 1)
        half_gradients = second @ v
        slack = point[-1] - half_gradients @ v

        def derivatives() -> tuple[Floats, Floats]:
            slopes = np.column_stack([2 * half_gradients[:, :-1], np.ones(count)]) / slack[:, None]  # of log(slack)
            gradient, hessian = -slopes.sum(axis=0), slopes.T @ slopes
            hessian[:-1, :-1] += 2 * np.tensordot(1 / slack, second, 1)[:-1, :-1]
            return gradient / sharpness + np.eye(len(point))[-1], hessian / sharpness

        return (point[-1] - np.log(slack).sum() / sharpness if slack.min() > 0 else np.inf), derivatives

    point = np.append(np.zeros(side - 1), 2 * second[:, -1, -1].max() + 1)
    for gap in point[-1] * 0.1 ** np.arange(11):  # bounds the distance to the minimum
        point = minimise_convex(
            partial(barrier, count / gap), point, 0.01 * gap / count, remedy="merge small environments"
        )
    return point[:-1]

"""Group DRO: the line with the smallest worst risk over the environments."""

from functools import partial

import numpy as np

from causalshift.base.arrays import Floats
from causalshift.linear.convex import Local, minimise_convex
from causalshift.linear.moments import Moments
from causalshift.linear.pooled import Pooled


def group_dro(moments: Moments) -> Floats:
    """Minimise maxₑ Rₑ: the smallest bound t on all risks, by a logarithmic barrier."""
    pooled, count = Pooled.of(moments), len(moments.labels)
    transform = pooled.transform
    means = np.column_stack([np.ones(count), (moments.means - pooled.objective.center) @ transform])
    second = means[:, :, None] * means[:, None, :]  # of (1, whitened x, residual)
    second[:, 1:, 1:] += transform.T @ moments.covariances @ transform

    def barrier(sharpness: float, point: Floats) -> Local:
        v = np.append(-point[:-1], 1)
        pulls = second @ v
        slack = point[-1] - pulls @ v

        def derivatives() -> tuple[Floats, Floats]:
            slopes = np.column_stack([2 * pulls[:, :-1], np.ones(count)]) / slack[:, None]  # of log(slack)
            gradient, hessian = -slopes.sum(axis=0), slopes.T @ slopes
            hessian[:-1, :-1] += 2 * np.tensordot(1 / slack, second, 1)[:-1, :-1]
            return gradient / sharpness + np.eye(len(point))[-1], hessian / sharpness

        return (point[-1] - np.log(slack).sum() / sharpness if slack.min() > 0 else np.inf), derivatives

    point = np.append(np.zeros(len(transform.T)), 2 * second[:, -1, -1].max() + 1)
    for gap in point[-1] * 0.1 ** np.arange(11):  # bounds the distance to the minimum
        point = minimise_convex(partial(barrier, count / gap), point, 0.01 * gap / count)
    return pooled.line(point[:-1])

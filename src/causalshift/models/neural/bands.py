"""Bands for DIV's interventional mean."""

import numpy as np
from scipy.special import ndtri, stdtrit

from causalshift.base.arrays import Floats


def band(member_means: Floats, errors: Floats, level: float) -> Floats:
    """The ends (n, k, 2), from each member's mean (n, k, members) and independent normal errors (n, k, count).

    Members see the rows under different weights, so that their variance stands for that of the networks' part. It comes
    from few members, and so takes Student's quantile.
    """
    members, upper = member_means.shape[-1], (1 + level) / 2
    squares = ndtri(upper) ** 2 * (errors**2).sum(axis=-1)
    if members > 1:
        squares = squares + stdtrit(members - 1, upper) ** 2 * member_means.var(axis=-1, ddof=1)
    return member_means.mean(axis=-1)[..., None] + np.sqrt(squares)[..., None] * [-1, 1]

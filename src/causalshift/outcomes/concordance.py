"""Harrell's concordance, in n log² n steps."""

import numpy as np

from causalshift.base.arrays import Floats, Integers
from causalshift.outcomes.metrics import LEAST_EVENT_ERROR, Estimate


def concordance(times: Floats, events: Floats, risks: Floats, weights: Floats) -> Estimate:
    """Of the pairs in which one row had the event while the other was still followed, the share with risks in order.

    Tied risks count half. Two events at one time are no pair, and a row censored at that time outlived the event. The
    standard error is the infinitesimal jackknife's.
    """
    exits = np.unique(np.unique(times, return_inverse=True)[1] * 2 + (events == 0), return_inverse=True)[1]
    ranks = np.unique(risks, return_inverse=True)[1]
    as_first = events * _later_and_lower(exits, ranks, weights)
    as_second = _later_and_lower(exits.max() - exits, ranks.max() - ranks, weights * events)
    pairs, concordant = weights * (as_first + as_second)
    if not pairs.any():
        return Estimate(np.nan, np.nan)
    value = float(np.clip(concordant.sum() / pairs.sum(), 0, 1))
    error = float(2 * np.linalg.norm(concordant - value * pairs) / pairs.sum())
    return Estimate(value, max(error, LEAST_EVENT_ERROR / 2 / events.sum()))


def _later_and_lower(exits: Integers, ranks: Integers, weights: Floats) -> Floats:
    """For each row (2, n): the weight of the rows that exit later, and of those with a lower rank, ties counting half.

    A later exit differs first in one bit, which it has and the row's own lacks. So there is one sorted search a bit.
    """
    sums, size = np.zeros((2, len(exits))), int(ranks.max()) + 1
    for bit in range(int(exits.max()).bit_length()):
        blocks = (exits >> (bit + 1)) * size
        order = np.argsort(blocks + ranks)
        later = (exits[order] >> bit) & 1 == 1
        asking, keys = order[~later], (blocks + ranks)[order[later]]
        below = np.append(0, np.cumsum(weights[order[later]]))
        start, lower, equal, stop = (
            below[np.searchsorted(keys, blocks[asking] + rank)] for rank in (0, ranks[asking], ranks[asking] + 1, size)
        )
        sums[:, asking] += [stop - start, (lower + equal) / 2 - start]
    return sums

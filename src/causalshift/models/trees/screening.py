"""Which columns trees may split on, where a table has too many to search: sure independence screening."""

import numpy as np
from scipy import sparse, stats

from causalshift.base.arrays import Integers
from causalshift.base.threads import blocks
from causalshift.models.trees.problem import TreeProblem

_SEARCHED, _FEWEST_SEARCHED = 1000, 60  # each raw score takes trees of its own, so they share the first number
_BLOCK_COLUMNS = 500


def screened_columns(problem: TreeProblem, rows: Integers | slice) -> Integers:
    """All columns or, where they outnumber the rows, the categorical ones and those that correlate most with y.

    Only `rows` are looked at, and never a held-out fold. Responses take turns, so that each has its best columns.
    """
    design, count = problem.design, max(_SEARCHED // problem.loss.width, _FEWEST_SEARCHED)
    if len(design.levels) <= max(count, len(design)):
        return np.arange(len(design.levels))
    y = problem.y[rows]
    weights = np.ones(len(y)) if problem.weights is None else problem.weights[rows]
    weighted_y = weights[:, None] * (y - np.average(y, axis=0, weights=weights))
    strengths = []
    for block in blocks(0, len(design.levels), _BLOCK_COLUMNS):
        values = design.values[:, block][rows]
        X = np.ma.masked_invalid(values.toarray() if sparse.issparse(values) else values)
        centred = np.ma.filled(X - np.ma.average(X, axis=0, weights=weights), 0)
        spread = np.sqrt(weights @ centred**2)
        strengths.append(np.abs(centred.T @ weighted_y) / np.where(spread > 0, spread, np.inf)[:, None])
    turns = stats.rankdata(-np.concatenate(strengths), axis=0).min(axis=1)
    return np.union1d(np.argsort(turns, kind="stable")[:count], np.flatnonzero(design.levels))

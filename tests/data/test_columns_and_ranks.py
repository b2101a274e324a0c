"""Column statistics and the rank transform, against NumPy and exact answers."""

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import ndtri

from causalshift.data.column_statistics import column_statistics
from causalshift.data.ranks import LEVELS, RankTransform


def test_merged_statistics_are_those_of_all_rows_despite_gaps_and_a_large_offset():
    rng = np.random.default_rng(0)
    values, weights = rng.normal(size=(100, 3)) + np.array([0, 1e9, 0]), rng.uniform(1, 2, 100)
    values[:40, 2] = np.nan
    merged = column_statistics(values[:30], weights[:30]) + column_statistics(values[30:], weights[30:])
    masked = np.ma.masked_invalid(values)
    mean = np.ma.average(masked, axis=0, weights=weights)
    assert_array_equal(merged.rows, [100, 100, 60])
    assert_allclose(merged.mean, mean)
    assert_allclose(merged.variance, np.ma.average((masked - mean) ** 2, axis=0, weights=weights), rtol=1e-6)


def test_normal_scores_undo_a_monotone_map_and_ties_share_a_score():
    normal = ndtri(np.arange(0.5, 2000) / 2000)
    transform = RankTransform.fit(np.column_stack([np.exp(normal), normal > 0.1]), ndtri(LEVELS))
    scores = transform.apply(np.array([[np.exp(-1), 0], [np.exp(0.5), 1], [1e9, np.nan]]))
    assert_allclose(scores[:, 0], [-1, 0.5, ndtri(0.99)], atol=0.01)
    assert_allclose(scores[:, 1], [ndtri(LEVELS[:18]).mean(), ndtri(LEVELS[18:]).mean(), np.nan])
    assert_allclose(transform.invert(0, scores[:2, 0]), np.exp([-1, 0.5]))

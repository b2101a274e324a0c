import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from causalshift.base.disclosure import microaggregated, pooled_if_small, quantile_groups, smoothed_scores


def test_values_become_the_means_of_runs_of_five():
    values = np.array([9, np.nan, 0, 8, 1, 7, 2, 6, 3, 5, 4])
    assert_array_equal(microaggregated(values), [7, np.nan, 2, 7, 2, 7, 2, 7, 2, 7, 2])
    assert_array_equal(microaggregated(np.full(23, 0.1)), 0.1)


@pytest.mark.parametrize("rows", range(5, 40))
def test_no_run_or_group_has_under_five_rows(rows):
    values = np.random.default_rng(rows).normal(size=rows)
    assert np.unique(microaggregated(values), return_counts=True)[1].min() >= 5
    for each in (values, values.round()):
        groups = quantile_groups(each, 10)
        assert np.bincount(groups).min() >= 5
        assert (np.diff(groups[np.argsort(each)]) >= 0).all()


@pytest.mark.parametrize("law", [stats.halfnorm(), stats.halfcauchy(), stats.uniform()], ids=lambda law: law.dist.name)
@pytest.mark.parametrize("rows", [9, 19, 49, 99])
def test_smoothed_scores_cover_and_are_none_of_the_scores(law, rows):
    samples = law.rvs((300, rows), random_state=0)
    smoothed = np.array([smoothed_scores(each) for each in samples])
    assert not np.isin(smoothed, samples).any()
    assert (smoothed.max(axis=1) >= samples.max(axis=1)).all()
    radii = np.sort(smoothed)[:, (rows + 1) * 9 // 10 - 1]
    assert law.cdf(radii).mean() > 0.895
    assert rows < 99 or law.cdf(radii).mean() < 0.915


def test_a_common_score_stays():
    scores = np.append(np.zeros(12), np.linspace(0.5, 1, 9))
    assert_array_equal(smoothed_scores(scores)[:12], 0)


def test_small_environments_share_their_figures():
    assert_allclose(pooled_if_small(np.array([1.0, 7, 6, 9]), [2, 50, 3, 5]), [4, 7, 4, 9])
    assert_allclose(pooled_if_small(np.array([10.0, 7, 0]), [1, 50, 9]), [1, 7, 1])

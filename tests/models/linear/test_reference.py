"""The automatic reference allows for sampling noise."""

import numpy as np
import pytest

from causalshift import DRIG


def wins(columns, rows, spread, small=1):
    """In how many of 30 draws one of the `small` sites is chosen over nine sites of 2,000 rows with spread 1."""
    count = 0
    for seed in range(1000, 1030):
        rng, e = np.random.default_rng(seed), np.repeat(np.arange(small + 9), [rows] * small + [2000] * 9)
        X = rng.normal(size=(len(e), columns)) * np.where(e < small, spread, 1)[:, None]
        X += rng.normal(size=(small + 9, columns))[e]
        count += DRIG(1).fit(X, rng.normal(size=len(e)), environment=e).reference_ < small
    return count


@pytest.mark.parametrize(("columns", "rows", "small"), [(1, 8, 1), (2, 8, 1), (3, 8, 1), (2, 30, 1), (2, 8, 40)])
def test_a_small_site_does_not_win_by_luck(columns, rows, small):
    assert wins(columns, rows, 1, small) <= 1


@pytest.mark.parametrize(("columns", "rows", "spread"), [(2, 8, 0.15), (3, 30, 0.5), (3, 100, 0.7)])
def test_a_small_site_that_varies_least_is_found(columns, rows, spread):
    assert wins(columns, rows, spread) >= 28


def test_the_controls_of_the_single_cell_study_are_found(rpe1):
    train, _, reference = rpe1
    assert DRIG(1).fit(train.X, train.y, environment=train.environment).reference_ == reference

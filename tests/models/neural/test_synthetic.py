"""The rows that stand in for DIV's covariates: like the real ones together, and like none of them alone."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from causalshift.data.schema import Schema
from causalshift.models.neural.synthetic import synthetic_from_resample, synthetic_rows

MIXED = Schema(("a", "near a", "curve", "skewed", "mostly zero", "flag", "kind"), (None,) * 6 + (("x", "y", "z"),))


def standardised(values):
    return ((values - values.mean(axis=0)) / np.maximum(values.std(axis=0), 1e-9)).astype(np.float32)


def mixed_rows(count):
    rng = np.random.default_rng(0)
    a, noise = rng.normal(size=count), rng.normal(size=(5, count))
    kind = np.where(rng.random(count) < 0.7, np.digitize(a, [-0.5, 0.5]), rng.integers(3, size=count))
    mostly_zero = (rng.random(count) < 0.1) * np.exp(noise[3] / 2)
    numeric = [a, a + 0.3 * noise[0], a**2 + 0.3 * noise[1], np.exp(noise[2] / 2), mostly_zero, a + noise[4] > 1]
    return standardised(np.column_stack([*numeric, np.eye(3)[kind]]))


def numeric_stand_ins(rows, weights=None):
    weights = np.ones(len(rows)) if weights is None else weights
    return synthetic_rows(rows, weights, Schema.numbered("w", rows.shape[1]), 1024)


@pytest.mark.parametrize("weighted", [False, True])
def test_the_joint_distribution_is_kept(weighted):
    rows = mixed_rows(4000)
    weights = np.exp(rows[:, 0] / 2.0, dtype=float) if weighted else np.ones(len(rows))
    made = synthetic_rows(rows, weights, MIXED, 20_000)
    covariance = np.cov(rows.T, aweights=weights)
    spread = np.sqrt(np.diag(covariance))
    assert_allclose(made.mean(axis=0), np.average(rows, axis=0, weights=weights), atol=0.03)
    assert_allclose(made.std(axis=0), spread, rtol=0.05)
    assert_allclose(np.corrcoef(made.T), covariance / spread / spread[:, None], atol=0.06)
    assert np.corrcoef(made[:, 0] ** 2, made[:, 2])[0, 1] > 0.9


def test_bounds_zeros_flags_and_categories_are_kept():
    rows = mixed_rows(4000)
    made, zero = synthetic_rows(rows, np.ones(len(rows)), MIXED, 20_000), rows[:, 4].min()
    assert (made >= rows.min(axis=0)).all()
    assert (made <= rows.max(axis=0)).all()
    assert_allclose(np.mean(made[:, 4] == zero), np.mean(rows[:, 4] == zero), atol=0.01)
    assert_array_equal(np.unique(made[:, 5:], axis=0), np.unique(rows[:, 5:], axis=0))


def test_correlation_among_many_columns_is_kept():
    rng = np.random.default_rng(0)
    rows = standardised(rng.normal(size=(500, 1)) + rng.normal(size=(500, 30)))
    assert_allclose(numeric_stand_ins(rows).sum(axis=1).std(), rows.sum(axis=1).std(), rtol=0.07)


@pytest.mark.parametrize("count", [10, 30, 120, 2000])
def test_no_value_and_no_row_comes_back(count):
    rows = standardised(np.random.default_rng(count).normal(size=(count, 12)))
    made = numeric_stand_ins(rows)
    assert np.mean(made[:, None] == rows) < 1e-5  # single precision lets a mean meet a value by chance
    assert cdist(made, rows).min() > 0.5
    assert_allclose(made.mean(axis=0), 0, atol=0.12)


def test_rows_cannot_be_told_by_the_span_of_a_wide_table():
    """Linear combinations of 25 rows would lie in their span, and so confirm any guess at a row."""
    rows = standardised(np.random.default_rng(0).normal(size=(25, 100)))
    span = np.linalg.svd(numeric_stand_ins(rows), full_matrices=False)[2][:25]
    assert np.linalg.norm(rows - rows @ span.T @ span, axis=1).min() > 2


@pytest.mark.parametrize("mark", ["flag", "category", "weight"])
def test_a_mark_that_one_row_holds_does_not_lead_to_that_row(mark):
    errors = []
    for seed in range(20):
        secret, alone = standardised(np.random.default_rng(seed).normal(size=(200, 4))), np.arange(200) == 0
        if mark == "weight":
            guess = np.median(numeric_stand_ins(secret, np.where(alone, 1000.0, 1)), axis=0)
        else:
            marks, levels = ([alone], None) if mark == "flag" else ([~alone, alone], ("usual", "rare"))
            schema = Schema(tuple("abcdm"), (None,) * 4 + (levels,))
            made = synthetic_rows(standardised(np.column_stack([secret, *marks])), np.ones(200), schema, 20_000)
            guess = made[made[:, -1] > 0, :4].mean(axis=0)
        errors.append(np.linalg.norm(guess - secret[0]))
    assert min(errors) > 0.3
    assert np.mean(errors) > 1.2  # guessing the overall mean gives 1.9


def test_copies_of_one_row_in_a_resample_do_not_pass_for_several_rows():
    rng = np.random.default_rng(0)
    rows = standardised(rng.normal(size=(100, 3)))
    made = synthetic_from_resample(rows[rng.integers(100, size=1024)], 100, Schema.numbered("w", 3))
    assert not np.isin(made, rows).any()


@pytest.mark.parametrize("training_rows", [100, 5000])
def test_a_resample_of_flags_keeps_their_shares(training_rows):
    resample = standardised(np.arange(1024)[:, None] % 4 == 0)
    made = synthetic_from_resample(resample, training_rows, Schema.numbered("w", 1))
    assert_allclose(np.mean(made > 0), 0.25, atol=0.03)

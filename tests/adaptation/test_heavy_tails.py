"""The heavy-tailed prior, against a dense posterior and in environments unlike the training ones."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import causalshift as cs
from causalshift.adaptation.heavy_tails import _with_random_effect


def test_random_effects_give_the_dense_gaussian_s_likelihood():
    columns = np.random.default_rng(0).normal(size=(9, 3))
    gram, first = _with_random_effect(columns.T @ columns, np.array([0.1, 3]))
    gram, second = _with_random_effect(gram, np.array([7.0]))
    covariance = np.eye(9) + (columns[:, :2] * [3, 7]) @ columns[:, :2].T
    assert_allclose(gram[0, 0, 1, 0], columns[:, 2] @ np.linalg.solve(covariance, columns[:, 2]))
    assert_allclose(first[1] + second[1, 0], np.linalg.slogdet(covariance)[1])


def events(rng, rows, level):
    X = rng.normal(size=(rows, 2))
    chance = expit(level + 0.8 * X[:, 0])
    return X, (rng.random(rows) < chance).astype(int), chance


def test_a_site_with_more_events_is_believed_though_the_training_sites_agreed():
    rng = np.random.default_rng(0)
    X, y, _ = events(rng, 3000, -1)
    model = cs.Calibrated(cs.AnchorClassifier(1, 1e-3)).fit(X, y, environment=np.arange(3000) % 10)
    for level, least, most in ((-1, 0.95, 1.05), (-0.2, 0.95, 1.2), (1, 0.95, 1.08)):
        X, y, chance = events(rng, 1000, level)
        adapted = [cs.adapt(model, X[rows], y[rows]) for rows in np.split(np.arange(1000), 20)]
        assert least < np.mean([chance.sum() / each.predict_proba(X)[:, 1].sum() for each in adapted]) < most


@pytest.fixture(scope="module")
def rare_claims():
    """A model of a y that is 0 in nineteen rows of twenty, and some rows."""
    X, y, _ = events(np.random.default_rng(0), 4000, -3.2)
    return cs.Calibrated(cs.LeastSquares()).fit(X, y * 2.5, environment=np.arange(4000) % 10), X


def test_a_few_zeros_do_not_show_that_a_rare_event_never_happens(rare_claims):
    model, X = rare_claims
    assert cs.adapt(model, X[:10], np.zeros(10)).predict(X).mean() > 0.7 * model.predict(X).mean()


def test_the_one_event_among_zeros_is_no_outlier_but_a_code_is(rare_claims):
    model, X = rare_claims
    assert "lay far" not in cs.adapt(model, X[:50], np.append(5.0, np.zeros(49))).changes_
    assert "1 label lay far" in cs.adapt(model, X[:50], np.append(9999, np.zeros(49))).changes_

"""The trees minimise the stated objective."""

import lightgbm
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from causalshift import BoostedClassifier, BoostedRegressor
from causalshift.models.trees.gradient import AnchorGradient
from causalshift.models.trees.losses import TreeLoss
from causalshift.numerics.anchor_space import AnchorSpace
from causalshift.outcomes.choice import OUTCOMES

KINDS = ["continuous", "count", "binary", "multiclass"]


def confounded(kind, rows, seed, strength=1):
    rng = np.random.default_rng(seed)
    environment, hidden = rng.integers(10, size=rows), rng.normal(size=rows)
    X = rng.normal(size=(rows, 3))
    X[:, 0] = X[:, 0] / 2 + hidden + strength * np.linspace(-1, 1, 10)[environment]
    signal = 2 * np.tanh(X[:, 0]) + np.sin(2 * X[:, 1]) - 3 * hidden + rng.normal(0, 0.5, rows)
    y = {
        "continuous": signal,
        "count": rng.poisson(np.exp(signal / 3)),
        "binary": (signal > 0) * 1,
        "multiclass": np.digitize(signal, [-1, 1]),
    }
    return X, y[kind], environment


def model_for(kind, **settings):
    if kind in ("binary", "multiclass"):
        return BoostedClassifier(**settings)
    return BoostedRegressor(outcome=kind, **settings)


def columns_of(kind, y):
    return np.eye(3)[y] if kind == "multiclass" else y[:, None].astype(float)


def likelihood(kind, y, score):
    """Each row's negative log likelihood, and its gradient."""
    if kind == "continuous":
        return (score - y)[:, 0] ** 2 / 2, score - y
    if kind == "count":
        return (np.exp(score) - y * score)[:, 0], np.exp(score) - y
    if kind == "binary":
        return (np.logaddexp(0, score) - y * score)[:, 0], 1 / (1 + np.exp(-score)) - y
    return -(y * log_softmax(score, axis=1)).sum(axis=1), softmax(score, axis=1) - y


def objective(kind, y, score, A, gamma, weights):
    def shifted(a):
        losses, gradient = likelihood(kind, y, score + A @ a.reshape(A.shape[1], -1))
        return weights @ losses / len(y), ((A.T * weights) @ gradient).ravel() / len(y)

    zero = np.zeros(A.shape[1] * y.shape[1])
    least = minimize(shifted, zero, jac=True, method="BFGS", options={"gtol": 1e-10}).fun
    return gamma * shifted(zero)[0] - (gamma - 1) * least


def scores_of(model, X):
    return model.outcome_.link(model.predict_mean(X))


@pytest.mark.parametrize("kind", KINDS)
def test_gamma_one_is_lightgbm(kind):
    X, y, environment = confounded(kind, 1000, 0)
    weights = np.random.default_rng(0).uniform(0.5, 2, len(y))
    model = model_for(kind, gamma=1, n_estimators=15).fit(X, y, environment=environment, sample_weight=weights)
    name = {"continuous": "regression", "count": "poisson"}.get(kind, kind)
    parameters = {"objective": name, "num_class": 3 if kind == "multiclass" else 1, "verbosity": -1, "num_threads": 1}
    theirs = lightgbm.train(parameters, lightgbm.Dataset(X, y, weight=weights / weights.mean()), 15).predict(X)
    ours = model.predict_mean(X)
    assert_allclose(ours if kind == "multiclass" else ours[:, -1], theirs, atol=1e-5)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("gamma", "anchored"), [(0, False), (3, True), (12, False)])
def test_gradient_against_differences(kind, gamma, anchored):
    _, y, environment = confounded(kind, 90, 1)
    rng = np.random.default_rng(2)
    y, environment = columns_of(kind, y), environment % 3
    score, weights, anchors = rng.normal(0, 0.5, y.shape), rng.uniform(0.5, 1.5, 90), rng.normal(size=(90, 2))
    A = np.hstack([np.eye(3)[environment], anchors]) if anchored else np.eye(3)[environment]
    loss = TreeLoss(OUTCOMES.get(kind, OUTCOMES["classes"]), y.shape[1])
    gradient = AnchorGradient(loss, y, weights, AnchorSpace(environment, anchors if anchored else None), gamma, 0.1)
    for _ in range(1000):  # the shift and the multiplier come to rest
        found = gradient(score)[0]
    for direction in rng.normal(size=(2, *y.shape)):
        up, down = (objective(kind, y, score + step * direction, A, gamma, weights) for step in (1e-4, -1e-4))
        assert (found * direction).sum() / 90 == pytest.approx((up - down) / 2e-4, rel=1e-3, abs=1e-6)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("gamma", [0, 100])
def test_each_gamma_lowers_its_own_objective(kind, gamma):
    X, y, environment = confounded(kind, 1500, 3)

    def reached(fitted_gamma, rounds):
        model = model_for(kind, gamma=fitted_gamma, n_estimators=rounds, max_depth=3).fit(X, y, environment=environment)
        assert_allclose(model.predict_mean(X).mean(axis=0)[-1], columns_of(kind, y).mean(axis=0)[-1], atol=0.01)
        return objective(kind, columns_of(kind, y), scores_of(model, X), np.eye(10)[environment], gamma, np.ones(1500))

    assert reached(gamma, 150) < reached(gamma, 50) < min(reached(gamma, 0), reached(1, 50))


@pytest.mark.parametrize("kind", KINDS)
def test_larger_gamma_lowers_the_worst_loss_under_strong_shifts(kind):
    X, y, environment = confounded(kind, 3000, 4)
    new_X, new_y, new_environment = confounded(kind, 3000, 5, strength=3)
    worst = []
    for gamma in (1, 8):
        model = model_for(kind, gamma=gamma, n_estimators=80, max_depth=3).fit(X, y, environment=environment)
        encoded = model.outcome_.encode(new_y)[0].take()
        losses = model.outcome_.loss(encoded, model.predict_mean(new_X))
        worst.append(max(losses[new_environment == label].mean() for label in range(10)))
    assert worst[1] < 0.85 * worst[0]


def test_environments_as_anchors_give_the_same_fit():
    X, y, environment = confounded("continuous", 600, 6)
    model = BoostedRegressor(gamma=5, n_estimators=10)
    expected = model.fit(X, y, environment=environment).predict(X)
    assert_allclose(model.fit(X, y, anchors=np.eye(10)[environment] * 1e6).predict(X), expected, atol=1e-4)


@pytest.mark.parametrize("gamma", [0, 100])
@pytest.mark.parametrize("kind", KINDS[1:])
def test_an_environment_with_one_value_stays_finite(kind, gamma):
    X, y, environment = confounded(kind, 600, 7)
    y[environment == 0] = 0
    model = model_for(kind, gamma=gamma, n_estimators=60, max_depth=2).fit(X, y, environment=environment)
    assert np.abs(scores_of(model, X)).max() < 25


def test_auto_moves_where_shifts_hurt():
    rng = np.random.default_rng(8)
    environment, hidden = rng.integers(30, size=3000), rng.normal(size=3000)
    shifts = np.r_[rng.normal(0, 0.2, 27), -3, 3, 3]
    X = (hidden + rng.normal(0, 0.5, 3000) + shifts[environment])[:, None]
    y = 3 * hidden
    model = BoostedRegressor(max_depth=2).fit(X, y, environment=environment)
    assert model.gamma_ > 1
    assert model.held_out_.risks.shape[0] == 30
    refit = BoostedRegressor(max_depth=2, **model.tuned_settings()).fit(X, y, environment=environment)
    assert_allclose(refit.predict(X), model.predict(X))

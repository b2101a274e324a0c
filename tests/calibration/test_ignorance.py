"""Intervals and probabilities where held-out errors say too little: far rows, new gaps and stronger shifts."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, logit
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression

from causalshift import BlendClassifier, BlendRegressor, BoostedRegressor, Calibrated, LeastSquares, load, save

SITE = np.arange(1200) % 8


def draw(seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(len(SITE), 3)), columns=["dose", "age", "noise"])
    X["ward"] = pd.Categorical(rng.choice(["a", "b", "c"], len(X)))
    return X, 4 * X["dose"] + X["age"] + 6 * (X["ward"] == "a") + rng.normal(size=len(X))


def widths(model, X):
    return np.ptp(model.predict_interval(X), axis=1)


def coverage(model, X, y):
    low, high = model.predict_interval(X).T
    return np.mean((low <= y) & (y <= high))


@pytest.mark.parametrize(
    "model", [BlendRegressor(), Calibrated(BoostedRegressor(gamma=1)), Calibrated(HistGradientBoostingRegressor())]
)
def test_intervals_cover_without_a_predictor_that_matters_and_ignore_one_that_does_not(model):
    (X, y), (new, new_y) = draw(0), draw(1)
    model.fit(X, y, environment=SITE)
    assert 0.87 < coverage(model, new, new_y) < 0.94
    assert coverage(model, new.assign(dose=np.nan), new_y) > 0.85
    assert coverage(model, new.assign(ward=pd.Categorical(["z"] * len(new))), new_y) > 0.85
    assert widths(model, new.assign(noise=np.nan)).mean() < 1.1 * widths(model, new).mean()


def test_a_category_that_is_new_in_every_environment_is_not_paid_for_twice():
    (X, y), (new, _), levels = draw(0), draw(1), np.random.default_rng(2).normal(0, 3, 8)
    model = BlendRegressor().fit(X.assign(doctor=np.array(list("ABCDEFGH"))[SITE]), y + levels[SITE], environment=SITE)
    assert widths(model, new.assign(doctor="new")).mean() < 1.1 * widths(model, new.assign(doctor="A")).mean()


def test_a_model_with_no_spread_widens_with_the_root_of_the_distance(tmp_path):
    X, y = draw(0)
    model = Calibrated(LeastSquares()).fit(X, y, environment=SITE)
    rows = X.iloc[:4].assign(dose=[0, 1, 20, 80], age=0.0, noise=0.0)
    near, usual, far, further = widths(model, rows)
    assert_allclose(near, usual, rtol=0.02)
    assert far > 2 * usual
    assert_allclose(further / far, 2, rtol=0.02)
    save(model, tmp_path / "m")
    assert_array_equal(load(tmp_path / "m").predict_interval(rows), model.predict_interval(rows))


def test_probabilities_without_the_top_predictor_come_closer_to_the_truth():
    X, y = draw(0)
    ill = np.random.default_rng(3).random(len(y)) < expit(y - 2)
    new = draw(1)[0].assign(dose=np.nan)
    truth = expit((new["age"] + 6 * (new["ward"] == "a") - 2) / np.sqrt(1 + 17 * np.pi / 8))
    model = BlendClassifier().fit(X, ill, environment=SITE)
    assert np.abs(model.predict_proba(new)[:, 1] - truth).mean() < 0.08


def test_probabilities_flatten_in_far_rows_and_the_class_stays():
    X, y = draw(0)
    X, ill = X[["dose", "age", "noise"]], (y > 2).to_numpy()
    model = Calibrated(LogisticRegression()).fit(X, ill, environment=SITE)
    rows = pd.DataFrame({"dose": 1.0, "age": 0.0, "noise": [0.0, 15.0]})
    ours, own = (logit(each.predict_proba(rows)[:, 1]) for each in (model, model.estimator_))
    assert_allclose(ours[0], own[0], rtol=0.1)
    assert_allclose(ours[1] / own[1], (15**2 / 7.8) ** -0.25, rtol=0.1)  # 7.8 is the 95th percentile of χ²(3)


@pytest.mark.parametrize("between", [0, 1])
def test_shift_widens_intervals_by_the_share_of_the_error_that_environments_cause(between):
    X, y = draw(0)
    y = y + between * np.where(SITE % 2, 1, -1)
    plain, stronger = (widths(BlendRegressor(shift).fit(X, y, environment=SITE), X).mean() for shift in (1, 9))
    assert_allclose(stronger / plain, np.sqrt((1 + 9 * between) / (1 + between)), rtol=0.12)

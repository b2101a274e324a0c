"""Environments in time, and intervals that follow x."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LinearRegression

from causalshift import BlendRegressor, Calibrated, InputError, LeastSquares, load, save
from causalshift.data.dataset import prepare
from causalshift.outcomes.continuous import CONTINUOUS
from causalshift.validation.cross_fit import tuning_folds

MODELS = [BlendRegressor(), Calibrated(LeastSquares()), Calibrated(LinearRegression())]
MONTHS = pd.period_range("2020-01", periods=30, freq="M")


def covered(model, X, y):
    low, high = model.predict_interval(X).T
    return np.mean((low <= y) & (y <= high))


def dataset(labels, ordered):
    return prepare(
        np.ones((len(labels), 1)), np.ones(len(labels)), outcome=CONTINUOUS, environment=labels, ordered=ordered
    )


@pytest.mark.parametrize(
    ("labels", "ordered", "expected"),
    [
        (["2021-01", "2020-12"], "auto", ("2020-12", "2021-01")),
        (pd.to_datetime(["2021-01-05", "2020-12-31"]), "auto", ("2020-12-31", "2021-01-05")),
        (["2021-01", "2020-12"], False, None),
        ([10, 9], "auto", None),
        ([10, 9], True, (9, 10)),
        (["week 10", "week 9"], True, ("week 9", "week 10")),
        (
            pd.Categorical(["autumn", "spring"], ["spring", "summer", "autumn"], ordered=True),
            True,
            ("spring", "autumn"),
        ),
    ],
)
def test_the_order_in_time(labels, ordered, expected):
    assert dataset(labels, ordered).time_order == expected


@pytest.mark.parametrize("labels", [["Jan", "Feb"], ["01/02/2021", "02/01/2021"]])
def test_labels_without_a_clear_order_are_refused(labels):
    with pytest.raises(InputError, match="order in time"):
        dataset(labels, True)


@pytest.mark.parametrize("count", range(2, 31))
def test_every_fold_is_later_than_its_training_rows(count):
    times = np.random.default_rng(count).permutation(np.arange(count).repeat(2))
    folds = tuning_folds(dataset(times, True))
    assert times[folds[-1].rows].max() == count - 1
    for fold in folds:
        assert set(times[fold.training]) == set(range(times[fold.rows].min()))


@pytest.mark.parametrize("model", MODELS)
def test_the_six_months_after_a_steady_drift_are_covered(model):
    rng = np.random.default_rng(0)
    month = np.arange(30).repeat(100)
    X = rng.normal(size=(3000, 2))
    y, past = X[:, 0] + 0.2 * month + rng.normal(size=3000), month < 24
    labels = MONTHS[month[past]]
    assert (
        0.85
        < covered(model.set_params(ordered="auto").fit(X[past], y[past], environment=labels), X[~past], y[~past])
        < 0.96
    )
    assert covered(model.set_params(ordered=False).fit(X[past], y[past], environment=labels), X[~past], y[~past]) < 0.6


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.usefixtures("repeated_fits")
def test_a_small_noisy_group_is_covered(model, tmp_path):
    shares = []
    for seed in range(6):  # one draw's coverage of the group has a standard deviation of 0.04
        rng = np.random.default_rng(seed)
        X, e = rng.normal(size=(40_000, 3)), np.arange(40_000) % 10
        group = X[:, 0] > 1.645
        y, train = X[:, 1] + rng.normal(size=len(X)) * np.where(group, 5, 1), np.arange(len(X)) < 4_000
        model.fit(X[train], y[train], environment=e[train])
        shares.append(covered(model, X[group & ~train], y[group & ~train]))
    assert np.mean(shares) > 0.85
    assert 0.88 < covered(model, X[~group & ~train], y[~group & ~train]) < 0.92
    assert_allclose(model.coverage_by_prediction_, 0.9, atol=0.03)
    if model is not MODELS[-1]:
        save(model, tmp_path / "m")
        assert_allclose(load(tmp_path / "m").predict_interval(X[:99]), model.predict_interval(X[:99]))


def test_even_noise_keeps_an_even_width():
    X = np.random.default_rng(0).normal(size=(4000, 4))
    model = Calibrated(LeastSquares()).fit(X[:, :3], X.sum(axis=1), environment=np.arange(4000) % 8)
    usual = (X[:, :3] ** 2).sum(axis=1) < 7.8  # the outermost twentieth is widened for its distance
    assert_allclose(np.diff(model.predict_interval(X[usual, :3])), 2 * 1.645, rtol=0.1)

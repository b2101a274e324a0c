"""The standard errors in `evaluate`'s table, against statsmodels, textbook formulas and the bootstrap."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.special import expit, logit
from scipy.stats import sem
from sklearn.linear_model import LinearRegression, LogisticRegression

from causalshift import AnchorPoisson, Calibrated, LeastSquares, Validation, evaluate
from causalshift.validation.evaluation import Evaluation

ROWS = 400
X = np.random.default_rng(0).normal(size=(ROWS, 1)).round(1)  # with ties


@pytest.fixture
def rng():
    return np.random.default_rng(1)


def test_two_classes(rng):
    y = rng.random(ROWS) < expit(X[:, 0] - 1)
    model = LogisticRegression(C=0.1).fit(X[:100], y[:100])
    found, p = evaluate(model, X, y).iloc[0], model.predict_proba(X)[:, 1]
    wins = (np.sign(p[y, None] - p[~y]) + 1) / 2
    assert_allclose(found["auc_se"], np.hypot(sem(wins.mean(axis=0)), sem(wins.mean(axis=1))))  # DeLong
    assert_allclose(found["brier_se"], sem((y - p) ** 2))
    assert_allclose(found["observed_over_expected"], y.sum() / p.sum())
    slope = sm.GLM(y, sm.add_constant(logit(p)), sm.families.Binomial()).fit(cov_type="HC0")
    intercept = sm.GLM(y, np.ones(ROWS), sm.families.Binomial(), offset=logit(p)).fit(cov_type="HC0")
    assert_allclose(found[["calibration_slope_se", "calibration_intercept_se"]], [slope.bse[1], *intercept.bse], 1e-5)


@pytest.mark.parametrize("kind", ["continuous", "count", "two classes", "three classes"])
def test_weighted_errors_match_the_bootstrap(kind, rng):
    signal, weights = X[:, 0] + rng.logistic(size=ROWS), rng.uniform(0, 3, ROWS) ** 2
    model, y = {
        "continuous": (LinearRegression(), signal + 20),
        "count": (AnchorPoisson(gamma=1, alpha=0), rng.poisson(np.exp(X[:, 0] / 2))),
        "two classes": (LogisticRegression(), signal > 1),
        "three classes": (LogisticRegression(), np.digitize(signal, [-1, 1])),
    }[kind]
    model.fit(X, y)
    found = Validation(evaluate(model, X, y, sample_weight=weights))
    rows, draw = rng.integers(ROWS, size=150 * ROWS), np.repeat(np.arange(150), ROWS)
    spread = evaluate(model, X[rows], y[rows], sample_weight=weights[rows], environment=draw).std()
    errors = [found.intervals(name)["se"].item() for name in found.metrics]
    assert_allclose(errors, spread[found.metrics], rtol=0.2)
    assert_allclose(evaluate(model, X, y, sample_weight=1000 * weights), found.by_environment)


def test_batches_give_the_whole(rng):
    y, site, weights = X[:, 0] + rng.normal(size=ROWS), 3 - np.arange(ROWS) // 100, rng.exponential(size=ROWS)
    y[:300] = np.abs(y[:300])  # so that only the last batch shows that y can be negative
    model = Calibrated(LeastSquares()).fit(X, y, environment=site)
    batched = Evaluation(model)
    for rows in np.split(np.arange(ROWS), [130, 131, 300]):
        batched.add(X[rows], y[rows], environment=site[rows], sample_weight=weights[rows])
    whole = evaluate(model, X, y, environment=site, sample_weight=weights)
    pd.testing.assert_frame_equal(batched.table(), whole, atol=1e-7)
    assert "observed_over_expected" not in whole
    assert_allclose(
        whole["observed_minus_expected"][3], np.average((y - model.predict(X))[:100], weights=weights[:100])
    )


def test_each_of_several_classes_has_its_own_ratio(rng):
    y = rng.choice(["a", "b", "c"], ROWS)
    model = LogisticRegression().fit(X[:50], y[:50])
    found = evaluate(model, X, y).iloc[0]
    assert_allclose(found["observed_over_expected[c]"], (y == "c").sum() / model.predict_proba(X)[:, 2].sum())


def test_few_rows_never_look_certain():
    model = LogisticRegression().fit(X, X[:, 0] > 0)
    rows = np.array([-2, -1, 1, 2, -1, -0.5, -0.2, 1])[:, None]
    y, site = np.array([0, 0, 1, 1, 0, 0, 0, 1], bool), ["separated"] * 4 + ["no events"] * 3 + ["one row"]
    found = Validation(evaluate(model, rows, y, environment=site))
    auc, ratio = found.intervals("auc"), found.intervals("observed_over_expected")
    assert auc["low"]["separated"] < 0.5 < auc["estimate"]["separated"] == 1
    assert ratio["estimate"]["no events"] == 0 < 1 < ratio["high"]["no events"]
    assert auc["se"][["no events", "one row"]].isna().all()
    assert np.isnan(found.by_environment["log_loss_se"]["one row"])
    assert found.pooled["environments"][["auc", "calibration_slope", "log_loss"]].tolist() == [1, 0, 2]
    assert found.describe("calibration_slope") == "unknown"
    assert "no events" in repr(found)

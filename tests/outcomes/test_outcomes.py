import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.special import logit
from sklearn import metrics
from sklearn.linear_model import LogisticRegression

from causalshift import InputError, evaluate
from causalshift.base.labels import encode_labels
from causalshift.models.adapter import as_fitted_model
from causalshift.outcomes.choice import choose_outcome
from causalshift.outcomes.classes import CLASSES
from causalshift.outcomes.continuous import CONTINUOUS
from causalshift.outcomes.counts import COUNTS
from causalshift.validation.evaluation import Evaluation, overall
from causalshift.validation.metric_table import MetricTable

rng = np.random.default_rng(0)
HALVES = encode_labels(np.arange(20) % 2, "environment")


@pytest.mark.parametrize(
    ("outcome", "y", "share"),
    [
        (CONTINUOUS, rng.normal(size=(20, 1)), 0.5),
        (COUNTS, rng.poisson(2, (20, 1)), 0.5),
        (CLASSES, np.eye(2)[rng.integers(2, size=20)], 1),
        (CLASSES, np.eye(4)[rng.integers(4, size=20)], 1),
    ],
)
def test_derivatives_are_those_of_the_loss(outcome, y, share):
    score = np.random.default_rng(1).normal(size=(20, outcome.score_width(y.shape[1])))
    gradient, curvature = outcome.derivatives(y, score)
    for j, direction in enumerate(np.eye(score.shape[1])):
        losses = (outcome.loss(y, outcome.inverse_link(score + step * direction)) for step in (1e-4, 0, -1e-4))
        above, at, below = (share * loss for loss in losses)
        assert_allclose(gradient[:, j], (above - below) / 2e-4, atol=1e-7)
        assert_allclose(curvature[:, j], (above - 2 * at + below) / 1e-8, atol=1e-5)
    mean = outcome.inverse_link(score)
    assert_allclose(outcome.inverse_link(outcome.link(mean)), mean)


@pytest.mark.parametrize(
    ("outcome", "name", "oracle"),
    [(CONTINUOUS, "mse", metrics.mean_squared_error), (COUNTS, "deviance", metrics.mean_poisson_deviance)],
)
def test_metrics_of_numbers_match_scikit_learn(outcome, name, oracle):
    y, mean, weights = rng.poisson(1, (20, 1)), rng.exponential(size=(20, 1)), rng.random(20)
    expected = [oracle(y[k::2], mean[k::2], sample_weight=weights[k::2]) for k in (0, 1)]
    table = MetricTable(outcome, outcome.encode(y)[1])
    table.add(y, mean, HALVES, weights, {})
    assert_allclose(table.table()[name], expected)


@pytest.mark.parametrize("classes", [2, 3])
def test_metrics_of_classes_match_scikit_learn_and_statsmodels(classes):
    X, weights = rng.normal(size=(400, 2)).round(1), rng.exponential(size=400)
    y = np.array(["a", "b", "c"])[(X[:, :1] * [0, 1, 2] + rng.gumbel(size=(400, 3)))[:, :classes].argmax(axis=1)]
    model = LogisticRegression(C=0.02).fit(X[:200], y[:200])
    found, p = evaluate(model, X, y, sample_weight=weights).iloc[0], model.predict_proba(X)
    assert_allclose(found["log_loss"], metrics.log_loss(y, p, sample_weight=weights))
    assert_allclose(found["accuracy"], model.score(X, y, weights))
    ranked = p[:, 1] if classes == 2 else p
    assert_allclose(found["auc"], metrics.roc_auc_score(y, ranked, sample_weight=weights, multi_class="ovr"))
    if classes == 2:
        assert_allclose(found["brier"], metrics.brier_score_loss(y == "b", ranked, sample_weight=weights))
        common = {"family": sm.families.Binomial(), "freq_weights": weights}
        slope = sm.GLM(y == "b", sm.add_constant(logit(ranked)), **common).fit().params[1]
        intercept = sm.GLM(y == "b", np.ones(400), offset=logit(ranked), **common).fit().params[0]
        assert_allclose(found[["calibration_slope", "calibration_intercept"]], [slope, intercept], rtol=1e-6)


def test_batches_give_the_whole_and_one_class_has_no_auc():
    X, e = rng.normal(size=(300, 1)), np.arange(300) // 100
    y = (X[:, 0] + rng.normal(size=300) > 0) | (e == 2)
    model = LogisticRegression().fit(X, y)
    whole, batched = evaluate(model, X, y, environment=e), Evaluation(as_fitted_model(model))
    for rows in (slice(130), slice(130, 220), slice(220, None)):
        batched.add(X[rows], y[rows], environment=e[rows])
    pd.testing.assert_frame_equal(batched.table(), whole)
    assert whole["auc"].isna().tolist() == [False, False, True]
    assert overall(whole).loc["worst", "auc"] == whole["auc"].min()


@pytest.mark.parametrize(
    ("y", "name"),
    [
        (["a", "b", "c"], "classes"),
        (np.array([0.0, 1, 1]), "classes"),
        (pd.Series([True, False, True]), "classes"),
        (pd.Series([1, 2, 3], dtype="category"), "classes"),
        (pl.Series("y", [1, 2, 2]), "classes"),
        (np.array([[3], [5], [3]]), "classes"),
        ([0, 1, 2], "continuous"),
        (pd.DataFrame({"a": [0, 1], "b": [1, 0]}), "continuous"),
        (np.arange(5000) // 2000, "continuous"),
    ],
)
def test_the_automatic_outcome(y, name):
    assert choose_outcome("auto", y).name == name


def test_what_is_no_class_or_count():
    with pytest.raises(InputError, match="continuous"):
        CLASSES.encode([0.5, 1.5, 2])
    with pytest.raises(InputError, match="'c', which is not among"):
        CLASSES.encode(["c"], CLASSES.encode(["a", "b"])[1])
    with pytest.raises(InputError, match=r"negative.* row 1"):
        COUNTS.encode([1, -1])
    assert CLASSES.encode(["true", "false"])[1].classes == ("false", "true")


def test_the_worst_ratio_is_the_furthest_from_1_as_a_ratio():
    scores = pd.DataFrame({"n": 100, "observed_over_expected": [0.4, 1.0, 1.9]})
    assert overall(scores).loc["worst", "observed_over_expected"] == 0.4

"""Leaving out one environment at a time, and the tables and words that come of it."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.linear_model import LinearRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict

from causalshift import InputError, compare, evaluate
from causalshift.validation.plan import FoldPlan

ROWS = 720
RNG = np.random.default_rng(0)
SITE = RNG.permutation(ROWS) % 12
X = pd.DataFrame(RNG.normal(size=(ROWS, 2)), [f"patient {i}" for i in RNG.permutation(ROWS)], ["a", "b"])
Y, CHANCE = X.a + RNG.normal(size=ROWS), RNG.random(ROWS)


@pytest.mark.parametrize("methods", ["linear", "all"])
def test_each_environment_is_left_out_alone(methods):
    result = compare(X, Y, environment=SITE, folds="each", methods=methods)
    expected = cross_val_predict(LinearRegression(), X, Y, groups=SITE, cv=LeaveOneGroupOut())
    table = result.prediction_table
    assert result.recommended == "least squares"
    assert table.index.equals(X.index)
    assert_allclose(table, np.column_stack([np.arange(ROWS), SITE, Y, expected]), atol=1e-6)
    assert_allclose(result.validation.by_environment["mse"], result.errors["least squares"])
    for column in ("mean", "worst", "root mean"):
        assert f" {result.table[column]['least squares']:.3g}" in result.verdict


def test_folds_in_time_go_one_step_ahead():
    plan = FoldPlan.of(dict.fromkeys(range(6), 0), time_order=range(6), forward=6)
    assert plan.splits == (((2,), (3, 4, 5)), ((3,), (4, 5)), ((4,), (5,)), ((5,), ()))


@pytest.mark.parametrize("folds", [1, True, 2.5, "all", None])
def test_impossible_folds(folds):
    with pytest.raises(InputError, match="folds must be"):
        compare(X, Y, environment=SITE, folds=folds)


def test_two_classes_with_a_miscalibrated_test_environment():
    y, sicker = (np.where(expit(2 * X.a + shift) > CHANCE, "ill", "fit") for shift in (-1, 0.5))
    result = compare(X, y, environment=SITE, reference=0, folds=3, methods="linear", test=(X, sicker, ["new"] * ROWS))
    table = result.prediction_table
    assert table.index.equals(X.index[SITE != 0])
    assert (table["observed"] == y[table["row"]]).all()
    own = table[table["environment"] == 5]
    auc = roc_auc_score(own["observed"], own["probability_ill"])
    assert_allclose(result.validation.by_environment["auc"][5], auc)
    assert_allclose(result.test_prediction_table.iloc[:, -2:], result.model.predict_proba(X))
    tested = result.test_validation.by_environment
    assert_allclose(tested, evaluate(result.model, X, sicker)[tested.columns])
    assert f"the AUC is {result.validation.describe('auc')}" in result.verdict
    assert "far from 1 in 1 environment: 'new'" in result.verdict


def test_rows_without_weight_do_not_shift_the_others():
    weights = np.arange(ROWS) % 3
    table = compare(X, Y, environment=SITE, sample_weight=weights, folds=2, methods="linear").prediction_table
    assert table.index.equals(X.index[weights > 0])
    assert_allclose(table[["observed", "weight"]], np.column_stack([Y, weights])[table["row"]])

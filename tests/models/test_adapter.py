from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import BaggingRegressor, VotingRegressor
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier

from causalshift import DRIG, Calibrated, EnvironmentSplit, InputError, compare, diagnose, evaluate
from causalshift.data.altered import altered
from causalshift.data.dataset import prepare
from causalshift.data.inputs import to_matrix
from causalshift.models.adapter import as_given, as_model
from causalshift.outcomes.continuous import CONTINUOUS


def draw(seed=0, n=480):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n, 3)), columns=list("abc"))
    return X, X.a + np.sin(2 * X.b) + rng.normal(0, 0.5, n), np.arange(n) % 6


X, y, site = draw()


class Outsider:
    """A classifier that, like CatBoost's, is no BaseEstimator and copies a setting, so that `clone` fails."""

    def __init__(self, columns):
        self.columns = list(columns)

    def get_params(self, deep=True):
        return {"columns": self.columns}

    def fit(self, X, y):
        self.inner = LogisticRegression().fit(X[self.columns], y)
        self.classes_ = self.inner.classes_
        return self

    def predict_proba(self, X):
        return self.inner.predict_proba(X[self.columns])


def test_the_estimator_gets_the_users_rows_with_any_response_and_weights():
    weights, rows = np.random.default_rng(0).exponential(size=len(y)) * (site > 0), np.arange(50, 300)
    data = prepare(X, y, outcome=CONTINUOUS, environment=site, sample_weight=weights)
    model = clone(as_model(Ridge())).fit_dataset(data.with_response(data.y.take() * 3).subset(rows))
    kept = np.flatnonzero(weights)[rows]
    expected = Ridge().fit(X.iloc[kept], 3 * y.iloc[kept], weights[kept])
    shuffled = to_matrix(X[["c", "a", "b"]].assign(other=1), "X", data.columns.features)[0]
    assert_allclose(model.predict_mean(shuffled)[:, 0], expected.predict(X))
    assert list(as_given(model).feature_names_in_) == list("abc")
    with pytest.raises(InputError, match="rows in memory"):
        model.fit_dataset(replace(data, X=data.X.copy()))


def test_weights_become_repeated_rows_where_they_are_not_taken():
    weights = np.where(y > 0, 9.0, 1)
    data = prepare(X, y, outcome=CONTINUOUS, sample_weight=weights)
    mean = as_model(KNeighborsRegressor(len(y))).fit_dataset(data).predict_mean(X[:1])
    assert_allclose(mean, np.average(y, weights=weights), atol=0.06)


def test_a_classifier_need_not_derive_from_scikit_learn():
    labels, both = np.where(y > 0, "up", "down"), X[["a", "b"]]
    model = Calibrated(Outsider("ab")).fit(X, labels, environment=site)
    expected = Calibrated(LogisticRegression()).fit(both, labels, environment=site)
    assert is_classifier(model)
    assert_allclose(model.predict_proba(both), expected.predict_proba(both))
    assert_allclose(evaluate(model.estimator_, X, labels), evaluate(expected.estimator_, both, labels))
    result = compare(X, labels, environment=site, methods="linear", extra={"mine": Outsider("ab")})
    assert isinstance(result.models["mine"], Outsider)


@pytest.mark.parametrize("wrap", [lambda model: model, make_pipeline, lambda model: VotingRegressor([("m", model)])])
def test_a_frozen_model_is_refused(wrap):
    with pytest.raises(InputError, match="Pass the estimator itself"):
        Calibrated(wrap(FrozenEstimator(Ridge().fit(X, y)))).fit(X, y, environment=site)


def test_frozen_models_can_be_evaluated_and_can_transform_but_are_not_compared():
    frozen = FrozenEstimator(Ridge().fit(X, y))
    assert_allclose(evaluate(frozen, X, y)["mse"], np.mean((frozen.predict(X) - y) ** 2))
    scaled = Calibrated(make_pipeline(FrozenEstimator(StandardScaler().fit(X)), Ridge())).fit(X, y, environment=site)
    assert len(scaled.coverage_) == 6
    result = compare(X, y, environment=site, methods="linear", extra={"mine": frozen})
    assert "mine" not in result.errors
    assert "never fitted again" in result.notes[0]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("cv", [EnvironmentSplit(3), GroupKFold(3)])
@pytest.mark.parametrize("inner", [DRIG(2), Ridge()])
def test_the_environments_reach_a_splitter(cv, inner):
    search = GridSearchCV(inner, {"alpha": [1, 10]}, cv=cv)
    found = Calibrated(make_pipeline(search)).fit(X, y, environment=site).estimator_[-1]
    search.fit(X, y, groups=site, **{"environment": site} if isinstance(inner, DRIG) else {})
    assert_allclose(found.cv_results_["mean_test_score"], search.cv_results_["mean_test_score"])


@pytest.mark.parametrize("weights", [None, 1 + site % 2 + np.abs(y)], ids=["plain", "weighted"])
def test_the_environments_reach_the_members_of_an_ensemble(weights):
    given = {"environment": site, "sample_weight": weights}
    voting = Calibrated(VotingRegressor([("ours", DRIG(2)), ("theirs", Ridge())])).fit(X, y, **given)
    expected = DRIG(2).fit(X, y, **given).predict(X) + Ridge().fit(X, y, weights).predict(X)
    assert_allclose(voting.predict(X), expected / 2)
    bagging = Calibrated(BaggingRegressor(DRIG(2), 2, random_state=0)).fit(X, y, **given)
    assert list(bagging.estimators_[0].environments_) == list(range(6))


def test_a_fold_with_one_class_is_predicted_as_a_tree_would():
    labels = (site == 0) & (y > 0)
    model = Calibrated(LogisticRegression()).fit(X, labels, environment=site)
    tree = Calibrated(DecisionTreeClassifier(max_depth=1)).fit(X, labels, environment=site)
    assert model.coverage_[0] == tree.coverage_[0]
    assert_allclose(model.predict_proba(X)[:, 1].mean(), labels.mean(), atol=0.02)


def test_inputs_that_cannot_be_indexed_or_are_no_table():
    dense, coo = (Calibrated(LinearRegression()).fit(each, y, environment=site) for each in (X, sparse.coo_matrix(X)))
    assert_allclose(coo.predict(sparse.coo_matrix(X)), dense.predict(X), atol=1e-4)
    tokens = [["up" if value > 0 else "down"] * (1 + i % 2) for i, value in enumerate(y)]
    words = Calibrated(make_pipeline(CountVectorizer(analyzer=list), Ridge())).fit(tokens, y, environment=site)
    assert 0.87 < evaluate(words, tokens, y)["coverage"].iloc[0] < 0.94
    assert_allclose(diagnose(words, tokens, y).batches["loss"], np.mean((words.predict(tokens) - y) ** 2))


@pytest.mark.parametrize("library", [pd.DataFrame, pl.from_pandas])
@pytest.mark.parametrize("columns", [["a", "b"], [2, 3]])
def test_intervals_do_not_read_columns_that_a_pipeline_drops(library, columns):
    whole = pd.concat([y.rename("y"), pd.Series(range(len(y)), name="id").astype(str) + "x", X], axis=1)
    pipeline = make_pipeline(make_column_transformer(("passthrough", columns)), Ridge())
    model = Calibrated(pipeline).fit(library(whole), y, environment=site)
    new = draw(1)[0][["a", "b"]]
    expected = Calibrated(Ridge()).fit(X[["a", "b"]], y, environment=site).predict_interval(new)
    assert_allclose(model.predict_interval(library(new)), expected, atol=1e-4)


def test_a_column_that_only_the_errors_depend_on_still_sizes_intervals():
    noisy = y * np.where(X.c > 0, 10, 1)
    model = Calibrated(make_pipeline(StandardScaler(), DummyRegressor())).fit(X, noisy, environment=site)
    widths = np.diff(model.predict_interval(X))[:, 0]
    assert widths[X.c > 0].mean() > 4 * widths[X.c < 0].mean()


def test_altered_rows_agree_in_both_forms():
    frame = pd.DataFrame({"n": [1, 2, 3], "kind": pd.Categorical(list("uvu"))}, index=[7, 8, 9])
    matrix, features = to_matrix(frame, "X")
    changed = altered(altered(matrix, features, 1, np.ones(3)), features, 0, np.array([0.5, 2, 2]))
    expected = frame.assign(n=[0.5, 2, 2], kind=pd.Categorical(list("vvv"), list("uv")))
    pd.testing.assert_frame_equal(changed.as_given(), expected)
    assert_allclose(changed.take(), to_matrix(expected, "X", features)[0].take())


def test_a_recommended_pipeline_is_calibrated_explained_and_diagnosed():
    frame = X.assign(kind=np.where(X.c > 0, "u", "v"))
    target = y + 5 * X.a * (X.c > 0)
    encode = make_column_transformer((OneHotEncoder(), ["kind"]), remainder="passthrough")
    extra = {"mine": make_pipeline(encode, KNeighborsRegressor())}
    result = compare(frame, target, environment=site, methods="linear", extra=extra, test=(frame, target))
    assert result.recommended == "mine"
    assert result.model.estimator_ is result.models["mine"]
    assert_allclose(result.test_errors["mine"], np.mean((result.models["mine"].predict(frame) - target) ** 2))
    assert result.effects.index[0] == "a"
    assert "'a'" in diagnose(result.model, frame.assign(a=frame.a * 100)).batches["reason"].iloc[0]

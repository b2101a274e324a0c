"""Ordinary tables: units, gaps, categories, few rows, and files."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import causalshift as cs
from causalshift.data.dataset import prepare
from causalshift.models.trees import backend
from causalshift.models.trees.boosting import boost_folds
from causalshift.models.trees.design import TreeDesign
from causalshift.models.trees.extraction import extract_forest
from causalshift.models.trees.forest import Forest
from causalshift.models.trees.problem import TreeProblem, TreeSettings
from causalshift.outcomes.continuous import CONTINUOUS
from causalshift.storage.checks import check
from causalshift.storage.records import rebuild
from causalshift.validation.cross_fit import tuning_folds


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    kind, dose = rng.integers(40, size=800), rng.normal(size=800)
    X = pd.DataFrame({'dose "mg", [1]': dose, "kind: {é}": [f"k{k}" for k in kind], "noise": rng.normal(size=800)})
    return X, np.sin(dose) + 2 * (kind % 3 > 0) + rng.normal(0, 0.1, 800), rng.integers(4, size=800)


@pytest.mark.parametrize("gamma", [1, 20])
def test_units_do_not_matter(table, gamma):
    X, y, environment = table
    model = cs.BoostedRegressor(gamma, n_estimators=20)
    expected = model.fit(X, y, environment=environment).predict(X)
    X = X.assign(noise=X.noise * 1e20, **{X.columns[0]: X.iloc[:, 0] * 1e-20})
    assert_allclose(model.fit(X, 1e-30 * (y + 1e6), environment=environment).predict(X) * 1e30 - 1e6, expected, 0, 1e-4)


def test_each_response_has_its_own_trees(table):
    X, y, _ = table
    model, Y = cs.BoostedRegressor(n_estimators=10), np.column_stack([y, 1e5 * X.noise])
    separate = np.transpose([model.fit(X, column).predict(X) for column in Y.T])
    assert_allclose(model.fit(X, Y).predict(X) / [1, 1e5], separate / [1, 1e5], atol=1e-4)


@pytest.mark.parametrize("gamma", [1, 3])
def test_counts_with_an_exposure(gamma):
    rng = np.random.default_rng(0)
    X, exposure = rng.integers(2, size=(2000, 1)), rng.uniform(1e3, 2e4, 2000)
    y = rng.poisson(exposure * np.where(X[:, 0], 3e-3, 1e-3))
    model = cs.BoostedRegressor(gamma, "count").fit(X, y, environment=np.arange(2000) % 3, exposure=exposure)
    assert_allclose(model.predict([[0], [1]], exposure=1000), [1, 3], rtol=0.04)


@pytest.mark.parametrize("side", [1, -1])
def test_a_new_gap_goes_with_most_rows(side):
    x = side * np.repeat([0.0, 5.0], [50, 150])
    assert cs.BoostedRegressor().fit(x[:, None], x).predict([[np.nan]]) == pytest.approx(5 * side, abs=0.05)
    X = pd.DataFrame({"kind": np.repeat([*"abcdefgh"], 50)})
    y = side * X.kind.isin([*"abcdef"])
    new = pd.DataFrame({"kind": [None, "unseen", "a", "h"]})
    assert_allclose(cs.BoostedRegressor().fit(X, y).predict(new), side * np.array([1, 1, 1, 0]), atol=0.05)


@pytest.mark.parametrize("gaps", [False, True])
def test_a_forest_predicts_as_lightgbm(table, gaps):
    X, y, _ = table
    X = X.mask(np.column_stack([y > 2.5, y < 0, y < 1])) if gaps else X
    design = TreeDesign(prepare(X, y, outcome=CONTINUOUS, gaps=True).X)
    parameters = {"verbosity": -1, "min_data_per_group": 5, "num_threads": 1}
    booster = backend.lightgbm().train(parameters, design.binned(slice(None), 255, 1).set_label(y), 20)
    forest = extract_forest(booster.model_to_string(), np.zeros(1), design, slice(None))
    assert len(forest.category_sets)
    assert_array_equal(forest.predict(design.values)[:, 0], booster.predict(design.values))


def test_sparse_equals_dense():
    X = sparse.random_array((400, 6), density=0.4, format="csr", rng=np.random.default_rng(0))
    model, y = cs.BoostedRegressor(n_estimators=10), X @ np.arange(6.0)
    assert_allclose(model.fit(X, y).predict(X), model.fit(X.toarray(), y).predict(X.toarray()), atol=1e-6)


def test_sixty_rows_are_enough():
    X = np.random.default_rng(0).normal(size=(560, 3))
    y = np.where(X[:, 0] > 0.3, "ill", "well")
    model = cs.BoostedClassifier().fit(X[:60], y[:60], environment=np.arange(60) % 2)
    assert model.score(X[60:], y[60:]) > 0.9
    assert model.feature_importances_.argmax() == 0
    assert "3 environments" in model.summary().facts["gamma"].meaning


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("gamma", ["auto", 5])
def test_a_class_that_one_environment_alone_has(table, classes, gamma):
    X, y, environment = table
    labels = np.where((environment == 0) & (y > 2), 5, (y > 1) % (classes - 1))
    model = cs.BoostedClassifier(gamma, max_depth=2).fit(X, labels, environment=environment)
    assert_allclose(model.predict_proba(X).mean(axis=0)[-1], (labels == 5).mean(), atol=0.01)


def test_folds_add_to_their_starts_and_join(table):
    X, y, environment = table
    data = prepare(X, y, outcome=CONTINUOUS, environment=environment)
    problem, folds = TreeProblem.of(data, CONTINUOUS), tuning_folds(data)
    starts = [np.sin(X.iloc[:, :1].to_numpy()) + place for place in range(4)]
    settings = TreeSettings(leaves=4, rounds=60, feature_fraction=0.7)
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(lambda _: boost_folds(problem, folds, 2, settings, starts), range(2))
    assert_array_equal(first.scores.predictions, second.scores.predictions)
    assert np.mean((first.scores.predictions[:, 0] - y[first.scores.rows]) ** 2) < 0.15
    weights, values = [0.5, -1, 2, 0], problem.design.values
    expected = sum(weight * forest.predict(values) for weight, forest in zip(weights, first.forests, strict=True))
    assert_allclose(Forest.weighted_sum(first.forests, weights).predict(values), expected, atol=1e-12)
    perfect = boost_folds(problem, folds, 1, settings, [y[:, None]] * 4)
    assert perfect.rounds == len(perfect.forests[0].sizes) == 0


@pytest.mark.parametrize("rounds", [0, 5])
def test_files_and_pickles(table, tmp_path, rounds):
    X, y, environment = table
    model = cs.BoostedClassifier(2, rounds).fit(X, np.digitize(y, [0, 2]), environment=environment)
    expected = model.predict_proba(X)
    cs.save(model, tmp_path / "model")
    assert_array_equal(cs.load(tmp_path / "model").predict_proba(X), expected)
    assert b"lightgbm" not in pickle.dumps(model)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict_proba(X), expected)


def test_an_altered_forest_is_refused_or_harmless(table):
    X, y, _ = table
    model = cs.BoostedRegressor(n_estimators=3, max_depth=3).fit(X, y)
    state, rng, refused = asdict(model.record_to_save().forest), np.random.default_rng(0), 0
    for _ in range(1500):
        arrays = copy.deepcopy(state)
        name = rng.choice(list(arrays))
        array, change = arrays[name], rng.integers(5)
        if change == 0:
            arrays[name] = np.resize(array, rng.integers(2 * len(array)))
        elif change == 1:
            pair = rng.integers(len(array), size=2)
            array[pair] = array[pair[::-1]]
        elif change == 2:
            arrays[name] = array.astype(rng.choice(["i1", "i8", "u8", "f4", "?"]))
        elif array.dtype.kind == "f":
            array[rng.integers(len(array))] = rng.choice([np.nan, np.inf, -1.7e308, 5e-324])
        else:
            array[rng.integers(len(array))] = np.array(rng.choice([*range(-9, 9), 2**31 - 1, -(2**31)])).astype(
                array.dtype
            )
        try:
            forest = rebuild(arrays, Forest, {})
            check(forest, {"q": 3, "s": 1})
        except (ValueError, TypeError):
            refused += 1
            continue
        values = np.column_stack([rng.normal(size=50), rng.integers(40, size=50), rng.normal(size=50)])
        assert forest.predict(values).shape == (50, 1)
    assert 400 < refused < 1400


def test_refusals(table, monkeypatch):
    X, y, _ = table
    with pytest.raises(cs.InputError, match="one environment"):
        cs.BoostedRegressor(gamma=4).fit(X, y)
    with pytest.raises(cs.InputError, match="infinite"):
        cs.BoostedRegressor(n_estimators=1).fit(X, y).predict(X.assign(noise=np.inf))

    def without_openmp(name):
        raise OSError("libgomp.so.1: cannot open shared object file")

    monkeypatch.setattr(backend, "import_module", without_openmp)
    with pytest.raises(ImportError, match=r"apt-get install libgomp1.*dnf install libgomp.*brew install libomp"):
        cs.BoostedRegressor().fit(X, y)


@pytest.mark.parametrize("form", ["sparse", "frame"])
def test_a_wide_table_is_screened_and_keeps_its_signal(form):
    rng = np.random.default_rng(0)
    X = rng.poisson(1.0, (300, 1200)).astype(float)
    y = 3.0 * (X[:, 1100] > 0)
    if form == "frame":
        X[::10, 7], X[:, 8] = np.nan, np.nan
        X = pd.DataFrame(X).add_prefix("x").assign(kind=rng.choice(list("abc"), 300))
        y += 2 * (X["kind"] == "b").to_numpy()
    else:
        X = sparse.csr_array(X)
    model = cs.BoostedRegressor(gamma=1, n_estimators=50).fit(X[:150], y[:150])
    assert_allclose(model.predict(X[150:]), y[150:], atol=0.25)

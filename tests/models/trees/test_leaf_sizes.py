import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import causalshift as cs
from causalshift.data.dataset import prepare
from causalshift.models.trees import backend
from causalshift.models.trees.design import TreeDesign
from causalshift.models.trees.extraction import extract_forest
from causalshift.outcomes.continuous import CONTINUOUS


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(600, 2)), columns=["a", "b"])
    X = X.assign(b=X.b.mask(rng.random(600) < 0.2), kind=rng.choice([*"pqrstuvw"], 600))
    y = X.a + X.kind.isin([*"prt"]) + rng.normal(0, 0.5, 600)
    return X, y, TreeDesign(prepare(X, y, outcome=CONTINUOUS, gaps=True).X)


@pytest.mark.parametrize("gamma", [1, 4])
@pytest.mark.parametrize("kind", ["rare class", "three classes", "counts", "weights"])
def test_every_saved_leaf_holds_five_rows(table, kind, gamma):
    X, y, design = table
    model, y, weights = {
        "rare class": (cs.BoostedClassifier(gamma), y > 2.3, None),
        "three classes": (cs.BoostedClassifier(gamma), np.digitize(y, [-1.5, 2.3]), None),
        "counts": (cs.BoostedRegressor(gamma, "count"), np.exp(2 * y).round(), None),
        "weights": (cs.BoostedRegressor(gamma), y, np.exp(2 * X.a)),
    }[kind]
    model.set_params(n_estimators=40).fit(X, y, environment=np.arange(600) % 4, sample_weight=weights)
    forest = model.record_to_save().forest
    assert np.bincount(forest.leaves(design.values).ravel(), minlength=len(forest.values)).min() >= 5


@pytest.mark.parametrize("seed", range(5))
def test_pruning_leaves_the_rest_of_a_tree_alone(table, seed):
    _, y, design = table
    y = y + np.random.default_rng(seed).standard_t(2, 600)
    parameters = {"verbosity": -1, "num_threads": 1, "learning_rate": 1, "num_leaves": 60, "min_data_in_leaf": 1}
    parameters |= {"min_data_per_group": 1, "cat_smooth": 0}
    booster = backend.lightgbm().train(parameters, design.binned(slice(None), 255, 1).set_label(y), 1)
    forest = extract_forest(booster.model_to_string(), np.zeros(1), design, slice(None))
    before = pd.Series(booster.predict(design.values, pred_leaf=True).ravel())
    large = before.map(before.value_counts()) >= 5
    assert not large.all()

    after = pd.Series(forest.leaves(design.values).ravel())
    assert after.value_counts().min() >= 5
    assert_array_equal(after[large].groupby(before).nunique(), 1)
    assert_array_equal(before[large].groupby(after).nunique(), 1)
    untouched = large.groupby(after).transform("all")
    assert_allclose(forest.predict(design.values)[untouched, 0], booster.predict(design.values)[untouched])

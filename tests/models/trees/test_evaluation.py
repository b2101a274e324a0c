"""Forests are evaluated exactly, with LightGBM as the oracle."""

import tracemalloc
from dataclasses import asdict

import lightgbm
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import sparse

import causalshift as cs
from causalshift.data.matrix import Indicators, Matrix
from causalshift.models.trees import kernels
from causalshift.models.trees.design import TreeDesign
from causalshift.models.trees.extraction import extract_forest
from causalshift.models.trees.forest import Forest, starts_of
from causalshift.storage.checks import check
from causalshift.storage.records import rebuild


def grow(seed, rows, levels, classes, leaves, bins=255, rounds=3):
    """LightGBM's model, ours of it, and the rows. Every column has gaps, since otherwise we route them differently."""
    rng = np.random.default_rng(seed)
    numbers = rng.normal(size=(rows, 2)) * (rng.random((rows, 2)) < 0.8)
    codes = rng.integers(-1, levels, size=rows)
    y = np.sin(3 * numbers[:, 0]) + numbers[:, 1] + rng.normal(size=levels)[codes] + rng.normal(size=rows)
    numbers[rng.random((rows, 2)) < 0.1], numbers[0], codes[0] = np.nan, np.nan, -1
    design = TreeDesign(Matrix((numbers, Indicators(codes, levels)), rows))
    parameters = {"verbosity": -1, "num_threads": 1, "num_leaves": leaves, "min_data_in_leaf": 5, "cat_smooth": 1}
    parameters |= {"min_data_per_group": 5, "num_class": classes}
    if classes > 1:  # one round, in which all rows have the same curvature, so that no leaf is small enough to prune
        parameters["objective"], y, rounds = "multiclass", np.argsort(np.argsort(y)) * classes // rows, 1
    booster = lightgbm.train(parameters, design.binned(slice(None), bins, 1).set_label(y), rounds)
    return booster, extract_forest(booster.model_to_string(), np.zeros(classes), design, slice(None)), design.values


def assert_agree(booster, forest, values):
    rows = values.shape[0]
    assert_array_equal(forest.predict(values), booster.predict(values, raw_score=True).reshape(rows, -1))
    within_trees = forest.leaves(values) - starts_of(forest.sizes + 1)
    assert_array_equal(within_trees, booster.predict(values, pred_leaf=True).reshape(rows, -1))


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 1000),
    levels=st.sampled_from([2, 31, 32, 33, 64, 254, 255, 256]),
    classes=st.sampled_from([1, 3]),
    leaves=st.integers(2, 200),
    rows=st.sampled_from([1, 2, 63, 64, 65, 2049]),
    layout=st.sampled_from([np.ascontiguousarray, np.asfortranarray, np.float32, sparse.csr_matrix]),
)
def test_scores_and_leaves_are_lightgbms(seed, levels, classes, leaves, rows, layout):
    booster, forest, training = grow(seed, 1500, levels, classes, leaves)
    rng = np.random.default_rng(seed)
    thresholds = forest.thresholds[np.abs(np.log10(np.abs(forest.thresholds) + 1e-99)) < 30]  # LightGBM rounds to 0
    awkward = [thresholds, np.nextafter(thresholds, np.inf), np.tile([0.0, -0.0, np.nan, 1e30, -1e30], 20)]
    values = training[rng.integers(len(training), size=rows)]
    values[::2, :2] = rng.choice(np.concatenate(awkward), values[::2, :2].shape)
    assert_agree(booster, forest, layout(values))


def test_the_largest_trees_and_categories():
    booster, forest, values = grow(0, 20_000, 2000, 1, 1024, bins=2000)
    assert forest.sizes.max() == 1023 and np.count_nonzero(forest.category_sets)
    assert_agree(booster, forest, values)


def stumps(thresholds, missing_left):
    """One tree for each threshold, which adds 1 to the right of it."""
    count = len(thresholds)
    ones = np.ones(count, np.int32)
    splits = ones - 1, thresholds, np.full(count, missing_left), -ones, -2 * ones, np.ones(count)
    return Forest(np.zeros(1, int), np.zeros(1), ones, *splits, np.zeros(0, np.uint32), np.tile([0.0, 1], count))


@pytest.mark.parametrize("missing_left", [False, True])
@pytest.mark.parametrize("count", [0, 1, 254, 255, 256, 65_534, 65_535])
def test_stumps_count_the_thresholds_below_a_value(count, missing_left):
    """The counts are those at which the type of the bins changes, and the unit is the least there is."""
    units = np.array([-1, 0, 1, count - 1, count, count + 1])
    found = stumps(np.arange(count) * 5e-324, missing_left).predict(np.append(units * 5e-324, np.nan)[:, None])
    assert_array_equal(found[:, 0], [*units.clip(0, count), 0 if missing_left else count])


def test_no_rows_and_trees_without_splits():
    booster, forest, values = grow(0, 8, 2, 1, 4)
    assert not forest.sizes.any()
    assert_agree(booster, forest, values)
    assert forest.predict(values[:0]).shape == forest.leaves(values[:0]).shape == (0, 1)


def test_threads_change_nothing_and_memory_does_not_grow_with_the_trees():
    forest = stumps(np.linspace(-2, 2, 250), False)
    values = np.random.default_rng(0).normal(size=(100_000, 1))
    forest.predict(values[:1])
    tracemalloc.start()
    with cs.limit_threads(3):
        found = forest.predict(values)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_array_equal(found, np.searchsorted(forest.thresholds, values))
    assert peak < 4 * values.nbytes


def test_no_accepted_file_makes_the_loops_leave_their_arrays(monkeypatch):
    """The loops run here as plain Python, where an index out of range raises."""
    _, forest, values = grow(0, 400, 40, 1, 6, rounds=2)
    monkeypatch.setattr(kernels, "find_bins", kernels.find_bins.py_func)
    monkeypatch.setattr(kernels, "add_trees", kernels.add_trees.py_func)
    values = np.vstack([values[:4], np.tile([[np.inf], [-np.inf], [np.nan], [-7], [1e9]], 3)])
    accepted = 0
    for name in ("sizes", "features", "left", "right", "category_sets"):
        for place, number in np.ndindex(len(getattr(forest, name)), 16):
            state = {key: array.copy() for key, array in asdict(forest).items()}
            state[name][place] = np.array(number - 8).astype(state[name].dtype)
            try:
                altered = rebuild(state, Forest, {})
                check(altered, {"q": 3, "s": 1})
            except ValueError:
                continue
            accepted += 1
            with np.errstate(over="ignore"):
                leaves = altered.leaves(values) - starts_of(altered.sizes + 1)
            assert ((leaves >= 0) & (leaves <= altered.sizes)).all()
    assert accepted > 50

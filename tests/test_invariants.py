"""What should change nothing, for every estimator that promises it."""

from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import causalshift as cs

EXACT = [
    cs.AnchorRegression(),
    cs.DRIG(),
    cs.Constant(),
    cs.LeastSquares(),
    cs.GroupDRO(),
    cs.WassersteinDRO(),
    cs.DivergenceDRO(),
    cs.DivergenceDRO(1, "cvar"),
    cs.IPP(0.5),
    cs.IPP(0.5, "scrps"),
    cs.AdaptiveDRIG(4),
    cs.Calibrated(cs.DRIG()),
]
MIXED = [cs.BoostedRegressor(2, n_estimators=20), cs.BlendRegressor(), cs.Imputed(cs.DRIG(2))]
NEURAL = [cs.Engression(0, steps=50, width=8), cs.NeuralIPP(1, random_state=0, steps=32, width=8), cs.DIV(0, 1, 8, 100)]
few, seeds = settings(max_examples=4), st.integers(0, 10**6)


def draw(seed):
    return cs.datasets.make_linear_system(2, 5, response_shift=0.3, random_state=seed).sample(60, seed)


def fit(model, X, y, e):
    if any(model is each for each in NEURAL):
        pytest.importorskip("jax")
    extra = (
        {"instruments": (X - X.mean(axis=0)) / X.std(axis=0) + np.sin(np.arange(X.size)).reshape(X.shape)}
        if isinstance(model, cs.DIV)
        else {}
    )
    return clone(model).fit(X, y, environment=e, **extra)


@cache
def fitted_to_draw(model, seed):
    """The rows of a seed and the fit to them, which several tests compare with."""
    return *draw(seed), fit(model, *draw(seed))


def answers(model, X):
    return model.predict_interval(X) if hasattr(model, "predict_interval") else model.predict(X)


@pytest.mark.parametrize("model", EXACT, ids=str)
@few
@given(seeds)
def test_row_order_and_labels(model, seed):
    X, y, e = draw(seed)
    order, names = np.random.default_rng(seed).permutation(len(y)), np.array([90, -1, 7, 3, 4])
    assert_allclose(
        answers(fit(model, X[order], y[order], names[e[order]]), X), answers(fit(model, X, y, e), X), atol=1e-4
    )


@pytest.mark.parametrize("model", EXACT + NEURAL, ids=str)
@few
@given(seeds, st.integers(-20, 20), st.integers(-20, 20))
def test_units(model, seed, x_power, y_power):
    """Wasserstein's ball is round in X's own units, so its columns change together."""
    X, y, e, fitted = fitted_to_draw(model, seed % 3 if isinstance(model, cs.DIV) else seed)
    changed = X * 2.0 ** np.array([x_power, x_power if isinstance(model, cs.WassersteinDRO) else -x_power])
    assert_allclose(
        answers(fit(model, changed, y * 2.0**y_power, e), changed) / 2.0**y_power, answers(fitted, X), atol=1e-4
    )


@pytest.mark.parametrize("model", EXACT + MIXED + NEURAL, ids=str)
@few
@given(seeds, st.integers(1, 299))
def test_saving_and_batching(tmp_path_factory, model, seed, cut):
    X, _, _, fitted = fitted_to_draw(model, seed % 3 if isinstance(model, cs.DIV) else seed)
    path = tmp_path_factory.getbasetemp() / "model"
    cs.save(fitted, path)
    assert_array_equal(answers(cs.load(path), X), answers(fitted, X))
    assert_allclose(
        np.concatenate([answers(fitted, X[:cut]), answers(fitted, X[cut:])]), answers(fitted, X), atol=1e-12
    )


@pytest.mark.parametrize("model", [model for model in EXACT if hasattr(model, "fit_moments")], ids=str)
@few
@given(seeds, st.integers(1, 299))
def test_chunks(model, seed, cut):
    X, y, e = draw(seed)
    moments = sum(
        cs.Moments.from_data(X[rows], y[rows], environment=e[rows]) for rows in (slice(cut), slice(cut, None))
    )
    assert_allclose(clone(model).fit_moments(moments).predict(X), fit(model, X, y, e).predict(X), atol=1e-6)


@pytest.mark.parametrize(
    "model",
    [
        cs.AnchorClassifier(2, 0.1),
        cs.BoostedClassifier(2, 20),
        cs.BlendClassifier(),
        cs.EngressionClassifier(None, 0, 1, 8, 50),
    ],
    ids=str,
)
@settings(max_examples=3)
@given(seeds, st.integers(-10, 10))
def test_probabilities_ignore_units_batches_and_files(tmp_path_factory, model, seed, power):
    if isinstance(model, cs.EngressionClassifier):
        pytest.importorskip("jax")
    X, y, e = draw(seed)
    X[::7, 0], classes = np.nan, np.digitize(y, np.quantile(y, [0.3, 0.7]))
    fitted, path = fit(model, X, classes, e), tmp_path_factory.getbasetemp() / "model"
    probabilities = fitted.predict_proba(X)
    assert_allclose(probabilities.sum(axis=1), 1)
    cs.save(fitted, path)
    assert_allclose(cs.load(path).predict_proba(X[100:]), probabilities[100:], atol=1e-6)
    assert_allclose(fit(model, X * 2.0**power, classes, e).predict_proba(X * 2.0**power), probabilities, atol=1e-4)

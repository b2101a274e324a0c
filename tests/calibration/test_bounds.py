"""No floor, ceiling or grid gives a confident wrong answer."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import causalshift as cs
from causalshift.outcomes.bounds import find_bounds
from causalshift.outcomes.continuous import CONTINUOUS

OPEN = [-np.inf, np.inf]


def coverage(ends, y):
    return np.mean((ends[:, 0] <= y) & (y <= ends[:, 1]))


def sites(rng, count=6, rows=60):
    site = np.repeat(np.arange(count), rows)
    X = rng.normal(size=(len(site), 2))
    return X, X[:, 0] + 0.3 * rng.normal(size=count)[site] + rng.normal(size=len(site)) / 2, site


@pytest.mark.parametrize(
    ("draw", "expected"),
    [
        (lambda z: 10 + z, OPEN),
        (lambda z: z - z.min() + 0.01, OPEN),
        (lambda z: np.round(50 + 3 * z), OPEN),
        (lambda z: np.exp(z / 3), OPEN),
        (lambda z: z**2, [0, np.inf]),
        (lambda z: -np.abs(z), [-np.inf, 0]),
        (lambda z: np.minimum(85 + 10 * z, 100), [-np.inf, 100]),
        (lambda z: np.maximum(7 + z, 5.5), [5.5, np.inf]),
        (lambda z: 1 / (1 + np.exp(2 * z)), [0, 1]),
    ],
)
def test_an_end_is_inferred_only_where_y_piles_up(draw, expected):
    for seed in range(20):
        found = find_bounds("auto", CONTINUOUS, draw(np.random.default_rng(seed).normal(size=(1000, 1))))
        assert [found.low[0], found.high[0]] == expected


@pytest.mark.parametrize("model", [cs.Calibrated(cs.LeastSquares()), cs.BlendRegressor()], ids=["Calibrated", "blend"])
def test_an_inferred_bound_holds_until_labels_contradict_it(model, tmp_path):
    rng = np.random.default_rng(0)
    X, y, site = sites(rng)
    model.fit(X, np.minimum(92 + 8 * y, 100), environment=site)
    assert model.predict([[9, 0]]) <= model.predict_interval([[9, 0]]).max() == 100
    X, y, _ = sites(rng, 1, 300)
    cs.save(cs.adapt(model, X[:100], 150 + 8 * y[:100]), tmp_path / "local")
    scores = cs.evaluate(cs.load(tmp_path / "local"), X[100:], 150 + 8 * y[100:]).iloc[0]
    assert scores.mse < 1.6 * 16 and scores.coverage > 0.82
    assert model.bounds_[1] == 100


def test_declared_bounds_are_firm():
    X, y, site = sites(np.random.default_rng(0))
    model = cs.compare(X, 50 + y, environment=site, bounds=(0, 100)).model
    assert model.predict([[1e3, 0]]) <= 100 and model.predict_interval([[-1e3, 0]]).min() == 0
    with pytest.raises(cs.InputError, match="outside its bounds"):
        cs.adapt(model, X[:5], np.full(5, 132.0))
    with pytest.raises(cs.InputError, match="outside its bounds"):
        cs.BlendRegressor(bounds=(0, None)).fit(X, y, environment=site)
    for wrong in [(1, 0), 5, "positive", (0,), (0, np.nan)]:
        with pytest.raises(cs.InputError, match="bounds must be"):
            cs.Calibrated(cs.LeastSquares(), bounds=wrong).fit(X, y, environment=site)


def test_scores_of_a_bounded_distribution_are_those_of_its_draws():
    X, y, site = sites(np.random.default_rng(0))
    y = y.clip(-1, 1)
    distribution = cs.Calibrated(cs.LeastSquares()).fit(X, y, environment=site).predict_distribution(X[:9])
    draws = distribution.sample(100_000, 0)
    assert (draws.min(), draws.max()) == (-1, 1)
    crps = np.abs(draws - y[:9, None]).mean(axis=1) - np.abs(np.diff(draws)).mean(axis=1) / 2
    assert_allclose(distribution.score(y[:9], "crps"), crps, atol=0.01)
    assert_allclose(distribution.std, draws.std(axis=1), atol=0.01)
    assert_allclose(distribution.cdf(1.0), 1)


@pytest.mark.parametrize("variation", [0, 0.3])
def test_count_intervals_cover_at_any_exposure(variation):
    rng = np.random.default_rng(0)

    def draw(size):
        X, exposure = rng.normal(size=(2000, 2)), size * rng.uniform(0.5, 5, 2000)
        frailty = rng.gamma(variation**-2, variation**2, 2000) if variation else 1
        return X, rng.poisson(exposure * frailty * np.exp(0.3 * X[:, 0])), exposure

    X, y, exposure = draw(1)
    model = cs.Calibrated(cs.AnchorPoisson(1)).fit(X, y, environment=np.arange(2000) % 10, exposure=exposure)
    for size in (4, 52, 365):
        X, y, exposure = draw(size)
        assert 0.85 < coverage(model.predict_interval(X, exposure=exposure), y) < 0.99
    with pytest.raises(cs.InputError, match="fitted with an exposure"):
        cs.evaluate(model, X, y)


def test_a_blend_of_counts_has_no_ceiling_and_engression_names_its_own():
    rng = np.random.default_rng(0)
    X = np.column_stack([np.repeat(np.arange(30.0), 20), rng.normal(size=600)])
    y, far = rng.poisson(np.exp(0.12 * X[:, 0])), [[60, 0], [100, 0]]
    model = cs.BlendRegressor(outcome="count").fit(X, y, environment=np.arange(600) % 8)
    assert model.predict(far)[0] > 8 * y.max()
    assert coverage(model.predict_interval(far), np.exp([7.2, 12])) == 1
    pytest.importorskip("jax")
    with pytest.raises(cs.InputError, match="past what this network can give"):
        cs.Engression(outcome="count", random_state=0).fit(X, y).predict(far)


@pytest.mark.parametrize("factor", [10, 1000, 1e6])
def test_labels_in_other_units_get_intervals_that_cover(factor):
    rng = np.random.default_rng(0)
    X, y, site = sites(rng, 8, 100)
    model, covered = cs.Calibrated(cs.LeastSquares()).fit(X, y, environment=site), []
    for labels in (10, 50) * 8:
        X, y, _ = sites(rng, 1, 250)
        local = cs.adapt(model, X[:labels], factor * y[:labels])
        covered.append(coverage(local.predict_interval(X[50:]), factor * y[50:]))
    assert np.mean(covered[::2]) > 0.8 and np.mean(covered[1::2]) > 0.85
    assert "training units" in local.changes_


@settings(max_examples=12)
@given(
    st.integers(0, 1000),
    st.sampled_from([0, 1, -5]),
    st.sampled_from([np.positive, np.exp, lambda y: np.maximum(y - 2, 0), lambda y: np.round(np.exp(y))]),
    st.booleans(),
)
def test_the_prediction_is_inside_its_interval(seed, drift, shape, blend):
    rng = np.random.default_rng(seed)
    X, y, site = sites(rng, 12, 30)
    months = pd.date_range("2020-01-01", periods=12, freq="MS")[site]
    model = cs.BlendRegressor() if blend else cs.Calibrated(cs.LeastSquares())
    model.fit(X, shape(y) + drift * site, environment=months)
    new = rng.normal(size=(200, 2)) * 4
    for each in (model, cs.adapt(model, X[:20], shape(y[:20]) - 3), cs.adapt(model, new)):
        for level in (0.2, 0.9):
            assert coverage(each.predict_interval(new, level), each.predict(new)) == 1


def test_calibrated_predictions_follow_a_drift():
    X, y, site = sites(np.random.default_rng(0), 24, 40)
    months = pd.date_range("2020-01-01", periods=24, freq="MS")[site]
    model = cs.Calibrated(cs.LeastSquares()).fit(X, 100 + site + y, environment=months)
    assert model.predict([[0, 0]]) == pytest.approx(123, abs=2)
    assert "drift" in model.summary().facts


@pytest.mark.parametrize("model", [cs.Calibrated(cs.AnchorPoisson(1)), cs.BlendRegressor(outcome="count")], ids=str)
def test_a_ceiling_on_a_count_holds_at_any_exposure_and_is_never_put_on_a_rate(model):
    rng = np.random.default_rng(0)
    X, y, site = rng.normal(size=(400, 1)), rng.poisson(2, 400), np.arange(400) % 4
    model.set_params(bounds=(0, 20)).fit(X, y, environment=site)
    assert_allclose(model.predict(np.zeros((2, 1)), exposure=[1, 50]), [2, 20], rtol=0.2)
    with pytest.raises(cs.InputError, match="no fixed range"):
        model.fit(X, y, environment=site, exposure=np.full(400, 0.02))


@pytest.mark.parametrize("rate", [0.05, 3])
def test_the_crps_of_a_count_is_that_of_its_whole_numbers(rate):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 1))
    y = rng.poisson(rate * np.exp(X[:, 0] / 2))
    model = cs.Calibrated(cs.AnchorPoisson(1, alpha=1e-4)).fit(X, y, environment=np.arange(2000) % 5)
    distribution, y = model.predict_distribution(X[:50] / 2), np.append(y[:49], 90)
    by_definition = sum((distribution.cdf(np.full(50, count)) - (y <= count)) ** 2 for count in range(100))
    assert_allclose(distribution.score(y, "crps"), by_definition, atol=1e-12)

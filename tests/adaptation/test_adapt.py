"""`adapt`, against exact posteriors and simulations whose best answer is known."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from safetensors.numpy import load_file
from scipy.optimize import minimize
from sklearn.linear_model import Ridge

import causalshift as cs
from causalshift.adaptation.design import LocalDesign
from causalshift.adaptation.posterior import posterior_mode
from causalshift.outcomes.classes import CLASSES
from causalshift.outcomes.continuous import CONTINUOUS


def sites(seed, count=16, rows=250, *, level=1.0, slope=0.5, context=0.0):
    """X, the mean of y and the environment, which has its own level and its own slope in the second column."""
    rng = np.random.default_rng(seed)
    site, centers = np.repeat(np.arange(count), rows), rng.normal(0, 0.6, (count, 3))
    X = rng.normal(size=(len(site), 3)) + centers[site]
    own = level * rng.normal(size=count)[site] + slope * rng.normal(size=count)[site] * X[:, 1]
    return X, X[:, 0] + np.sin(X[:, 2]) + own + context * centers[site, 1], site


def noisy(mean, seed=0):
    return mean + np.random.default_rng(seed).normal(size=mean.shape)


def fitted(model, **keywords):
    X, mean, site = sites(0, **keywords)
    return model.fit(X, noisy(mean), environment=site)


@pytest.fixture(scope="module")
def blend():
    return fitted(cs.BlendRegressor())


@pytest.fixture(scope="module")
def alike():
    """A model of environments that all have one regression function."""
    return fitted(cs.BlendRegressor(), level=0, slope=0)


def new_sites(count=20, rows=400, **keywords):
    X, mean, site = sites(1, count, rows, **keywords)
    y = noisy(mean, 1)
    return [(X[site == each], y[site == each]) for each in range(count)]


def mse(model, X, y):
    return np.mean((model.predict(X) - y) ** 2)


def design_of(outcome, scores, shared):
    ones = np.ones(scores.shape)
    return LocalDesign(outcome, scores, scores, ones, ones, ones, ones, shared)


def test_the_posterior_and_its_left_out_scores_are_those_of_a_ridge():
    rng = np.random.default_rng(0)
    design, y = rng.normal(size=(12, 5)), rng.normal(size=(12, 1))
    (solution,), left_out = posterior_mode(
        design_of(CONTINUOUS, np.zeros((12, 1)), design), y, [design], np.array([2.0])
    )
    ridge = Ridge(2.0, fit_intercept=False)
    assert_allclose(solution, ridge.fit(design, y[:, 0]).coef_)
    others = [ridge.fit(np.delete(design, i, 0), np.delete(y, i)).predict(design[[i]]) for i in range(12)]
    assert_allclose(left_out, others)


def test_for_classes_it_is_the_penalised_likelihood_s_minimum():
    rng = np.random.default_rng(0)
    design, start, y = rng.normal(size=(40, 4)), rng.normal(size=(40, 1)), np.eye(2)[rng.integers(2, size=40)]
    (solution,), _ = posterior_mode(design_of(CLASSES, start, design), y, [design], np.array([1.0]))

    def objective(coef):
        return CLASSES.negative_log_likelihood(y, start + design @ coef[:, None]).sum() + coef @ coef / 2

    assert_allclose(solution, minimize(objective, np.zeros(4)).x, atol=0.02)


def test_loss_and_intervals_shrink_with_labels_as_planned_and_still_cover(blend):
    found = {}
    for labels in (0, 3, 10, 50, 200):
        models = [(cs.adapt(blend, X[:labels], y[:labels]) if labels else blend, X, y) for X, y in new_sites()]
        found[labels] = pd.concat([cs.evaluate(model, X[200:], y[200:]) for model, X, y in models]).mean()
    table = pd.DataFrame(found).T
    assert table["mse"].is_monotonic_decreasing
    assert table["width"].drop(3).is_monotonic_decreasing
    assert table["mse"][200] < 1.12  # the noise alone gives 1
    assert table["coverage"][[3, 10, 50, 200]].between(0.875, 0.93).all()
    assert_allclose(blend.label_plan_["expected loss"][[10, 50, 200]], table["mse"][[10, 50, 200]], rtol=0.2)


def test_unlabelled_rows_reveal_an_effect_of_the_environment_s_own_mean():
    keywords = {"level": 0.1, "slope": 0, "context": 2}
    model = fitted(cs.Calibrated(cs.LeastSquares()), count=30, **keywords)
    before, after = np.mean([(mse(model, X, y), mse(cs.adapt(model, X), X, y)) for X, y in new_sites(**keywords)], 0)
    assert after < 0.65 * before
    X = new_sites(**keywords)[0][0]
    assert cs.adapt(model, X).expected_gain_ == pytest.approx(1 - after / before, abs=0.15)
    for batch, reason in ((X[:5], "at least 10 rows"), (X[X[:, 0] > np.quantile(X[:, 0], 0.8)], "picked")):
        adapted = cs.adapt(model, batch)
        assert reason in adapted.changes_
        assert_array_equal(adapted.predict_interval(X), model.predict_interval(X))


def test_where_training_showed_no_gain_unlabelled_rows_change_nothing(alike):
    X = new_sites()[0][0]
    adapted = cs.adapt(alike, X)
    assert_array_equal(adapted.predict(X), alike.predict(X))
    assert "no gain" in adapted.changes_


@pytest.mark.parametrize("labels", [10, 50])
def test_labels_cost_little_in_one_more_environment_like_the_rest_as_planned(labels, alike):
    found = [(cs.adapt(alike, X[:labels], y[:labels]), X[50:], y[50:]) for X, y in new_sites(level=0, slope=0)]
    before, after = np.mean([(mse(alike, X, y), mse(model, X, y)) for model, X, y in found], axis=0)
    assert after / before - 1 < 0.5 / labels  # a plain intercept update costs 1 / labels
    assert after / before - 1 == pytest.approx(alike.label_plan_["change"][labels], abs=0.02)
    assert np.mean([model.expected_gain_ for model, _, _ in found]) < 0.03


def test_the_expected_gain_is_each_environment_s_own(alike):
    expected, actual = [], []
    for shift, (X, y) in zip([0, 0.5, 1, 2, 4], new_sites(level=0, slope=0), strict=False):
        adapted = cs.adapt(alike, X[:50], y[:50] + shift)
        expected.append(adapted.expected_gain_)
        actual.append(1 - mse(adapted, X[50:], y[50:] + shift) / mse(alike, X[50:], y[50:] + shift))
    assert np.ptp(actual) > 0.8
    assert expected == pytest.approx(actual, abs=0.15)


@pytest.mark.parametrize("shift", [0.3, 0.6, 3, 1e6])
def test_a_level_that_training_never_showed_is_followed_as_by_an_intercept_update(shift, alike):
    found = []
    for X, y in new_sites(level=0, slope=0):
        errors = y - alike.predict(X)
        ours = mse(cs.adapt(alike, X[:50], y[:50] + shift), X[50:], y[50:] + shift)
        found.append((ours, np.mean((errors[50:] - errors[:50].mean()) ** 2)))
    ours, plain = np.mean(found, axis=0)
    assert ours < 1.02 * plain


@pytest.mark.parametrize(("labels", "limit"), [(10, 1.5), (3000, 1.35)])
def test_clear_evidence_overrules_the_training_environments(labels, limit, alike):
    X, mean, _ = sites(2, 1, 4000, level=0, slope=0)
    y = noisy(mean + 6 if labels == 10 else 2 * np.sign(X[:, 1]) * X[:, 2] - mean)
    adapted = cs.adapt(alike, X[:labels], y[:labels])
    assert mse(adapted, X[3000:], y[3000:]) < limit
    assert 0.8 < cs.evaluate(adapted, X[3000:], y[3000:])["coverage"].iloc[0] < 0.98


def test_a_noisier_environment_gets_wider_intervals(alike):
    X, mean, _ = sites(2, 1, 2000, level=0, slope=0)
    y = 3 * noisy(mean / 3)
    assert cs.evaluate(cs.adapt(alike, X[:200], y[:200]), X, y)["coverage"].iloc[0] > 0.86


@pytest.mark.parametrize("labels", [1, 2, 10, 400])
def test_one_wild_label_has_no_say(labels, blend):
    X, y = new_sites(1, 1000)[0]
    adapted = cs.adapt(blend, X[:labels], np.append(-9999, y[1:labels]))
    without = cs.adapt(blend, X[:labels], np.append(np.nan, y[1:labels]))
    assert "1 label lay far" in adapted.changes_
    assert mse(adapted, X, y) < 1.03 * mse(without, X, y)


@pytest.mark.parametrize("classes", [2, 3])
def test_classes(classes):
    def labels(mean, seed):
        return np.array(["low", "mid", "high"])[np.digitize(noisy(mean, seed), [0] if classes == 2 else [-1, 1])]

    X, mean, site = sites(0, level=1.5)
    model = cs.Calibrated(cs.AnchorClassifier(1, 1e-3)).fit(X, labels(mean, 0), environment=site)
    X, mean, site = sites(1, 12, 300, level=1.5)
    y, before, after = labels(mean, 1), [], []
    for rows in np.split(np.arange(len(y)), 12):
        adapted = cs.adapt(model, X[rows], [*y[rows[:50]], *[None] * 250])
        before.append(cs.evaluate(model, X[rows[50:]], y[rows[50:]]))
        after.append(cs.evaluate(adapted, X[rows[50:]], y[rows[50:]]))
    before, after = pd.concat(before).mean(), pd.concat(after).mean()
    assert after["log_loss"] < 0.8 * before["log_loss"]
    assert after["set_size"] < before["set_size"]
    assert after["coverage"] > 0.88
    picked = cs.adapt(model, X[y == "low"][::20], y[y == "low"][::20])
    assert "one class" in picked.changes_
    assert_array_equal(picked.predict_proba(X), model.predict_proba(X))


def test_a_skewed_count_with_an_exposure():
    def draw(seed, count):
        X, mean, site = sites(seed, count, slope=0.1, level=0.7)
        rng = np.random.default_rng(seed)
        years = rng.uniform(0.2, 3, len(mean))
        return X, rng.poisson(years * np.exp(mean)), site, years

    X, y, site, years = draw(0, 16)
    model = cs.BlendRegressor(outcome="count").fit(X, y, environment=site, exposure=years)
    X, y, site, years = draw(1, 10)
    scores = []
    for rows in np.split(np.arange(len(y)), 10):
        adapted = cs.adapt(model, X[rows[:20]], y[rows[:20]], exposure=years[rows[:20]])
        scores += [cs.evaluate(each, X[rows], y[rows], exposure=years[rows]) for each in (model, adapted)]
    before, after = pd.concat(scores[::2]).mean(), pd.concat(scores[1::2]).mean()
    assert after["deviance"] < 0.6 * before["deviance"]
    assert after["coverage"] > 0.88
    assert_allclose(adapted.predict(X, exposure=years), years * adapted.predict(X))
    assert not (adapted.predict_interval(X, exposure=years) % 1).any()
    with pytest.raises(cs.InputError, match="exposure="):
        cs.adapt(model, X, y)


def test_several_responses_are_matched_by_name():
    X, mean, site = sites(0)
    Y = pd.DataFrame({"u": noisy(mean), "v": 100 * noisy(-mean, 1)})
    model = cs.Calibrated(cs.AnchorRegression(1)).fit(X, Y, environment=site)
    X, y = new_sites(1)[0]
    Y = pd.DataFrame({"u": y + 3, "v": -100 * y - 300})
    adapted = cs.adapt(model, X[:50], Y[["v", "u"]][:50])
    assert (((adapted.predict(X) - Y) ** 2).mean() < [1.4, 14_000]).all()


def test_another_library_s_model_can_be_adapted():
    X, y = new_sites(1)[0]
    assert mse(cs.adapt(fitted(cs.Calibrated(Ridge())), X[:30], y[:30] + 3), X, y + 3) < 1.4


@settings(max_examples=8)
@given(st.integers(0, 400), st.integers(0, 19))
def test_it_predicts_row_by_row_and_survives_a_file_that_holds_none_of_its_rows(blend, tmp_path_factory, labels, place):
    X, y = new_sites()[place]
    adapted, path = cs.adapt(blend, X, np.where(np.arange(400) < labels, y, np.nan)), tmp_path_factory.mktemp("m") / "m"
    assert_allclose(adapted.predict_interval(X[7:8]), adapted.predict_interval(X)[7:8])
    cs.save(adapted, path)
    assert_array_equal(cs.load(path).predict_interval(X), adapted.predict_interval(X))
    assert cs.load(path).changes_ == adapted.changes_
    assert not np.isin(np.append(X, y), np.concatenate([each.ravel() for each in load_file(path).values()])).any()
    assert_array_equal(cs.adapt(cs.load(path), X[:9], y[:9]).predict(X), cs.adapt(blend, X[:9], y[:9]).predict(X))


def test_units_change_nothing():
    X, mean, site = sites(0)
    new, y = new_sites(1)[0]
    found = []
    for unit in (1, 1e6):
        model = cs.Calibrated(cs.LeastSquares()).fit(X / unit, noisy(mean) * unit, environment=site)
        found.append(cs.adapt(model, new[:30] / unit, y[:30] * unit).predict_interval(new / unit) / unit)
    assert_allclose(*found, atol=0.02)


def test_bad_input_names_its_remedy(blend):
    X, y = new_sites(1)[0]
    old = cs.load(Path(__file__).parents[1] / "saved_models/1/Calibrated.model")
    for call, message in (
        (lambda: cs.adapt(cs.LeastSquares().fit(X, y), X), "Calibrated"),
        (lambda: cs.adapt(old, X), "Fit it again"),
        (lambda: cs.adapt(blend, X, y[:10]), "same rows"),
        (lambda: cs.adapt(blend, X, y + np.inf), "infinite"),
        (lambda: cs.adapt(blend, X).fit(X, y), "adapt"),
    ):
        with pytest.raises(cs.InputError, match=message):
            call()


@pytest.mark.parametrize("rate", [0.03, 0.15])
@pytest.mark.parametrize("labels", [50, 1000])
def test_rare_counts_are_not_overfitted(rate, labels):
    rng = np.random.default_rng(0)
    X, site = rng.normal(size=(12_000, 4)), np.arange(4000) % 10
    y = rng.poisson(rate * np.exp(0.4 * X[:, 0]))
    model = cs.Calibrated(cs.AnchorPoisson(1, alpha=1e-4)).fit(X[-4000:], y[-4000:], environment=site)
    adapted = cs.adapt(model, X[:labels], y[:labels])
    before, after = (cs.evaluate(each, X[1000:8000], y[1000:8000])["deviance"].item() for each in (model, adapted))
    assert after < 1.05 * before
    assert adapted.expected_gain_ < 0.1

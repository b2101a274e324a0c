from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMRegressor
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.optimize import minimize_scalar
from scipy.special import expit
from sklearn.linear_model import LassoCV

from causalshift import (
    BlendClassifier,
    BlendRegressor,
    InputError,
    LeastSquares,
    diagnose,
    evaluate,
    limit_threads,
    load,
    save,
)
from causalshift.blend import training
from causalshift.blend.stacking import Stacking
from causalshift.data.dataset import prepare
from causalshift.datasets import make_linear_system
from causalshift.outcomes.continuous import CONTINUOUS


def curved(seed, environments=8, rows=150):
    """X, the true mean, and environments."""
    rng = np.random.default_rng(seed)
    e = np.repeat(np.arange(environments), rows)
    X = rng.normal(size=(len(e), 4)) + rng.normal(0, 0.5, (environments, 4))[e]
    return X, 2 * np.sin(X[:, 0]) + X[:, 1] * (X[:, 2] > 0) + X[:, 3], e


def noisy(mean, seed=0):
    return mean + np.random.default_rng(seed).normal(size=mean.shape)


def test_it_beats_both_least_squares_and_lightgbm_and_covers():
    (X, mean, e), (new, truth, _) = curved(1), curved(2, 20)
    y = noisy(mean)
    blend = BlendRegressor().fit(X, y, environment=e)
    peers = LeastSquares().fit(X, y), LGBMRegressor(verbose=-1, n_jobs=1).fit(X, y).booster_
    ours, *theirs = (np.mean((model.predict(new) - truth) ** 2) for model in (blend, *peers))
    assert ours < 0.7 * min(theirs)
    assert_allclose(blend.weights_.sum(), 1)
    assert blend.weights_.min() >= 0
    assert blend.caution_ is None
    assert 0.87 < evaluate(blend, new, noisy(truth, 5))["coverage"].item() < 0.93


def test_classes_come_close_to_the_true_probabilities_and_sets_cover():
    (X, score, e), (new, truth, _) = curved(1, rows=300), curved(2, 20)
    y, new_y = (np.where(np.random.default_rng(7).random(len(s)) < expit(s), "ill", "well") for s in (score, truth))
    blend = BlendClassifier().fit(X, y, environment=e)
    assert list(blend.classes_) == ["ill", "well"]
    assert np.abs(blend.predict_proba(new)[:, 0] - expit(truth)).mean() < 0.07
    assert 0.87 < blend.predict_set(new)[np.arange(len(new)), (new_y == "well") * 1].mean() < 0.94


def test_a_class_that_one_environment_alone_has_stays_finite():
    X, score, e = curved(0, 4, 60)
    y = np.where((e == 3) & (X[:, 0] > 0.5), 2, score > 0)
    probabilities = BlendClassifier().fit(X, y, environment=e).predict_proba(X)
    assert_allclose(probabilities.sum(axis=1), 1)
    assert probabilities[y == 2, 2].mean() > probabilities[y != 2, 2].mean() > 0


def test_counts_follow_the_exposure_and_have_whole_intervals():
    X, score, e = curved(0)
    rng = np.random.default_rng(3)
    years, rate = rng.uniform(0.5, 4, len(e)), np.exp(score / 3)
    blend = BlendRegressor(outcome="count").fit(X, rng.poisson(years * rate), environment=e, exposure=years)
    assert np.abs(np.log(blend.predict(X) / rate)).mean() < 0.15
    assert_allclose(blend.predict(X, years), years * blend.predict(X))
    ends = blend.predict_interval(X, exposure=years)
    assert ends.min() == 0
    assert not (ends % 1).any()


@pytest.mark.usefixtures("repeated_fits")
def test_shift_protects_against_stronger_shifts():
    ratios = []
    for seed in range(6):
        system = make_linear_system(5, 40, random_state=seed)
        shifts = list(system.interventions.items())
        X, y, e = system.under(dict(shifts[:20])).sample(100, seed)
        new = system.under({label: shift.stronger(9) for label, shift in shifts[20:]}).sample(100, seed)
        models = BlendRegressor(9, reference=0 if seed else None), LeastSquares()
        fits = (model.fit(X, y, environment=e) for model in models)
        ratios.append(
            np.divide(*(evaluate(fit, new.X, new.y, environment=new.environment)["mse"].max() for fit in fits))
        )
    assert np.exp(np.log(ratios).mean()) < 0.55


def test_held_out_predictions_cannot_know_an_environments_own_level():
    rng = np.random.default_rng(0)
    e = np.repeat(np.arange(12), 50)
    X = np.column_stack([rng.normal(size=12)[e], rng.normal(size=600)])  # the first column gives the environment away
    y = 3 * rng.normal(size=12)[e] + rng.normal(size=600)
    found = BlendRegressor().cross_fit_dataset(prepare(X, y, outcome=CONTINUOUS, environment=e))
    assert sorted(found.rows) == list(range(600))
    assert np.mean((y[found.rows] - found.predictions[:, 0]) ** 2) > 0.8 * y.var()


@pytest.mark.parametrize("amplification", [0, 3])
def test_weights_of_two_members_are_the_minimum_of_the_stated_objective(amplification):
    rng = np.random.default_rng(0)
    codes, y = np.repeat(np.arange(6), 40), rng.normal(size=(240, 1))
    predictions = y[..., None] + rng.normal(size=(240, 1, 2)) * [1, 2] + (rng.normal(size=(6, 1, 2)) * [1, 0])[codes]

    def risks(share, amplification):
        errors = (y - predictions @ [share, 1 - share]).reshape(6, 40)
        return (errors**2).mean(axis=1) + amplification * errors.mean(axis=1) ** 2

    def objective(share):
        units = np.sqrt(risks(0.5, 0))
        relative = np.mean(risks(share, amplification) / units) / np.mean(risks(0.5, 0) / units)
        return relative + 0.05 * 2 * (share - 0.5) ** 2

    stacking, prior = Stacking(CONTINUOUS, y, predictions, codes, np.full(6, amplification)), np.full(2, 0.5)
    found = stacking.weights(np.ones(240), prior, 0.05)
    assert_allclose(found[0], minimize_scalar(objective, bounds=(0, 1)).x, atol=1e-3)
    # An environment of no importance has no say.
    counted, other = (codes > 0) * 1.0, replace(stacking, y=y + 9 * (codes == 0)[:, None])
    assert_allclose(stacking.weights(counted, prior, 0.05), other.weights(counted, prior, 0.05))


def test_two_environments_are_enough_and_it_says_what_the_weights_rest_on():
    X, mean, e = curved(0, 2, 300)
    blend = BlendRegressor().fit(X, noisy(mean), environment=e)
    assert "environments that it has seen" in blend.caution_
    assert blend.caution_ in blend.summary().intervals
    assert np.mean((blend.predict(X) - mean) ** 2) < 0.4
    with pytest.raises(InputError, match="one environment"):
        BlendRegressor().fit(X, mean)


def test_its_own_setting_of_ordered_holds_for_rows_that_a_wrapper_made():
    X, mean, e = curved(0, 4, 20)
    assert BlendRegressor(ordered=True).fit_dataset(prepare(X, mean, outcome=CONTINUOUS, environment=e)).ordered_


def test_units_threads_and_sparseness_change_nothing():
    X, mean, e = curved(0, 5, 60)
    y = noisy(mean)
    with limit_threads(1):
        expected = BlendRegressor().fit(X, y, environment=e).predict(X)
    with limit_threads(2):
        assert_allclose(BlendRegressor().fit(X, y, environment=e).predict(X), expected, atol=1e-9)
    assert_allclose(
        BlendRegressor().fit(X * 1024, y / 1024, environment=e).predict(X * 1024) * 1024, expected, atol=0.02
    )
    assert_allclose(BlendRegressor().fit(sparse.csr_array(X), y, environment=e).predict(X), expected, atol=0.02)


def test_several_responses_count_alike_whatever_their_units():
    X, mean, e = curved(0, 5, 80)
    y = noisy(np.column_stack([mean, X[:, 0]]))
    plain, scaled = (BlendRegressor().fit(X, y * units, environment=e) for units in ([1, 1], [1, 1024]))
    assert_allclose(scaled.predict(X), plain.predict(X) * [1, 1024], rtol=1e-6)
    assert plain.predict_interval(X).shape == (400, 2, 2)


def test_a_table_larger_than_the_sample_is_fitted_as_well(monkeypatch):
    X, mean, e = curved(0, 6, 500)
    monkeypatch.setattr(training, "_SAMPLE_ROWS", 2_000)
    blend = BlendRegressor(reference=0)
    found = blend.cross_fit_dataset(prepare(X, noisy(mean), outcome=CONTINUOUS, environment=e))
    assert 1_600 < len(found.rows) < 1_700  # the reference is left out
    assert np.mean((found.predictions[:, 0] - mean[found.rows]) ** 2) < 0.2


@pytest.mark.parametrize("seed", range(12))
def test_awkward_tables_give_finite_answers_that_survive_a_file(seed, tmp_path):
    rng = np.random.default_rng(seed)
    rows, width = rng.choice([24, 90, 300]), rng.choice([1, 3, 40])
    e = rng.permutation(np.arange(rows) % rng.choice([2, 3, 7]))
    X = pd.DataFrame(rng.standard_t(2, (rows, width)) * 10.0 ** rng.integers(-3, 6, width)).add_prefix("x")
    score = noisy(np.tanh(X["x0"].to_numpy() / X["x0"].std()), seed)
    X = X.mask(rng.random(X.shape) < 0.1).assign(same=1.0, kind=rng.choice(["a", "b", None], rows))
    X.loc[e == 0, "x0"] = np.nan
    y, model = [
        (score, BlendRegressor()),
        (np.exp(score), BlendRegressor()),
        (rng.poisson(np.exp(score)), BlendRegressor(outcome="count")),
        (np.digitize(score, [0, 1.5]), BlendClassifier()),
    ][seed % 4]
    model.set_params(shift=rng.choice([1, 4]), reference=[None, 1][seed % 3 == 0], ordered=seed % 5 == 0)
    model.fit(X, y, environment=e, sample_weight=rng.integers(4, size=rows) if seed % 2 else None)
    save(model, tmp_path / "m")
    new, loaded = X.assign(kind="unseen"), load(tmp_path / "m")
    assert np.isfinite(model.predict_mean(new)).all()
    assert seed % 4 == 0 or model.predict_mean(new).min() >= 0
    assert_array_equal(loaded.predict_mean(new), model.predict_mean(new))
    answer = "predict_set" if seed % 4 == 3 else "predict_interval"
    assert_array_equal(getattr(loaded, answer)(new, 0.5), getattr(model, answer)(new, 0.5))
    assert_array_equal(loaded.weights_, model.weights_)


def test_it_can_be_diagnosed_and_refuses_bad_input():
    X, mean, e = curved(0, 5, 40)
    blend = BlendRegressor().fit(X, noisy(mean), environment=e)
    assert diagnose(blend, X + 20).batches["stretch"].item() > 10
    with pytest.raises(InputError, match="x0"):
        blend.predict(np.full((1, 4), np.inf))
    for settings, message in (
        ({"shift": 0.5}, "shift must"),
        ({"reference": 9}, "reference"),
        ({"ordered": 2}, "ordered"),
    ):
        with pytest.raises(InputError, match=message):
            BlendRegressor(**settings).fit(X, mean, environment=e)


@pytest.mark.parametrize("classes", [False, True])
def test_a_few_genes_among_many_are_found(classes):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1200, 600))
    y = X[:, :3] @ [2, -1.5, 1] + rng.normal(size=1200)
    model = (BlendClassifier if classes else BlendRegressor)()
    model.fit(X[:200], y[:200] > 0 if classes else y[:200], environment=np.arange(200) % 5)
    lasso = LassoCV(cv=4, eps=0.02).fit(X[:200], y[:200]).predict(X[200:])
    assert model.weights_.idxmax() == "sparse linear"
    if classes:
        assert np.mean(model.predict(X[200:]) == (y[200:] > 0)) > np.mean((lasso > 0) == (y[200:] > 0)) - 0.04
    else:
        assert np.mean((model.predict(X[200:]) - y[200:]) ** 2) < 1.15 * np.mean((lasso - y[200:]) ** 2)

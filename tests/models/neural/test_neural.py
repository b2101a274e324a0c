import json
import pickle
import subprocess
import sys
import threading
from _thread import interrupt_main
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.base import clone
from sklearn.linear_model import LinearRegression

from causalshift import DIV, ConvergenceError, Engression, InputError, NeuralIPP, compare, evaluate, load, save
from causalshift.datasets import make_instrumental_system, make_linear_system, make_preadditive_system
from causalshift.outcomes.distributions.base import Gaussian
from causalshift.storage.description import build_model, state_of
from causalshift.validation.path import HasPath

pytest.importorskip("jax")

VERSION_1 = Path(__file__).parents[2] / "saved_models" / "1"


def heteroscedastic(rows, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-2, 2, (rows, 2))
    truth = Gaussian(np.sin(2 * X[:, 0]) + X[:, 1], 0.6 + 0.2 * X[:, 1])
    return X, truth.sample(1, rng)[:, 0], truth


@pytest.fixture(scope="module")
def fitted():
    return Engression(0).fit(*heteroscedastic(4000)[:2])


def test_engression_learns_a_known_distribution(fitted):
    X, y, truth = heteroscedastic(10_000, seed=1)
    ours = fitted.predict_distribution(X)
    assert not fitted.single_index_
    assert np.abs(ours.interval(0.8) - truth.interval(0.8)).mean() < 0.1
    assert stats.kstest(ours.cdf(y), "uniform").statistic < 0.05
    assert_allclose(evaluate(fitted, X, y)["crps"], truth.score(y).mean(), rtol=0.03)


def test_sampled_summaries_agree_with_fresh_draws_and_scoringrules(fitted):
    import scoringrules

    X, y, _ = heteroscedastic(20, seed=2)
    ours, draws = fitted.predict_distribution(X), fitted.sample(X, 20_000, 0)
    assert_allclose(ours.mean, draws.mean(axis=1), atol=0.03)
    assert_allclose(ours.std, draws.std(axis=1), rtol=0.04)
    assert_allclose(ours.score(y), scoringrules.crps_ensemble(y, draws, backend="numpy"), atol=0.02)
    repeated = fitted.sample(X[[0] * 3000], 1, 0)[:, 0]  # rows do not share their noise
    assert stats.ks_2samp(repeated, draws[0]).pvalue > 0.001


def test_a_row_does_not_depend_on_its_batch(fitted):
    X = heteroscedastic(700, seed=3)[0]
    assert_array_equal(fitted.predict(X)[333:340], fitted.predict(X[333:340]))
    assert_array_equal(fitted.predict_quantiles(X[::-1], [0.1, 0.7])[::-1], fitted.predict_quantiles(X, [0.1, 0.7]))


def test_same_seed_same_fit_and_no_recompiling(fitted):
    from causalshift.models.neural.steps import _program

    X, y, _ = heteroscedastic(4000)
    compiles = _program.cache_info().misses
    assert_array_equal(clone(fitted).fit(X, y).predict(X[:50]), fitted.predict(X[:50]))
    assert not np.array_equal(Engression(1).fit(X[:777], y[:777]).predict(X[:50]), fitted.predict(X[:50]))
    assert _program.cache_info().misses == compiles


@pytest.mark.parametrize("link, most", [("square", 0.1), ("softplus", 0.01), ("cubic", 15), ("log", 0.002)])
def test_engression_extrapolates_under_preadditive_noise(link, most):
    system, far = make_preadditive_system(link), np.linspace(2, 4, 20)[:, None]
    model = Engression(0, steps=500).fit(*system.sample(10_000, 0))
    assert model.single_index_
    assert np.mean((model.predict(far) - system.mean(far)) ** 2) < most


def test_the_single_index_recovers_its_direction_through_ties_and_weights():
    from causalshift.models.neural.single_index import fit_single_index

    rng = np.random.default_rng(0)
    x, weights = rng.normal(size=(6000, 3)), rng.uniform(0.5, 2, 6000)
    y = np.maximum(x @ [1.5, -1, 0] + rng.normal(size=6000), -1)  # three rows in ten are at the floor
    fit = fit_single_index(x, y, weights)
    assert_allclose(fit.index, [1.5, -1, 0], atol=0.06)
    assert_allclose(np.interp([-4, 0, 3, 8], fit.points, fit.link), [-1, 0, 3, 8], rtol=0.08, atol=0.05)


def test_two_responses_keep_their_dependence():
    import scoringrules

    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 1))
    Y = X * [1, -1] + rng.multivariate_normal([0, 1e6], [[1, 8], [8, 100]], 3000)
    model = Engression(0, beta=1.3).fit(X, Y)
    draws = model.sample([[0.0]], 2000, 0)
    assert_allclose(np.corrcoef(draws[0])[0, 1], 0.8, atol=0.07)
    assert model.predict_interval(X[:3]).shape == (3, 2, 2)
    expected = scoringrules.es_ensemble(Y[:1], draws.transpose(0, 2, 1), backend="numpy")
    assert_allclose(model.predict_distribution([[0.0]]).score(Y[:1]), expected, rtol=0.06)


@pytest.mark.parametrize("rule", ["scrps", "crps"])
def test_training_recovers_a_known_spread(rule):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(6000, 1))
    model = NeuralIPP(0, rule, 0, steps=400).fit(
        X, X[:, 0] + 3 * rng.normal(size=6000), environment=np.arange(6000) % 3
    )
    assert_allclose(model.predict_distribution(X[:200]).std.mean(), 3, rtol=0.06)


def test_the_penalty_makes_risks_equal():
    rng = np.random.default_rng(0)
    e, X = np.arange(6000) % 3, rng.normal(size=(6000, 1))
    y = X[:, 0] + np.array([1, 1, 2])[e] * rng.normal(size=6000)
    path = NeuralIPP(0, random_state=0, steps=400).fit(X, y, environment=e).path([0, 30])
    assert path.risks.var(axis=1).iloc[1] < path.risks.var(axis=1).iloc[0] / 4
    assert path[1].objective_ < path[0].risks_.mean() + 30 * path[0].risks_.var(ddof=0)


def test_a_path_reports_the_least_squares_line_through_its_means(sample):
    X, y, e = sample
    X, weights = np.column_stack([X, np.full(len(y), 0.1)]), 1.0 + np.arange(len(y)) % 3
    model = NeuralIPP(0, random_state=0, steps=50).fit(X, y, environment=e, sample_weight=weights)
    path = model.path([10, 0, 10])
    lines = [LinearRegression().fit(X[:, :4], fit.predict(X), weights) for fit in path]
    assert_allclose(path.coefs, [[*line.coef_, 0] for line in lines], atol=1e-8)
    assert_allclose(path.intercepts, [line.intercept_ for line in lines], atol=1e-8)
    assert model.tuned_settings() == {"penalty": 0}
    assert not isinstance(model, HasPath)  # a path costs as much as a fit at each λ


def test_auto_stops_where_risks_are_equal():
    X = np.random.default_rng(1).normal(size=(900, 2))
    model = NeuralIPP(random_state=0, steps=100).fit(X[:, :1], X.sum(axis=1), environment=np.arange(900) % 3)
    assert model.penalty_ == 0
    assert model.p_value_ > 0.05


@pytest.fixture(scope="module")
def confounded():
    rng = np.random.default_rng(0)
    hidden, w, arm = rng.normal(size=4000), rng.normal(size=4000), rng.integers(3, size=4000)
    x = np.array([0, 3, 1])[arm] + hidden + w + rng.normal(size=4000)
    y = x - 3 * hidden + 2 * w + rng.normal(size=4000)
    return pd.DataFrame({"x": x, "y": y, "w": w, "arm": np.array(list("abc"))[arm]})


@pytest.fixture(scope="module")
def div(confounded):
    table = confounded
    return DIV(0, members=2, steps=1200).fit(table[["x"]], table.y, instruments=table.arm, covariates=table[["w"]])


def test_div_recovers_the_causal_slope_where_regression_does_not(div, confounded):
    assert np.linalg.lstsq(confounded[["x", "w"]].assign(c=1), confounded.y)[0][0] < 0.3
    assert_allclose(np.diff(div.predict([[0], [3]])) / 3, 1, atol=0.08)
    assert_allclose(div.quantile_effect(3, 0, [0.3, 0.7]), 3, atol=0.4)
    assert_allclose(div.predict_distribution([[1]]).std, np.sqrt(14), rtol=0.12)
    assert_allclose(np.diff(div.predict([[1], [1]], covariates=[[-1], [1]])), 4, atol=0.2)
    assert div.mismatch_ < div.mismatch_tolerance_
    assert 0 < div.member_spread([[1]], covariates=[[1]])[0] < 0.2
    low, high = div.mean_band([[3]], 0.99, baseline=0)[0]
    assert 2.4 < low < 3 < high < 3.6


def covariate_sample(model):
    """The rows that a model holds, in the covariates' own units."""
    state = state_of(model, statistics=True)
    rows, scaling = state["covariate_sample"], state["ensemble"]["inputs"]
    return scaling["center"][-rows.shape[1] :] + scaling["scale"][-rows.shape[1] :] * rows


def test_div_pools_over_synthetic_covariates_as_over_the_real_ones(div, confounded):
    for x in (0.0, 3.0):
        pooled = div.predict_distribution([[x]])
        real = div.predict_distribution(np.full((len(confounded), 1), x), covariates=confounded[["w"]])
        assert_allclose(pooled.mean, real.mean.mean(), atol=0.25)  # 512 draws leave an error of 0.09
        assert_allclose(pooled.std, np.sqrt(np.mean(real.std**2) + real.mean.var()), rtol=0.06)


def test_a_saved_div_holds_no_covariate_row(tmp_path):
    rng = np.random.default_rng(0)
    W, (z, hidden) = rng.normal(size=(300, 6)), rng.normal(size=(2, 300))
    x = 2 * z + hidden + W[:, 0]
    model = DIV(0, members=1, steps=100).fit(x[:, None], x + hidden + W[:, 1], instruments=z, covariates=W)
    save(model, tmp_path / "m")
    again = load(tmp_path / "m")
    assert np.linalg.norm(covariate_sample(again)[:, None] - W, axis=-1).min() > 0.1
    assert (again.columns_.instruments.width, again.covariates_.width, again.columns_.anchors.width) == (1, 6, 0)


def test_a_version_1_div_gives_up_its_real_rows_when_saved_again(div, confounded, tmp_path):
    state = state_of(load(VERSION_1 / "DIV.model"), statistics=True)
    assert not state["sample_is_synthetic"]
    # That file's covariate is a category, which tells no row from another: give a numeric one the same state.
    state, w = state_of(div, statistics=True), confounded[["w"]]
    rows = ((w - w.mean()) / w.std(ddof=0)).sample(1024, replace=True, random_state=0).to_numpy(np.float32)
    old = build_model(
        "div", {}, state | {"covariate_sample": rows, "sample_is_synthetic": False, "pooled_draws": None}, 3
    )
    save(old, tmp_path / "default")
    save(old, tmp_path / "whole", statistics=True)
    default, real = load(tmp_path / "default"), covariate_sample(old)
    assert_array_equal(covariate_sample(load(tmp_path / "whole")), real)
    assert np.isin(covariate_sample(default), real).mean() < 0.01
    assert_allclose(default.predict([[1]]), old.predict([[1]]), atol=0.3)
    assert_array_equal(default.predict([[1]], covariates=[[1]]), old.predict([[1]], covariates=[[1]]))


@pytest.mark.parametrize(
    "place, value",
    [
        ("ensemble.network.head", 10**9),
        ("ensemble.network.trunk", 33),
        ("ensemble.network.noise", 0),
        ("ensemble.network.inputs", 2.0),
        ("ensemble.network", None),
        ("ensemble.members", np.zeros(3, np.float32)),
        ("ensemble.inputs.scale", np.ones(7)),
        ("covariate_sample", np.zeros((0, 1), np.float32)),
        ("covariate_sample", np.zeros((9, 2), np.float32)),
        ("covariate_sample", np.full((9, 1), np.nan, np.float32)),
        ("pooled_draws", 2**40),
        ("errors.values", np.zeros((1, 256, 1, 3))),
        ("ensemble.curves.points", np.zeros((1, 256))),
        ("mismatch", "none"),
    ],
)
def test_a_damaged_state_is_refused(place, value, div):
    state = inner = state_of(div, statistics=False)
    *outer, name = place.split(".")
    for key in outer:
        inner = inner[key]
    inner[name] = value
    with pytest.raises((ValueError, TypeError, AttributeError)):
        build_model("div", {}, state, 3)


def test_div_with_a_binary_and_a_continuous_treatment():
    rng = np.random.default_rng(0)
    Z, hidden = rng.normal(size=(6000, 2)), rng.normal(size=6000)
    treated, dose = 2 * Z[:, 0] + hidden > rng.normal(size=6000) / 2, Z[:, 1] + hidden
    X = pd.DataFrame({"arm": np.where(treated, "on", "off"), "dose": dose})
    model = DIV(0, members=1, steps=1500).fit(X, 3 * treated - dose + 2 * hidden + rng.normal(size=6000), instruments=Z)
    assert_allclose([model.quantile_effect(x, ["off", 0]) for x in (["on", 0], ["off", 1])], [3, -1], atol=0.2)


def test_a_stuck_fit_or_a_useless_instrument_is_no_answer():
    X, y, Z = make_instrumental_system("softplus").sample(10_000, 0)
    with pytest.raises(ConvergenceError, match="does not reproduce"):
        DIV(0, members=1, steps=5).fit(X, y, instruments=Z)
    with pytest.raises(InputError, match="too weak"):
        DIV(0).fit(X, y, instruments=Z[::-1])
    with pytest.raises(InputError, match="needs instruments"):
        DIV(0).fit(X, y)


def test_clear_errors(fitted):
    X, y, _ = heteroscedastic(200)
    with pytest.raises(InputError, match="NaN"):
        Engression().fit(X, np.append(y[1:], np.nan))
    with pytest.raises(InputError, match="infinite"):
        fitted.predict([[0, np.inf]])
    with pytest.raises(InputError, match="expecting 2"):
        fitted.predict(np.zeros((1, 3)))
    with pytest.raises(ConvergenceError, match="diverged"):
        Engression(0, learning_rate=1e4).fit(X, y)


def test_interrupt_stops_every_member_and_leaves_no_fit(fitted):
    model, before = NeuralIPP(0, steps=10**7), threading.active_count()
    X, y, _ = heteroscedastic(200)
    timer = threading.Timer(1, interrupt_main)
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, y, environment=np.arange(200) % 2)
    timer.join()
    assert threading.active_count() <= before
    assert not hasattr(model, "n_features_in_")


def test_save_and_pickle(fitted, div, tmp_path):
    for model, X in ((fitted, [[0.3, 1.0]]), (div, [[0.3]])):
        save(model, tmp_path / "m")
        for again in (load(tmp_path / "m"), pickle.loads(pickle.dumps(model))):
            assert_array_equal(again.predict_interval(X), model.predict_interval(X))


@pytest.mark.parametrize(
    "options",
    [
        "--method engression --features x,w",
        "--method neural-ipp --features x --environment arm --penalty 1",
        "--method div --instruments arm --covariates w",
    ],
)
def test_command_line(options, cli, confounded, tmp_path):
    data, model, out = tmp_path / "in.csv", tmp_path / "m", tmp_path / "out.csv"
    confounded[:1000].to_csv(data, index=False)
    cli("fit", data, "--target", "y", "--steps", 300, "--members", 1, "--output", model, *options.split())
    cli("predict", model, data, "--output", out, "--level", 0.9)
    given = {"covariates": confounded[:1000]} if "div" in options else {}
    assert_allclose(pd.read_csv(out)[["lower", "upper"]], load(model).predict_interval(confounded[:1000], **given))
    assert json.loads(cli("evaluate", model, data, "--json"))["mean"]["coverage"] > 0.8


def test_a_missing_extra_gives_the_install_command():
    script = "import sys; sys.modules['jax'] = None; import causalshift; causalshift.Engression().fit([[0]], [0])"
    assert (
        'pip install ".[neural]"'
        in subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
    )


def test_a_distribution_keeps_the_rows_it_was_given(sample):
    model, X = Engression(0, members=1, steps=50).fit(sample.X, sample.y), sample.X[:5].copy()
    expected, distribution = model.predict(X), model.predict_distribution(X)
    X += 10
    assert_allclose(distribution.mean, expected)


def test_div_follows_a_confounded_curve_and_keeps_it_in_a_file(tmp_path):
    rng = np.random.default_rng(0)
    z, (hidden, own, noise) = rng.uniform(-2, 2, 6000), rng.normal(size=(3, 6000))
    x, points = z + hidden + own / 2, np.linspace(-2, 2, 21)[:, None]
    y = 2 * np.tanh(x) + x**2 / 4 - 2 * hidden + noise / 2
    model = DIV(0, members=1, steps=2500).fit(x[:, None], y, instruments=z)
    assert np.mean((model.predict(points) - (2 * np.tanh(points) + points**2 / 4)[:, 0]) ** 2) < 0.015
    assert np.abs(model.sample(points, 4000, 0).mean(axis=1) - model.predict(points)).max() < 0.15
    save(model, tmp_path / "m")
    assert (load(tmp_path / "m").predict(points) == model.predict(points)).all()


def test_div_refuses_a_weak_instrument():
    rng = np.random.default_rng(0)
    z, (hidden, own) = rng.integers(2, size=2000), rng.normal(size=(2, 2000))
    x = 0.3 * z + hidden + own
    with pytest.raises(InputError, match="IVRegression"):
        DIV(0).fit(x[:, None], x - 2 * hidden, instruments=z)


def test_compare_tries_the_neural_methods():
    X, y, site = make_linear_system(2, 4, random_state=0).sample(60, 0)
    result = compare(X, y, environment=site, neural=True, methods="linear")
    assert (result.table["mean"][["engression", "neural IPP"]] < 2 * result.table["mean"]["constant"]).all()


@pytest.mark.parametrize("binary_treatment", [False, True])
def test_div_with_a_binary_response(binary_treatment, cli, tmp_path):
    rng = np.random.default_rng(0)
    z, hidden, own, noise = rng.normal(size=(4, 6000))
    x = 1.5 * z + hidden + own / 2
    x = 1.0 * (x > 0) if binary_treatment else x
    pd.DataFrame({"x": x, "z": z, "y": 1 * (x - hidden + noise / 2 > 0.3)}).to_csv(tmp_path / "in.csv", index=False)
    options = "--target y --method div --instruments z --members 2 --steps 1500"
    cli("fit", tmp_path / "in.csv", *options.split(), "--output", tmp_path / "m")
    pd.DataFrame({"x": [0, 1]}).to_csv(tmp_path / "at.csv", index=False)
    cli("predict", tmp_path / "m", tmp_path / "at.csv", "--band", 0.95, "--output", tmp_path / "out.csv")
    found, truth = pd.read_csv(tmp_path / "out.csv"), stats.norm.cdf([-0.3, 0.7], scale=np.sqrt(1.25))
    assert_allclose(found.prediction, truth, atol=0.04)
    assert ((found.mean_lower < truth) & (truth < found.mean_upper)).all()
    draws = load(tmp_path / "m").sample([[0], [1]], 5000, 0)
    assert set(draws.ravel()) == {0, 1}
    assert_allclose(draws.mean(axis=1), found.prediction, atol=0.025)


def test_bands_are_refused_where_nothing_supports_them(confounded):
    with pytest.raises(InputError, match="Fit again"):
        load(VERSION_1 / "DIV.model").mean_band(pd.DataFrame({"a": [0.0], "b": [0.0]}))
    table = confounded[:1000]
    model = DIV(0, members=1, steps=300).fit(table[["x"]], table.y, instruments=table.arm, covariates=table[["w"]])
    with pytest.raises(InputError, match="Raise members"):  # how the effect varies with w is the networks' alone
        model.mean_band([[1]])

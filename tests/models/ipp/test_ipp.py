import json
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, stats
from sklearn.linear_model import LinearRegression

from causalshift import IPP, ConvergenceError, InputError, evaluate, load, save
from causalshift.datasets import make_linear_system, make_location_scale_system
from causalshift.models.ipp import newton
from causalshift.outcomes.distributions.scores import RULES, gaussian
from causalshift.storage.description import build_model, state_of
from causalshift.validation.evaluation import overall


def parameters(model):
    return np.array([model.intercept_, *model.coef_, model.scale_intercept_, *model.scale_coef_])


def test_single_cell_figures(rpe1):
    train, test, _ = rpe1
    model = IPP().fit(train.X, train.y, environment=train.environment)
    assert model.penalty_ == 30
    path = model.path([0, 10, 70, 25, 30])
    assert_allclose([fit.objective_ for fit in path[:3]], [0.42852241, 0.50745406, 0.56006602], atol=1e-8, rtol=0)
    assert path.p_values[3] < 0.05 < path.p_values[4]
    assert path.risks.shape == (5, 10)
    scores = overall(evaluate(model, test.X, test.y, environment=test.environment))
    assert_allclose(scores[["mse", "coverage"]], [[0.255, 0.901], [0.547, 0.691]], atol=5e-4)
    assert_allclose(scores["width"]["mean"], 1.63, atol=5e-3)


@pytest.mark.parametrize("rule", ["log", "scrps"])
def test_identification(rule):
    errors = []
    for seed in range(15):
        system = make_location_scale_system(seed)
        X, y, e = system.sample(1000, seed + 100)
        path = IPP(0, rule, fit_intercept=False).fit(X, y, environment=e).path([0, 30])
        errors.append([np.sum((m.coef_ - system.coef) ** 2 + (m.scale_coef_ - system.scale_coef) ** 2) for m in path])
    pooled, invariant = np.median(errors, axis=0)
    assert invariant < pooled / 20


def test_no_penalty_is_maximum_likelihood(sample):
    X, y, e = sample
    Z = np.column_stack([np.ones(len(y)), X])
    best = optimize.minimize(lambda t: -stats.norm.logpdf(y, Z @ t[:5], np.exp(Z @ t[5:])).mean(), np.zeros(10))
    assert_allclose(parameters(IPP(0).fit(X, y, environment=e)), best.x, atol=1e-4)
    constant, least_squares = IPP(0, scale_features=[]).fit(X, y, environment=e), LinearRegression().fit(X, y)
    assert_allclose(constant.coef_, least_squares.coef_)
    assert_allclose(constant.predict_distribution(X).std, np.std(y - least_squares.predict(X)))


@pytest.mark.parametrize("rule", RULES)
def test_ridge_and_scale_features_minimise_the_documented_objective(rule, sample):
    X, y, e = sample
    model = IPP(3, rule, alpha=0.5, scale_features=[1, "x3"]).fit(X, y, environment=e)

    def objective(t):
        risks = np.bincount(e, gaussian(rule, y - t[0] - X @ t[1:5], t[5] + X[:, [1, 3]] @ t[6:]).score) / 150
        size = np.sum((t[1:5] * X.std(axis=0) / y.std()) ** 2) + np.sum((t[6:] * X.std(axis=0)[[1, 3]]) ** 2)
        return risks.mean() + 3 * risks.var() + 0.25 * size * (y.std() if rule == "crps" else 1)

    assert_allclose(parameters(model)[[0, 1, 2, 3, 4, 5, 7, 9]], optimize.minimize(objective, np.zeros(8)).x, atol=1e-4)
    assert not model.scale_coef_[[0, 2]].any()


def small_problem(seed):
    rng = np.random.default_rng(seed)
    e = np.arange(160) % 4
    X = rng.normal(size=(160, 2)) * rng.uniform(0.5, 2, (4, 2))[e] + rng.normal(size=(4, 2))[e]
    return X, X[:, 0] + np.sin(X[:, 1]) + np.exp(0.7 * rng.normal(size=4))[e] * rng.standard_t(5, 160), e


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("seed", range(4))
def test_no_global_optimiser_does_better(rule, seed):
    X, y, e = small_problem(seed)
    Z = np.column_stack([np.ones(len(y)), X])

    def objective(t):
        risks = gaussian(rule, y[:, None] - Z @ t[:3], Z @ t[3:]).score.reshape(40, 4, -1).mean(axis=0)
        return risks.mean(axis=0) + 30 * risks.var(axis=0)

    box = [(-6, 6)] * 3 + [(-2, 3)] * 3
    best = optimize.differential_evolution(
        objective, box, seed=0, tol=1e-6, vectorized=True, updating="deferred", polish=False
    )
    assert IPP(30, rule).fit(X, y, environment=e).objective_ <= best.fun + 1e-7


@pytest.mark.parametrize("rule", ["log", "scrps"])
@pytest.mark.parametrize("penalty", [5, "auto"])
def test_units_and_redundant_columns_change_nothing(rule, penalty, sample):
    X, y, e = sample
    changed = np.column_stack([X * [1, 1e-8, 1, 1] + [1e9, 0, 0, 0], X[:, 2], np.ones(len(y))])
    plain, other = IPP(penalty, rule).fit(X, y, environment=e), IPP(penalty, rule).fit(changed, 1000 * y, environment=e)
    assert_allclose(other.predict_interval(changed) / 1000, plain.predict_interval(X), atol=1e-4)


def test_weights_are_repeated_rows(sample):
    X, y, e = sample
    w = np.arange(len(y)) % 3
    repeated = IPP(5).fit(X.repeat(w, 0), y.repeat(w), environment=e.repeat(w))
    assert_allclose(parameters(IPP(5).fit(X, y, environment=e, sample_weight=w)), parameters(repeated), atol=1e-5)


def test_auto_holds_out_environments_when_risks_cannot_be_equal():
    X, y, e = make_linear_system(1, 4, response_shift=2, random_state=0).sample(2000, 0)
    model = IPP().fit(X, y, environment=e)
    refit = IPP(2).fit(X[e != 3], y[e != 3], environment=e[e != 3])
    assert model.penalty_ < 70
    assert model.held_out_.labels == tuple(range(4))
    assert_allclose(model.held_out_.risks[3, 2], evaluate(refit, X[e == 3], y[e == 3])["log_score"].iloc[0], rtol=0.002)


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("case", ["nearly constant", "heavy tails", "tiny environment", "far x"])
def test_hard_data_give_sound_intervals(rule, case, sample):
    X, y, e = sample
    if case == "nearly constant":
        y = 5 + 1e-9 * y
    elif case == "heavy tails":
        y = y + np.random.default_rng(0).standard_t(1.5, len(y))
    elif case == "tiny environment":
        e[:3] = 9
    else:
        X[0, 0] = 50 * X[:, 0].std()
    lower, upper = IPP(scoring_rule=rule).fit(X, y, environment=e).predict_interval(X).T
    assert np.isfinite(upper - lower).all()
    assert (upper > lower).all()
    assert np.mean((lower <= y) & (y <= upper)) > 0.85


@pytest.mark.parametrize("rule", RULES)
def test_degenerate_data_are_refused(rule, sample):
    X, y, e = sample
    for exact in (np.full(len(y), 0.1), X @ [1, 2, 3, 4] + 7):
        with pytest.raises(InputError, match="no spread"):
            IPP(1, rule).fit(X, exact, environment=e)
    with pytest.raises(ConvergenceError, match="rare category"):
        IPP(0, rule).fit(np.column_stack([X, np.arange(len(y)) == 0]), y, environment=e)
    with pytest.raises(InputError, match="far outside"):
        IPP(1, rule).fit(X, y, environment=e).predict_interval(X * 1e6)


def test_a_rare_category_stays_out_of_the_scale(frame):
    X = frame[["a"]].assign(kind=np.where(frame.index == 5, "rare", "usual"))
    assert list(IPP(0).fit(X, frame.y, environment=frame.site).scale_coef_ != 0) == [True, False, False]


def test_the_solver_says_when_it_stops_short(sample, monkeypatch):
    monkeypatch.setattr(newton, "MOST_STEPS", 1)
    with pytest.raises(ConvergenceError, match="did not converge"):
        IPP(5).fit(sample.X, sample.y, environment=sample.environment)


def test_saved_and_pickled_models_hold_no_rows(sample, tmp_path):
    X, y, e = sample
    model = IPP().fit(X, y, environment=e)
    save(model, tmp_path / "m")
    for again in (load(tmp_path / "m"), pickle.loads(pickle.dumps(model))):
        assert_array_equal(again.predict_interval(X), model.predict_interval(X))
        with pytest.raises(InputError, match="training rows"):
            again.path([1])
        assert_allclose(again.path([1], X, y, environment=e).coefs, model.path([1]).coefs)


def test_summary_and_tuned_settings(frame):
    model = IPP().fit(frame[list("abcd")], frame.y, environment=frame.site)
    summary = model.summary()
    assert list(summary.facts) == ["penalty", "objective", "p_value"]
    assert list(summary.details) == ["coef", "intercept", "scale_coef", "scale_intercept", "risks"]
    assert list(summary.coefficients) == ["coefficient", "log scale"]
    assert_array_equal(summary.coefficients.to_numpy().T.ravel(), parameters(model))
    assert model.tuned_settings() == {"penalty": model.penalty_}


def test_a_path_has_the_shapes_of_its_models(sample):
    X, y, e = sample
    for response in (y, y[:, None]):
        path = IPP().path([3, 0], X, response, environment=e)
        assert_array_equal(path.coefs, [model.coef_ for model in path], strict=True)
        assert_array_equal(path.intercepts, [model.intercept_ for model in path], strict=True)


def test_fit_and_path_read_dask_partitions(sample):
    array = pytest.importorskip("dask.array")
    X, y, e = sample
    lazy, model = array.from_array(X, chunks=(250, -1)), IPP(3).fit(X, y, environment=e)
    assert_allclose(parameters(IPP(3).fit(lazy, y, environment=e)), parameters(model), atol=1e-8)
    assert_allclose(IPP().path([0, 3], lazy, y, environment=e).coefs, model.path([0, 3]).coefs, atol=1e-8)


@pytest.mark.parametrize("name", ["coef", "scale_coef", "risks"])
def test_a_state_of_the_wrong_shape_is_refused(name, sample):
    state = state_of(IPP(1).fit(sample.X, sample.y, environment=sample.environment), statistics=False)
    holder = state["invariance"] if name == "risks" else state
    holder[name] = holder[name][1:]
    with pytest.raises(ValueError, match="shape"):
        build_model("ipp", {}, state, 3)


def test_command_line(cli, frame, tmp_path):
    data, model, out = tmp_path / "in.csv", tmp_path / "m", tmp_path / "out.csv"
    frame.to_csv(data, index=False)
    options = "--target y --environment site --method ipp --penalty 2 --scale-features a,b --json"
    printed = json.loads(cli("fit", data, *options.split(), "--output", model))
    expected = IPP(2, scale_features=["a", "b"]).fit(frame[list("abcd")], frame.y, environment=frame.site)
    assert_allclose(list(printed["scale_coef"].values()), expected.scale_coef_)
    cli("predict", model, data, "--output", out, "--level", 0.8, "--quantiles", "0.1,0.5")
    written = pd.read_csv(out)
    assert_allclose(written[["lower", "upper"]], load(model).predict_interval(frame, 0.8))
    assert_allclose(written["q0.1"], written["lower"])
    assert "coverage" in cli("evaluate", model, data)


@pytest.mark.parametrize("seed", range(4))
def test_a_category_that_only_a_held_out_environment_has(seed):
    rng, e = np.random.default_rng(seed), np.arange(4000) % 5
    X = pd.DataFrame({"x": rng.normal(size=4000) + e, "kind": np.where((e == 0) & (np.arange(4000) < 20), "b", "a")})
    y = X.x + rng.normal(size=4000) * (1 + e)  # risks that no λ makes equal
    held_out, plain = (IPP().fit(columns, y, environment=e).held_out_ for columns in (X, X[["x"]]))
    assert_allclose(held_out.risks[0], plain.risks[0], rtol=0.002)

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import expit, logsumexp
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import log_loss

from causalshift import AnchorClassifier, AnchorPoisson, AnchorRegression, InputError, load, save
from causalshift.data import inventory as census
from causalshift.data.dataset import prepare
from causalshift.models.glm.objective import evaluate
from causalshift.models.glm.problem import problem_of
from causalshift.models.glm.shift import Shift
from causalshift.models.glm.solver import NewtonSolver
from causalshift.models.glm.tuning import FoldSolvers
from causalshift.outcomes.classes import CLASSES
from causalshift.outcomes.continuous import CONTINUOUS
from causalshift.outcomes.counts import COUNTS
from causalshift.validation.cross_fit import tuning_folds

KINDS = ["two", "three", "count"]


def draw(kind, rows=600, seed=0):
    rng = np.random.default_rng(seed)
    site, anchor = rng.integers(4, size=rows), rng.normal(size=(rows, 1))
    X = rng.normal(size=(rows, 3)) + rng.normal(size=(4, 3))[site] + anchor / 2
    scores = (X @ rng.normal(size=(3, 3)) + rng.normal(size=(4, 3))[site] + anchor * [1, 0, -1]) / 3
    y = {
        "two": (rng.random(rows) < expit(scores[:, 0])).astype(int),
        "three": (scores + rng.gumbel(size=scores.shape)).argmax(axis=1),
        "count": rng.poisson(np.exp(scores[:, 0])),
        "continuous": scores[:, :2] + rng.normal(size=(rows, 2)),
    }[kind]
    return X * [1, 100, 0.01] + [0, 1000, 0], y, site, anchor, rng.integers(1, 4, rows)


def estimator(kind, *settings):
    return (AnchorPoisson if kind == "count" else AnchorClassifier)(*settings)


def test_gamma_one_is_statsmodels_logit():
    X, y, site, _, weights = draw("two")
    model = AnchorClassifier(1, 0).fit(X, y, environment=site, sample_weight=weights)
    truth = sm.Logit(y.repeat(weights), sm.add_constant(X.repeat(weights, axis=0))).fit(disp=0)
    assert_allclose(np.r_[model.intercept_, model.coef_[0]], truth.params, rtol=1e-5)


def test_gamma_one_is_statsmodels_multinomial():
    X, y, site, _, weights = draw("three")
    model = AnchorClassifier(1, 0).fit(X, y, environment=site, sample_weight=weights)
    truth = sm.MNLogit(y.repeat(weights), sm.add_constant(X.repeat(weights, axis=0))).fit(disp=0)
    assert_allclose((model.coef_[1:] - model.coef_[0]).T, truth.params[1:], rtol=1e-4)
    assert_allclose(model.predict_proba(X), truth.predict(sm.add_constant(X)), atol=1e-6)


def test_gamma_one_is_statsmodels_poisson():
    X, y, site, _, weights = draw("count")
    exposure = np.linspace(0.5, 3, len(y))
    model = AnchorPoisson(1, 0).fit(X, y, environment=site, sample_weight=weights, exposure=exposure)
    truth = sm.GLM(y, sm.add_constant(X), sm.families.Poisson(), exposure=exposure, freq_weights=weights).fit()
    assert_allclose(np.r_[model.intercept_, model.coef_], truth.params, rtol=1e-5)
    assert_allclose(model.predict(X, exposure), truth.fittedvalues, rtol=1e-5)


def test_gamma_zero_has_the_slopes_of_fixed_effects_and_the_pooled_rate():
    X, y, site, _, _ = draw("two")
    model = AnchorClassifier(0, 0).fit(X, y, environment=site)
    assert_allclose(model.coef_[0], sm.Logit(y, np.c_[X, np.eye(4)[site]]).fit(disp=0).params[:3], rtol=1e-4)
    assert model.predict_proba(X)[:, 1].mean() == pytest.approx(y.mean())


def stated_objective(kind, scores, y, A, weights, gamma):
    def loss(f):
        if kind == "count":
            return np.average(np.exp(f[:, 0]) - y * f[:, 0], weights=weights)
        f = np.c_[np.zeros(len(f)), f] if kind == "two" else f
        return np.average(logsumexp(f, axis=1) - f[np.arange(len(y)), y], weights=weights)

    start = np.zeros(A.shape[1] * scores.shape[1])
    least = minimize(lambda a: loss(scores + A @ a.reshape(A.shape[1], -1)), start, tol=1e-7).fun
    return loss(scores) + (gamma - 1) * (loss(scores) - least)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("gamma", [0.3, 6])
def test_gradient_and_minimum_are_those_of_the_stated_objective(kind, gamma):
    X, y, site, anchor, weights = draw(kind, 200)
    roles = {"environment": site, "anchors": anchor, "sample_weight": weights}
    outcome, A = COUNTS if kind == "count" else CLASSES, np.c_[np.eye(4)[site], anchor]
    problem = problem_of(prepare(X, y, outcome=outcome, **roles), outcome)
    mean = np.average(X, axis=0, weights=weights)
    spread = np.sqrt(np.average((X - mean) ** 2, axis=0, weights=weights))
    design = np.c_[np.ones(len(X)), (X - mean) / spread]
    theta, direction = np.random.default_rng(1).normal(size=(2, 4, problem.score_width)) / 3

    def slope(at):
        up, down = (stated_objective(kind, design @ (at + h * direction), y, A, weights, gamma) for h in (1e-3, -1e-3))
        return (up - down) / 2e-3

    gradient = evaluate(problem, theta, gamma, Shift.none(problem), 1e-5).gradient
    assert np.vdot(gradient, direction) == pytest.approx(slope(theta), rel=1e-4)
    model = estimator(kind, gamma, 0.1).fit(X, y, **roles)
    coef = np.atleast_2d(model.coef_).T
    fitted = np.vstack([model.intercept_ + mean @ coef, coef * spread[:, None]])
    assert slope(fitted) + 0.1 * np.vdot(fitted[1:], direction[1:]) == pytest.approx(0, abs=1e-5)


@pytest.mark.parametrize("gamma", [0, 0.5, 1, 20])
@pytest.mark.parametrize("given", [["environment"], ["anchors"], ["environment", "anchors"]])
def test_squared_error_gives_anchor_regression(gamma, given):
    X, y, site, anchor, weights = draw("continuous")
    anchors = pd.DataFrame({"dose": anchor[:, 0], "ward": np.array(list("aabc"))[site]})
    roles = {role: {"environment": site, "anchors": anchors}[role] for role in given} | {"sample_weight": weights}
    line = NewtonSolver(problem_of(prepare(X, y, outcome=CONTINUOUS, **roles), CONTINUOUS)).solve(gamma, 0)
    truth = AnchorRegression(gamma).fit(X, y, **roles)
    assert_allclose(X @ line.coef + line.intercept, truth.predict(X), atol=1e-5)


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("settings", [(0, 0), (1, 0), (10, 0), ("auto", "auto")])
def test_separable_classes(classes, settings):
    rng = np.random.default_rng(0)
    y, site = rng.integers(classes, size=120), rng.integers(3, size=120)
    X = 8 * np.eye(classes)[y] + rng.normal(size=(120, classes))
    model = AnchorClassifier(*settings).fit(X, y, environment=site)
    assert np.abs(model.coef_).max() < 100
    assert model.predict_proba(X)[np.arange(120), y].min() > 0.9


@pytest.mark.parametrize("kind", KINDS)
def test_an_environment_of_zeros_tells_nothing_about_the_slopes_within(kind):
    X, y, site, _, _ = draw(kind)
    y[site == 0] = 0
    without = estimator(kind, 0, 0).fit(X[site > 0], y[site > 0], environment=site[site > 0])
    path = estimator(kind, "auto", 0).fit(X, y, environment=site).path([0, 100])
    assert_allclose(path.coefs[0] * X.std(axis=0), without.coef_ * X.std(axis=0), atol=1e-4)
    assert np.isfinite(path.coefs).all()


def test_a_class_that_only_one_environment_has():
    X, y, site, _, _ = draw("two")
    y[np.flatnonzero(site == 0)[:20]] = 2
    model = AnchorClassifier().fit(X, y, environment=site)
    assert model.held_out_.risks[:, 0].max() < 2
    assert_allclose(model.predict_proba(X).mean(axis=0), np.bincount(y) / len(y), atol=1e-5)


def table_with_gaps(kind):
    X, y, site, anchor, weights = draw(kind)
    frame = pd.DataFrame(X, columns=list("abc")).assign(ward=np.array(["x", "y", None])[np.arange(len(y)) % 3])
    frame.loc[site == 0, "a"] = np.nan
    frame.loc[:10, "ward"] = "rare"
    return frame.assign(y=y, site=site, dose=anchor, weight=weights).sort_values(["site", "y"], ignore_index=True)


def test_gaps_and_new_categories_get_the_training_means():
    table = table_with_gaps("two")
    X = table[["a", "b", "ward"]]
    model = AnchorClassifier(1, 0).fit(X, table.y, environment=table.site)
    dummies = pd.get_dummies(X.ward, dtype=float).where(X.ward.notna(), axis=0)
    filled = pd.concat([X[["a", "b"]], dummies.iloc[:, 1:]], axis=1).pipe(lambda each: each.fillna(each.mean()))
    truth = sm.Logit(table.y, sm.add_constant(filled)).fit(disp=0)
    assert_allclose(model.predict_proba(X.fillna({"ward": "new"}))[:, 1], truth.predict(), atol=1e-6)
    with pytest.raises(InputError, match="'b' has an infinite"):
        model.predict(X.assign(b=np.inf))
    with pytest.raises(InputError, match="'b' has an infinite"):
        model.fit(X.assign(b=np.inf), table.y)


@pytest.mark.parametrize("kind", ["three", "count"])
def test_dask_equals_memory(kind):
    dask, frames = pytest.importorskip("dask"), pytest.importorskip("dask.dataframe")

    def fit(table):
        roles = {"environment": table.site, "anchors": table[["dose"]], "sample_weight": table.weight}
        roles |= {"exposure": table.weight} if kind == "count" else {}
        return estimator(kind, 3).fit(table[["a", "b", "ward"]], table.y, **roles)

    table = table_with_gaps(kind)
    with dask.config.set(scheduler="synchronous"):
        spread, whole = fit(frames.from_pandas(table, npartitions=5)), fit(table)
    assert spread.alpha_ == pytest.approx(whole.alpha_)
    assert spread.environments_ == whole.environments_
    assert_allclose(spread.predict_mean(table), whole.predict_mean(table), atol=1e-5)


@pytest.mark.parametrize("kind", KINDS)
def test_a_start_from_a_sample_changes_nothing(kind, monkeypatch):
    X, y, site, anchor, _ = draw(kind, 3000)
    X = np.c_[X, np.arange(3000) < 12]
    direct = estimator(kind, 4, 0).fit(X, y, environment=site, anchors=anchor)
    monkeypatch.setattr(census, "_SAMPLE_ROWS", (200, 200))
    started = estimator(kind, 4, 0).fit(X, y, environment=site, anchors=anchor)
    assert_allclose(started.predict_mean(X), direct.predict_mean(X), atol=1e-4)


def test_more_columns_than_rows():
    rng = np.random.default_rng(0)
    y, site = rng.integers(2, size=160), rng.integers(4, size=160)
    X = rng.normal(size=(160, 1500)) + 0.3 * y[:, None]
    X = (X - X[:80].mean(axis=0)) / X[:80].std(axis=0)
    truth = LogisticRegression(C=1 / 80, tol=1e-10).fit(X[:80], y[:80])
    assert_allclose(AnchorClassifier(1, 1).fit(X[:80], y[:80]).coef_, truth.coef_, atol=1e-6)
    assert AnchorClassifier().fit(X[:80], y[:80], environment=site[:80]).score(X[80:], y[80:]) > 0.9


def confounded(rng, shifts, rows):
    site = np.arange(rows) % len(shifts)
    hidden = rng.normal(size=rows)
    X = shifts[site] + hidden[:, None] + rng.normal(size=(rows, 2)) / 2
    return X, rng.random(rows) < expit(X[:, 0] - 2.5 * hidden), site


@pytest.mark.parametrize("seed", [101, 102, 103])
def test_gamma_lowers_the_worst_loss_under_strong_shifts(seed):
    rng = np.random.default_rng(seed)
    X, y, site = confounded(rng, rng.normal(size=(12, 2)), 4000)
    path = AnchorClassifier(1).fit(X, y, environment=site).path([1, 8])
    tests = [confounded(rng, 3 * rng.normal(size=(1, 2)), 500)[:2] for _ in range(20)]
    pooled, robust = (max(log_loss(y, m.predict_proba(X), labels=[0, 1]) for X, y in tests) for m in path)
    assert robust < 0.9 * pooled


@pytest.mark.parametrize("kind", KINDS)
def test_path_refit_and_file_agree(kind, tmp_path):
    X, y, site, _, _ = draw(kind)
    model = estimator(kind).fit(X, y, environment=site)
    for member in [model, *model.path([30, 0])]:
        refit = estimator(kind).set_params(**member.tuned_settings()).fit(X, y, environment=site)
        assert_allclose(member.predict_mean(X), refit.predict_mean(X), atol=1e-5)
    save(model, tmp_path / "model")
    for copy in load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        assert_allclose(copy.predict_mean(X), model.predict_mean(X))
        assert copy.summary().details == model.summary().details
        assert list(copy.path_grid()) == [model.gamma_]
        with pytest.raises(InputError, match="Fit it again"):
            copy.path([77])


def test_auto_with_few_environments_is_the_pooled_fit_and_says_so():
    X, y, site, anchor, _ = draw("two")
    for roles in {"environment": site % 2}, {"anchors": anchor}, {}:
        fact = AnchorClassifier().fit(X, y, **roles).summary().facts["gamma"]
        assert fact.value == 1
        assert "3 environments" in fact.meaning


def test_refusals():
    X, y, site, _, _ = draw("two")
    with pytest.raises(InputError, match="gamma must be finite"):
        AnchorClassifier(np.inf).fit(X, y, environment=site)
    with pytest.raises(InputError, match="only one class"):
        AnchorClassifier().fit(X, 0 * y, environment=site)
    with pytest.raises(InputError, match="one environment"):
        AnchorClassifier(2).fit(X, y)


def test_counts_that_are_all_zero():
    X, y, site, _, _ = draw("count")
    assert AnchorPoisson().fit(X, 0 * y, environment=site).predict(X).max() < 1e-9


def test_cross_fitted_ridge_is_scikit_learns_at_its_best_alpha():
    rng = np.random.default_rng(0)
    X, site = rng.normal(size=(120, 40)) * rng.uniform(0.1, 0.3, 40), rng.integers(4, size=120)
    y = X @ rng.normal(size=(40, 2)) + rng.normal(size=(120, 2))
    data = prepare(X, y, outcome=CONTINUOUS, environment=site)
    folds = tuning_folds(data)
    found = FoldSolvers(data, CONTINUOUS, folds, rescale=False).best_ridge(1)

    def peers(alpha):
        return [Ridge(alpha * len(fold.training)).fit(X[fold.training], y[fold.training]) for fold in folds]

    def loss(alpha):
        pairs = zip(peers(alpha), folds, strict=True)
        return np.mean([((peer.predict(X[fold.rows]) - y[fold.rows]) ** 2).mean() for peer, fold in pairs])

    for line, peer in zip(found.lines, peers(found.alpha), strict=True):
        assert_allclose(line.coef.T, peer.coef_, atol=1e-6)
    assert found.loss == pytest.approx(loss(found.alpha))
    assert found.loss < min(loss(found.alpha * 10**0.5), loss(found.alpha / 10**0.5))


@pytest.mark.parametrize("gamma", [0.5, 5, 100])
def test_anchors_that_separate_the_classes_of_tiny_environments(gamma):
    rng = np.random.default_rng(0)
    X, anchors, y = rng.normal(size=(24, 2)), rng.normal(size=(24, 4)), rng.integers(2, size=24)
    model = AnchorClassifier(gamma, 0).fit(X, y, environment=np.arange(24) % 8, anchors=anchors)
    assert model.predict_proba(X)[:, 1].mean() == pytest.approx(y.mean(), abs=1e-4)

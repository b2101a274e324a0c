"""The manual's recipe for gamma regression, through the whole product."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import GammaRegressor
from sklearn.metrics import mean_gamma_deviance

import causalshift as cs
from causalshift.outcomes.choice import OUTCOMES

SHAPE = 4


@pytest.fixture(scope="module", autouse=True)
def gamma():
    page, namespace = (Path(__file__).parents[2] / "docs" / "architecture.md").read_text("utf-8"), {}
    exec(re.search(r"## Adding an outcome.*?```python\n(.*?)```", page, re.DOTALL)[1], namespace)
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(OUTCOMES, "gamma", namespace["Gamma"]())
        yield


def costs(seed, sites=6, rows=150):
    rng = np.random.default_rng(seed)
    site = np.repeat(np.arange(sites), rows)
    X = rng.normal(size=(len(site), 3)) + 0.3 * rng.normal(size=(sites, 3))[site]
    mean = np.exp(7 + 0.6 * X[:, 0] + 0.6 * np.abs(X[:, 1]) + 0.1 * rng.normal(size=sites)[site])
    return X, rng.gamma(SHAPE, mean / SHAPE), site


@pytest.fixture(scope="module")
def result(gamma):
    X, y, site = costs(0)
    return cs.compare(X, y, environment=site, outcome="gamma")


@pytest.mark.parametrize("alpha", [0, 0.3])
def test_the_glm_is_scikit_learns(alpha):
    X, y, _ = costs(1)
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    ours = cs.AnchorGlmRegressor(1, alpha, "gamma").fit(X, y)
    theirs = GammaRegressor(alpha=alpha, solver="newton-cholesky", tol=1e-12).fit(X, y)
    assert_allclose(ours.predict(X), theirs.predict(X), rtol=1e-5)


def test_gamma_zero_gives_the_slopes_within_sites():
    X, y, site = costs(1)
    ours = cs.AnchorGlmRegressor(0, 0, "gamma").fit(X, y, environment=site)
    theirs = GammaRegressor(alpha=0, solver="newton-cholesky", tol=1e-12).fit(np.hstack([X, np.eye(6)[site, 1:]]), y)
    assert_allclose(ours.coef_, theirs.coef_[:3], atol=1e-4)


@pytest.mark.parametrize("unit", [1e-6, 1e12])
def test_trees_reach_each_groups_weighted_mean_in_any_unit(unit):
    X, y, _ = costs(2)
    group = (X[:, :1] > 0).astype(float)
    weights = np.exp(X[:, 1])
    model = cs.BoostedRegressor(1, "gamma", 150).fit(group, y * unit, sample_weight=weights)
    means = [np.average(y[rows], weights=weights[rows]) for rows in (group[:, 0] == 0, group[:, 0] == 1)]
    assert_allclose(model.predict([[0.0], [1.0]]) / unit, means, rtol=1e-4)


@pytest.mark.parametrize("strength", [1, 5])
def test_trees_solve_the_gamma_score_equation_and_not_poissons(strength):
    X, y, site = costs(2)
    mean = cs.BoostedRegressor(strength, "gamma", 10).fit(X, y, environment=site).predict(X)
    assert np.mean(y / mean) == pytest.approx(1, abs=1e-4)
    assert y.sum() / mean.sum() > 1.05


def test_compare_and_its_report(result, tmp_path):
    errors = result.errors.mean()
    assert list(errors.index) == ["constant", "gamma regression", "anchor", "boosting", "blend"]
    assert errors["blend"] < errors["gamma regression"] < errors["constant"]
    assert errors["boosting"] < errors["gamma regression"]
    assert "mean gamma deviance" in result.verdict
    cs.report.write_report(result, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "linear model of a gamma target" in page
    assert "Poisson" not in page + str(result)


def test_intervals_cover_small_and_large_costs(result):
    model, (X, y, _) = result.models["blend"], costs(3, sites=30)
    mean, (low, high) = model.predict(X), model.predict_interval(X).T
    covered = (low <= y) & (y <= high)
    assert low.min() >= 0
    assert_allclose([covered[rows].mean() for rows in np.array_split(np.argsort(mean), 3)], 0.9, atol=0.05)
    scores = cs.evaluate(model, X, y).iloc[0]
    assert_allclose(scores[["deviance", "coverage"]].astype(float), [mean_gamma_deviance(y, mean), covered.mean()])


def test_diagnose_sees_a_rise_in_prices_and_adapt_mends_it(result, tmp_path):
    model, (X, y, _) = result.models["blend"], costs(4, sites=1, rows=500)
    table = cs.diagnose(model, np.vstack([X, X]), np.append(y, 3 * y), np.repeat(["same", "dear"], 500)).batches
    assert table["alarm"].to_dict() == {"same": False, "dear": True}
    assert table.loc["same", "low"] < table.loc["same", "loss"] < table.loc["same", "high"]
    adapted = cs.adapt(model, X[:40], 3 * y[:40])
    assert mean_gamma_deviance(3 * y[40:], adapted.predict(X[40:])) < 1.15 * table.loc["same", "loss"]
    for each in (adapted, *result.models.values()):
        cs.save(each, tmp_path / "model")
        loaded = cs.load(tmp_path / "model")
        assert loaded.outcome_.name == "gamma"
        assert_allclose(loaded.predict(X), each.predict(X))


def test_what_a_gamma_cannot_have_is_refused():
    X, y, _ = costs(5)
    with pytest.raises(cs.InputError, match="gamma cannot be 0, and y is 0 in row 0"):
        cs.BoostedRegressor(outcome="gamma").fit(X, np.append(0, y[1:]))
    with pytest.raises(cs.InputError, match="counts only"):
        cs.BoostedRegressor(outcome="gamma").fit(X, y, exposure=y)


def test_the_command_line(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, y, site = costs(6, sites=4, rows=60)
    pd.DataFrame(X, columns=list("abc")).assign(cost=y, site=site).to_csv("costs.csv", index=False)
    roles = ["costs.csv", "--target", "cost", "--environment", "site", "--outcome", "gamma"]
    cli("fit", *roles, "--gamma", 1, "--alpha", 0, "--output", "model")
    cli("predict", "model", "costs.csv", "--output", "predicted.csv", "--level", 0.9)
    expected = GammaRegressor(alpha=0, solver="newton-cholesky", tol=1e-12).fit(X, y).predict(X)
    assert_allclose(pd.read_csv("predicted.csv")["prediction"], expected, rtol=1e-4)
    assert "gamma regression" in cli("compare", *roles, "--methods", "linear")
    assert "does not predict a gamma target" in cli("fit", *roles, "--method", "drig", "--output", "other", status=2)

"""The printed table gives the predictions, and its errors allow for the environments."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy.special import expit, log_softmax, softmax
from scipy.stats import t as student

import causalshift as cs

SITES = 6


def study(seed=0, rows=80, gaps=False):
    """Predictors, a true score whose level and slope differ by site, the sites, and the generator."""
    rng = np.random.default_rng(seed)
    site = np.repeat(np.arange(SITES), rows)
    X = pd.DataFrame({"dose": rng.normal(size=len(site)) + rng.normal(size=SITES)[site] / 2})
    X["arm"] = rng.choice(["a", "b", "c"], len(site))
    score = (0.6 + rng.normal(0, 0.2, SITES)[site]) * X.dose + 0.5 * (X.arm == "b") + rng.normal(0, 0.3, SITES)[site]
    if gaps:
        X = X.mask(rng.random(X.shape) < 0.1)
    return X, score.to_numpy(), site, rng


def new_rows(X):
    """With gaps, a new level, and rows far from the training ones."""
    extra = pd.DataFrame({"dose": [np.nan, 25.0, -25.0, 0.3], "arm": [None, "a", "b", "unseen"]})
    return pd.concat([X.head(40), extra], ignore_index=True)


def scores_by_hand(printed, X):
    """What a reader gets from the printed text alone: the scores (n, c)."""
    header = re.search(r"^ +coefficient .*", printed, re.MULTILINE)
    end_of_fill = header.group().index("if missing") + len("if missing")
    scores = []
    for line in printed[header.end() :].split("\n\n")[0].splitlines()[2:]:
        term, coefficient = re.search(r"(\(intercept\)|dose|arm=\w) +(\S+)", line).groups()
        if term == "(intercept)":
            scores.append(np.full(len(X), float(coefficient)))
            continue
        values = X.dose if term == "dose" else (X.arm == term[-1]).astype(float).where(X.arm.isin(list("abc")))
        scores[-1] += float(coefficient) * values.fillna(float(line[:end_of_fill].split()[-1])).to_numpy()
    return np.column_stack(scores)


def after_the_footnote(printed, X, scores):
    """The scores (n, K) of classes, after the two steps for extreme rows."""
    slope, offsets = re.search(r"offset\) / (\S+), .* offsets are (.*?)\. A", " ".join(printed.split())).groups()
    logs = log_softmax((scores - np.array(offsets.split(", "), float)) / float(slope), axis=1)
    scores = scores + float(slope) * np.maximum(np.log(1e-6) - logs, 0)
    centre, weight = map(float, printed.split()[-2:])
    distances = (weight * (X.dose - centre)).fillna(0).to_numpy() ** 2
    return scores / np.maximum(distances, 1)[:, None] ** 0.25


def saved_and_printed(model, path):
    cs.save(model, path / "model")
    printed = repr(cs.load(path / "model").summary())
    assert printed == repr(model.summary())
    assert "clustered by environment" in printed
    return printed


@pytest.mark.parametrize("ordered", [False, True])
def test_the_printed_table_gives_a_continuous_prediction(ordered, tmp_path):
    X, score, site, rng = study(gaps=True)
    y = np.maximum(score + ordered * site + rng.normal(size=len(X)), 0)
    model = cs.Calibrated(cs.Imputed(cs.AnchorRegression(3)), ordered=ordered, bounds=(0, None))
    printed = saved_and_printed(model.fit(X, y, environment=site), tmp_path)
    assert ("drift" in printed) == ordered
    assert "clipped to the range from 0 to inf" in " ".join(printed.split())
    assert_allclose(scores_by_hand(printed, new_rows(X))[:, 0].clip(0), model.predict(new_rows(X)), atol=1e-7)


def test_the_printed_table_gives_a_count(tmp_path):
    X, score, site, rng = study(gaps=True)
    years = rng.uniform(1, 3, len(X))
    model = cs.Calibrated(cs.AnchorPoisson(2, 0.01))
    model.fit(X, rng.poisson(years * np.exp(score)), environment=site, exposure=years)
    printed, rows = saved_and_printed(model, tmp_path), new_rows(X)
    assert "exp(score), times the exposure" in " ".join(printed.split())
    assert_allclose(2 * np.exp(scores_by_hand(printed, rows)[:, 0]), model.predict(rows, exposure=2), rtol=1e-7)
    assert model.summary().coefficients["rate ratio"]["dose"] == pytest.approx(np.exp(model.coef_[0]))


@pytest.mark.parametrize("ordered", [False, True])
@pytest.mark.parametrize("classes", [2, 3])
def test_the_printed_table_gives_recalibrated_probabilities(classes, ordered, tmp_path):
    X, score, site, rng = study(gaps=True)
    latent = 2 * score + ordered * (site - 2.5) + rng.logistic(size=len(X))
    y = np.array(["low", "mid", "top"])[np.digitize(latent, [0, 2][: classes - 1])]
    model = cs.Calibrated(cs.AnchorClassifier(2, 0.01), ordered=ordered).fit(X, y, environment=site)
    printed, rows = saved_and_printed(model, tmp_path), new_rows(X)
    scores = np.column_stack([np.zeros(len(rows)), scores_by_hand(printed, rows)])
    ordinary = ~(rows.dose.abs() > 10)
    assert_allclose(softmax(scores, axis=1)[ordinary], model.predict_proba(rows[ordinary]), rtol=1e-6)
    scores = after_the_footnote(printed, rows, scores)
    assert "odds ratio" in printed
    assert_allclose(softmax(scores, axis=1), model.predict_proba(rows), rtol=1e-6)
    assert not np.allclose(model.estimator_.predict_proba(rows), model.predict_proba(rows), atol=1e-3)


def jackknife_error(replicates):
    return np.sqrt((len(replicates) - 1) * np.var(replicates, axis=0))


@pytest.mark.parametrize("kind", ["ols", "poisson", "logit", "mnlogit"])
def test_coefficients_and_errors_equal_statsmodels_without_each_site(kind):
    X, score, site, rng = study()
    latent = score + rng.logistic(size=len(X))
    estimator, y = {
        "ols": (cs.LeastSquares(), latent),
        "poisson": (cs.AnchorPoisson(1, 0), rng.poisson(np.exp(score))),
        "logit": (cs.AnchorClassifier(1, 0), np.digitize(latent, [0])),
        "mnlogit": (cs.AnchorClassifier(1, 0), np.digitize(latent, [0, 1])),
    }[kind]

    first = "a" if kind == "ols" else X.arm.mode()[0]
    frame = X.assign(y=y, arm=pd.Categorical(X.arm, [first, *sorted(set("abc") - {first})]))

    def reference(rows):
        fit = getattr(smf, kind)("y ~ dose + arm", frame[rows]).fit(disp=False)
        return fit.params.to_numpy()[[0, 3, 1, 2]].T.ravel()  # statsmodels puts categories first

    model = cs.Calibrated(estimator).fit(X, y, environment=site)
    own, table = (each.summary().coefficients.query("not reference") for each in (model.estimator_, model))
    assert_allclose(own.coefficient, reference(site >= 0), atol=1e-5)
    slope = table.coefficient.iloc[1] / own.coefficient.iloc[1]  # of the recalibration
    errors = slope * jackknife_error([reference(site != each) for each in range(SITES)])
    assert_allclose(table["standard error"], errors, atol=1e-5)
    upper = max(slope, 1) * (own.coefficient.iloc[1] + student.ppf(0.975, SITES - 1) * errors[1] / slope)
    assert table["upper 95%"].iloc[1] == pytest.approx(upper if kind == "ols" else np.exp(upper), rel=1e-4)


def test_errors_grow_with_differences_between_sites_as_cluster_robust_ones_do():
    X, score, site, rng = study(rows=1000)
    frame = X.assign(y=score + rng.normal(size=len(X)))
    table = cs.Calibrated(cs.LeastSquares()).fit(X, frame.y, environment=site).summary().coefficients
    ols = smf.ols("y ~ dose + arm", frame)
    clustered = ols.fit(cov_type="cluster", cov_kwds={"groups": site}).bse["dose"]
    assert 3 * ols.fit().bse["dose"] < clustered < table["standard error"]["dose"] < 1.5 * clustered


def test_the_rows_of_a_reference_count_too():
    X, score, site, rng = study(rows=300)
    frame = X.assign(y=score + rng.normal(size=len(X)))
    table = cs.Calibrated(cs.LeastSquares(reference=0)).fit(X, frame.y, environment=site).summary().coefficients
    expected = smf.ols("y ~ dose + arm", frame[site == 0]).fit(cov_type="HC3").bse["dose"]
    assert table["standard error"]["dose"] == pytest.approx(expected, rel=0.4)  # 20 groups leave 16% of noise


def test_a_level_of_one_site_has_no_error():
    X, score, site, rng = study()
    X.loc[:20, "arm"] = "local"
    model = cs.Calibrated(cs.LeastSquares()).fit(X, score + rng.normal(size=len(X)), environment=site)
    errors = model.summary().coefficients["standard error"]
    assert list(errors.index[errors.isna()]) == ["arm=a", "arm=local"]


def test_an_adapted_model_shows_no_table_that_would_mislead():
    X, score, site, rng = study()
    y = score + rng.normal(size=len(X))
    adapted = cs.adapt(cs.Calibrated(cs.LeastSquares()).fit(X, y, environment=site), X[:80], y[:80] + 5)
    assert adapted.changed_
    assert adapted.summary().coefficients is None
    assert "no table of coefficients gives these predictions" in repr(adapted.summary())


@pytest.mark.parametrize("name", ["Calibrated", "Calibrated-drift", "Calibrated-counts"])
def test_an_older_file_prints_what_it_predicts(name):
    model = cs.load(Path(__file__).parents[1] / "saved_models" / "2" / f"{name}.model")
    features, table = model.columns_.features, model.summary().coefficients
    row = {name: levels[-1] if levels else 0.5 for name, levels in zip(features.names, features.levels, strict=True)}
    terms = [1, *(row[name] if level is None else row[name] == level for name, level in features.terms)]
    score = model.outcome_.link(model.predict_mean(pd.DataFrame([row])))
    assert "standard error" not in table
    assert score[0, 0] == pytest.approx(table.coefficient @ terms)


def test_fit_prints_the_table_of_the_model_that_it_saves(cli, tmp_path):
    X, score, site, rng = study(gaps=True)
    y = np.where(rng.random(len(X)) < expit(score), "yes", "no")
    X.assign(y=y, site=site).to_csv(tmp_path / "train.csv", index=False)
    command = ["fit", tmp_path / "train.csv", "--target", "y", "--environment", "site", "--method", "anchor"]
    command += ["--gamma", "1", "--alpha", "0.01"]
    printed = cli(*command, "--output", tmp_path / "model")
    model = cs.load(tmp_path / "model")
    assert_allclose(expit(scores_by_hand(printed, X)[:, 0]), model.predict_proba(X)[:, 1], rtol=1e-7)
    rows = json.loads(cli(*command, "--json"))["coefficients"]
    assert_allclose([row["coefficient"] for row in rows], model.summary().coefficients.coefficient)


def test_compare_prints_the_table_of_a_linear_model_that_it_recommends(cli, tmp_path):
    X, score, site, rng = study(gaps=True)
    X.assign(y=score + rng.normal(size=len(X)), site=site).to_csv(tmp_path / "train.csv", index=False)
    roles = ["--target", "y", "--environment", "site"]
    printed = cli("compare", tmp_path / "train.csv", *roles, "--methods", "linear", "--output", tmp_path / "model")
    assert_allclose(scores_by_hand(printed, X)[:, 0], cs.load(tmp_path / "model").predict(X), atol=1e-7)

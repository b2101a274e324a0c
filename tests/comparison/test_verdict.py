"""What `compare` recommends and says, for each kind of data, and the report of it."""

import re

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import expit
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures

from causalshift import InputError, compare, report

ROWS = 600
SITE = np.arange(ROWS) % 6


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def X(rng):
    return pd.DataFrame(rng.normal(size=(ROWS, 3)), columns=list("abc"))


@pytest.fixture
def page(tmp_path):
    def page(result):
        report.write_report(result, tmp_path / "report.html")
        return (tmp_path / "report.html").read_text("utf-8")

    return page


def test_a_curved_truth_gets_the_blend(X, rng, page):
    y = (np.sin(2 * X.a) + X.a * X.b + 0.3 * rng.normal(size=ROWS)).rename("<i>")
    result = compare(X.rename(columns={"a": "<script>$\\x$"}), y, environment=SITE)
    assert result.verdict.startswith("Use the blend. In a new environment, expect a mean squared error of")
    roots = np.sqrt(result.errors[["blend", "constant"]])
    assert_allclose(result.expected_error, np.column_stack([roots.median(), roots.max()]))
    assert list(result.table.loc[["boosting", "blend"], "setting"]) == ["", ""]
    assert result.effects["finding"]["c"] == "cannot tell"  # although the trees have fitted some of its noise
    text = page(result)
    assert text.index("Use the blend") < text.index("Predicted against") < text.index("What the blend is made of")
    assert not re.search("Coefficient paths|Protected directions|<script|<i>", text)


def test_a_straight_truth_gets_least_squares_and_a_noisy_site_is_named(X, rng):
    y = 3 * X.a - X.b + rng.normal(size=ROWS) * np.where(SITE == 4, 3, 1)
    result = compare(X, y, environment=SITE)
    assert result.verdict.startswith("Use least squares.")
    assert "simpler than the blend" in result.verdict
    assert list(result.coverage_failures.index) == [4]
    assert "cover too few rows in 1 environment: 4 (" in result.verdict


@pytest.mark.parametrize("size", [0, 1])
def test_nothing_carries_over_from_noise_or_a_reversing_effect(size, X, rng, page):
    result = compare(X, size * X.a * (-1) ** SITE + rng.normal(size=ROWS), environment=SITE)
    assert result.recommended == "constant"
    assert result.verdict.startswith("Nothing carries over")
    assert result.effects.empty
    assert "Which predictors matter" not in page(result)


def test_the_linear_contest_admits_when_the_constant_is_as_good(X, rng):
    result = compare(X, rng.normal(size=ROWS), environment=SITE, methods="linear")
    assert "no better than the constant" in result.verdict


def test_effects_tell_a_stable_predictor_from_a_reversing_one(X, rng):
    X["kind"] = rng.choice(["p", "q", "r"], ROWS)
    y = 3 * X.a + X.b * np.where(SITE == 0, -1, 1) + (X.kind == "q") + 0.3 * rng.normal(size=ROWS)
    result = compare(X.mask(X.a[0] == X), y, environment=SITE, methods="linear")
    findings = {"a": "holds", "b": "reverses in some", "kind": "holds", "c": "cannot tell"}
    assert list(result.effects["finding"].items()) == list(findings.items())
    assert_allclose(result.effect_slopes.loc["a"], 1, atol=0.2)
    assert result.effect_slopes.loc["b"].idxmin() == 0


@pytest.mark.parametrize("form", [pd.DataFrame, np.asarray, sparse.csr_array, pl.from_pandas])
def test_an_extra_estimator_can_win(form, X, rng, page):
    y, weights = X.a * X.b + X.a + 0.1 * rng.normal(size=ROWS), np.arange(ROWS) % 7 > 0
    extra = {"<b>$\\x$": make_pipeline(PolynomialFeatures(), Ridge())}
    result = compare(
        form(X), y.where(weights, 0), environment=SITE, sample_weight=weights, extra=extra, methods="linear"
    )
    assert result.verdict.startswith("Use <b>$\\x$.")
    assert result.effects["importance"].iloc[2] < 0.05
    assert result.model.predict_interval(form(X)).shape == (ROWS, 2)
    if form is pd.DataFrame:
        assert "<b>$" not in page(result)


def test_extra_estimators_that_cannot_take_part(X):
    with pytest.raises(InputError, match="another name"):
        compare(X, X.a**2, environment=SITE, extra={"blend": Ridge()})
    result = compare(X.mask(X > 2), X.a**2, environment=SITE, extra={"mine": Ridge()}, methods="linear")
    assert "mine" not in result.models
    assert result.notes[0].startswith("mine was left out")


def test_classes(X, rng, page):
    y = np.where(rng.random(ROWS) < expit(3 * X.a), "ill", "well")
    result = compare(X, y, environment=SITE)
    assert re.search(
        r"(?s)log loss of .* for a constant.*\n- the AUC is 0\.9.*\n- the calibration slope", result.verdict
    )
    assert result.expected_error["typical"].iloc[0] < 0.25 < 0.4 < result.expected_error.loc["constant", "typical"]
    assert result.effects["finding"]["a"] == "holds"
    assert "Do the probabilities come true?" in page(result)


def test_counts_with_an_exposure(X, rng, page):
    years = rng.uniform(1, 5, ROWS)
    mean = years * np.exp(0.7 * X.a)
    y = rng.poisson(mean)
    result = compare(X, y, environment=SITE, exposure=years)
    assert result.expected_error["typical"].iloc[0] == pytest.approx(np.sqrt(mean.mean()), rel=0.2)
    assert result.effects.loc["a", "median slope"] == pytest.approx(1, abs=0.15)
    assert "Mean Poisson deviance" in page(result)


def test_several_responses(X, rng, page):
    y = pd.DataFrame({"u": X.a, "v": 1000 * X.b}) + rng.normal(size=(ROWS, 2)) * [0.3, 300]
    result = compare(X, y, environment=SITE)
    assert "standard deviations" in result.verdict
    assert_allclose(result.effects["importance"][["a", "b"]], 0.5, atol=0.1)
    assert "Predicting u, v" in page(result)


def test_more_columns_than_rows(rng):
    X = rng.normal(size=(90, 120))
    result = compare(X, 4 * X[:, 77] + rng.normal(size=90), environment=SITE[:90])
    assert result.pooled == "ridge regression"
    assert len(result.effects) == 40
    assert result.effects.index[0] == "x77"


def test_two_environments_in_time_and_a_stronger_shift(X, rng, page):
    result = compare(X, X.a + rng.normal(size=ROWS), environment=SITE % 2, shift=4, ordered=True)
    for words in ("from earlier ones", "were judged on that", "a rough guide"):
        assert words in result.verdict
    assert "shift = 4" in page(result)

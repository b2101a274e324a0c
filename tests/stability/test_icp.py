import causalicp
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from causalshift import InputError, Moments
from causalshift.stability.icp import InvariantCausalPrediction
from causalshift.stability.icp_subsets import fit_subsets
from causalshift.stability.icp_tests import chow_p_values


def chain(seed=0, sizes=(300, 200, 400), direct=0.0, slope=0.0):
    """a and b cause y, which causes child. The environments shift all three, and `direct` and `slope` reach y."""
    rng, site = np.random.default_rng(seed), np.repeat(np.arange(len(sizes)), sizes)
    a, b, other, noise, own = rng.normal(size=(5, len(site)))
    a, b = a + 2 * (site == 1), b * (1 + (site == 2))
    y = (1 + slope * (site == 0) - slope * (site == 2)) * a - b + direct * (site == 2) + noise
    return pd.DataFrame({"a": a, "b": b, "child": y + own + site, "other": other}), y, site


def fit(X, y, site, **settings):
    return InvariantCausalPrediction(**settings).fit(X, y, environment=site)


@pytest.mark.parametrize(("seed", "sizes"), [(0, (300, 200, 400)), (1, (12, 30)), (2, (8, 9, 20, 15))])
@pytest.mark.parametrize("level", [0.05, 0.2])
def test_equals_causalicp(seed, sizes, level):
    X, y, site = chain(seed, sizes)
    theirs = causalicp.fit([np.column_stack([X, y])[site == e] for e in range(len(sizes))], 4, alpha=level)
    ours = fit(X, y, site, level=level)
    assert set(ours.accepted_sets_) == {frozenset(X.columns[list(each)]) for each in theirs.accepted_sets}
    assert set(ours.intersection_) == set(X.columns[list(theirs.estimate or ())])
    assert_allclose(ours.p_values_, [theirs.pvalues[j] for j in range(4)], rtol=1e-6, atol=1e-13)
    assert_allclose(ours.intervals_, np.nan if theirs.estimate is None else theirs.conf_intervals[:, :4].T, atol=1e-9)


def test_names_the_causes_from_rows_or_merged_moments_in_any_units():
    X, y, site = chain()
    model = fit(X, y, site)
    assert model.causes_ == ["a", "b"]
    assert "Direct causes of the target: 'a', 'b'" in model.verdict_
    parts = [Moments.from_data(X[i::2] * 1e-6 + 1, y[i::2] * 1e9, environment=site[i::2]) for i in range(2)]
    assert_allclose(clone(model).fit_moments(sum(parts)).p_values_, model.p_values_, rtol=1e-5, atol=1e-13)


def test_false_causes_are_rarer_than_the_level():
    models = [fit(*chain(seed, (60, 60, 60)), level=0.2) for seed in range(200)]
    assert np.mean([bool({"child", "other"} & set(model.causes_)) for model in models]) <= 0.2
    assert np.mean(["a" in model.causes_ for model in models]) > 0.5


def test_a_category_is_one_unit():
    X, y, site = chain()
    dose = np.random.default_rng(1).binomial(2, 0.2 + 0.3 * site)
    model = fit(X.assign(dose=np.array(["l", "m", "n"])[dose]), y + np.array([0, 3, 2])[dose], site)
    assert "dose" in model.causes_
    assert {"dose=m", "dose=n"} <= set(model.effects_.index) and "child" not in model.effects_.index
    assert list(model.p_values_.index) == [*X, "dose"]
    lower, upper = model.intervals_.loc[["dose=m", "dose=n"]].to_numpy().T
    assert (lower < [3, 2]).all() and (upper > [3, 2]).all() and (lower > 0).all()


def test_copies_constants_and_a_lone_row_are_taken():
    X, y, site = chain(sizes=(300, 200, 400, 1))
    assert fit(X.assign(copy=3 * X["a"], constant=0.1, kind="one"), y, site).causes_ == ["b"]


def test_an_exact_fit_is_invariant():
    X, _, site = chain()
    assert frozenset("ab") in fit(X, X["a"] - X["b"], site).accepted_sets_


def test_a_wide_table_is_screened():
    X, y, site = chain()
    noise = pd.DataFrame(np.random.default_rng(1).normal(size=(len(y), 60))).add_prefix("n")
    model = fit(noise.join(X), y, site, max_predictors=5)
    assert model.causes_ == ["a", "b"]
    assert "Only the 5 of 64" in model.verdict_
    assert list(model.intervals_.dropna().index) == model.searched_


def test_says_why_it_names_nothing():
    X, y, site = chain(direct=3)
    rejected = fit(X[["a", "other"]], y, site)
    assert (rejected.causes_, rejected.accepted_sets_) == ([], [])
    assert "every set of predictors was rejected" in rejected.verdict_
    alike = fit(X, y, np.arange(len(y)) % 3)
    assert alike.causes_ == []
    assert "no power" in alike.verdict_


def test_slopes_that_differ_withhold_the_causes():
    rng, site = np.random.default_rng(0), np.repeat([0, 1], 500)
    within, noise = rng.normal(size=(2, 1000))
    a = within + 2 * site
    model = fit(pd.DataFrame({"a": a}), a + (site - 0.5) * within + noise, site)
    assert (model.intersection_, model.causes_) == (["a"], [])
    assert "slopes differ" in model.verdict_


def test_chow_equals_statsmodels():
    X, y, site = chain(sizes=(30, 20, 40), slope=0.2)
    table = X[["a", "b"]].assign(y=y)
    moments, pooled = Moments.from_data(X[["a", "b"]], y, environment=site), table.cov(ddof=0).to_numpy() * len(y)
    ours = chow_p_values(fit_subsets(pooled, [1, 1]), pooled, moments.counts, moments.scatter, [1, 1])
    formulas = {"1": "C(site)", "a": "a * C(site)", "b": "b * C(site)", "a + b": "(a + b) * C(site)"}
    for pair, p_value in zip(formulas.items(), ours, strict=True):
        common, separate = (smf.ols(f"y ~ {terms}", table.assign(site=site)).fit() for terms in pair)
        assert_allclose(p_value, separate.compare_f_test(common)[1], rtol=1e-7)


def test_refusals_name_their_cause():
    X, y, site = chain()
    cases = {
        "complete rows": lambda: fit(X.mask(X > 3), y, site),
        "spread of classes": lambda: fit(X, y > 0, site),
        "spread of counts": lambda: fit(X, np.abs(y).round(), site, outcome="count"),
        "one environment": lambda: fit(X, y, None),
        "same value": lambda: fit(X, np.full(len(y), 0.1), site),
        "too few": lambda: fit(X[:5], y[:5], [0, 0, 1, 1, 1]),
        "level": lambda: fit(X, y, site, level=0),
        "at most 20": lambda: fit(X, y, site, max_predictors=21),
        "weights": lambda: InvariantCausalPrediction().fit_moments(
            Moments.from_data(X, y, environment=site, sample_weight=1 + site)
        ),
    }
    for words, call in cases.items():
        with pytest.raises(InputError, match=words):
            call()
    with pytest.warns(UserWarning, match="If they are counts"):
        fit(X, np.abs(y).round(), site)
    with pytest.raises(NotFittedError):
        _ = InvariantCausalPrediction().causes_

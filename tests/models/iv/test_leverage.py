"""`IVRegression` where covariates, instruments or clusters have much leverage."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.stats import ttest_1samp, ttest_ind

from causalshift import IVRegression, Moments

pytestmark = pytest.mark.filterwarnings("ignore:The instruments are weak")


def panel(seed, instruments=1, units=30):
    """Two rows a unit, and an effect of 1."""
    rng, unit = np.random.default_rng(seed), np.repeat(np.arange(units), 2)
    Z, own = rng.normal(size=(len(unit), instruments)), rng.normal(size=units)[unit]
    hidden = rng.normal(size=len(unit)) * np.hypot(1, Z[:, 0])
    x = 3 * Z.sum(axis=1) + own + hidden / 2 + rng.normal(size=len(unit))
    return x[:, None], x + own + hidden, Z, unit


def test_a_treatment_that_is_its_own_instrument_has_the_hc2_error_of_statsmodels():
    X, y, _, unit = panel(0)
    dummies = np.eye(30)[unit]
    model = IVRegression().fit(X, y, instruments=X, covariates=dummies[:, 1:])
    theirs = sm.OLS(y, np.hstack([X, dummies])).fit(cov_type="HC2")
    assert_allclose(model.standard_errors_, theirs.bse[0], rtol=1e-9)


def test_two_groups_of_clusters_give_students_test_of_the_cluster_means():
    rng, cluster = np.random.default_rng(0), np.repeat(np.arange(8), 5)
    x, y = (cluster < 4) * 1.0, rng.normal(size=40) + rng.normal(size=8)[cluster]
    model = IVRegression().fit(x[:, None], y, instruments=x, cluster=cluster)
    theirs = ttest_ind(*y.reshape(2, 4, 5).mean(axis=2)).confidence_interval()
    assert_allclose(model.confidence_set(test="wald"), [theirs])


def test_pairs_with_fixed_effects_have_the_error_of_the_paired_test():
    rng, pair = np.random.default_rng(0), np.repeat(np.arange(8), 2)
    x, y = np.tile([0.0, 1.0], 8), rng.normal(size=16)
    model = IVRegression().fit(x[:, None], y, instruments=x, covariates=pd.Categorical(pair), cluster=pair)
    assert_allclose(model.confidence_set(test="wald"), [ttest_1samp(y[1::2] - y[::2], 0).confidence_interval()])


def test_coverage_with_fixed_effects():
    covered = []
    for seed in range(300):
        X, y, Z, unit = panel(seed, 2)
        model = IVRegression().fit(X, y, instruments=Z, covariates=np.eye(30)[unit, 1:])
        sets = [model.confidence_set(0.9, test) for test in ("ar", "wald")]
        covered.append([*(any(a <= 1 <= b for a, b in each) for each in sets), model.overidentification_.p_value > 0.1])
    assert_allclose(np.mean(covered, axis=0), 0.9, atol=0.05)


def test_levels_of_one_row_leave_the_first_stage_f_near_the_classical_one():
    rng = np.random.default_rng(0)
    judge = np.append(rng.integers(0, 10, 1000), np.arange(10, 20))
    x = 0.05 * judge + rng.normal(size=len(judge))
    model = IVRegression().fit(x[:, None], x + rng.normal(size=len(x)), instruments=pd.Categorical(judge))
    assert_allclose(model.robust_first_stage_f_, model.first_stage_f_, rtol=0.05)


@pytest.mark.parametrize("clusters", [5, 9])
def test_few_clusters_are_named_and_strong_instruments_are_not_blamed(clusters):
    rng, state = np.random.default_rng(0), np.repeat(np.arange(clusters), 200)
    Z, hidden = rng.normal(size=(len(state), 4)), rng.normal(size=len(state))
    x = 2 * Z.sum(axis=1) + hidden
    headline = IVRegression().fit(x[:, None], x + hidden, instruments=Z, cluster=state).summary().headline
    assert f"{clusters} clusters are too few" in headline
    assert "too weak" not in headline


@pytest.mark.parametrize("covariance", ["robust", "classical"])
@pytest.mark.parametrize("degree", [3, 4, 5])
def test_powers_of_the_year_give_the_fit_of_the_centred_year(covariance, degree):
    rng = np.random.default_rng(0)
    year, weights = rng.integers(1990, 2021, 600).astype(float), rng.uniform(0.5, 2, 600)
    trend = ((year - 2005) / 10) ** degree
    z, hidden = rng.normal(size=600) + trend, rng.normal(size=600)
    X, y = (z + hidden)[:, None], z + 2 * hidden + 2 * trend + rng.normal(size=600)
    raw, centred = (np.vander(each, degree + 1)[:, :-1] for each in (year, year - 2005))
    model, exact = (
        IVRegression(covariance=covariance).fit(X, y, instruments=z, covariates=W, sample_weight=weights)
        for W in (raw, centred)
    )
    assert_allclose(model.confidence_set(), exact.confidence_set(), atol=1e-4)
    assert_allclose(model.predict(X, raw), exact.predict(X, centred), atol=1e-2)
    lazy = [pytest.importorskip("dask.array").from_array(each, chunks=200) for each in (X, y, z, raw, weights)]
    model.fit(*lazy[:2], instruments=lazy[2], covariates=lazy[3], sample_weight=lazy[4])
    assert_allclose(model.confidence_set(), exact.confidence_set(), atol=1e-4)


def test_a_covariate_that_is_left_out_is_named():
    X, y, Z, _ = panel(0)
    frame = pd.DataFrame({"born": np.random.default_rng(0).uniform(1950, 2000, len(y))})
    expected = IVRegression().fit(X, y, instruments=Z, covariates=frame).confidence_set()
    frame = frame.assign(age=2020.3 - frame.born, wave=1.0)
    with pytest.warns(UserWarning, match="Left out of the covariates: '(born|age)'.* 'wave'"):
        assert_allclose(IVRegression().fit(X, y, instruments=Z, covariates=frame).confidence_set(), expected)
    with pytest.warns(UserWarning, match="precision of the moments"):
        IVRegression(covariance="classical").fit_moments(Moments.from_data(X, y, instruments=Z, covariates=frame))

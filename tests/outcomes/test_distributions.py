import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import integrate, stats

from causalshift import InputError
from causalshift.models.ipp.invariance import welch_p_value
from causalshift.outcomes.distributions.base import Gaussian
from causalshift.outcomes.distributions.scores import RULES, gaussian

MEAN, STD, Y = np.array([0.0, 2, -5]), np.array([1, 0.1, 30]), np.array([0.3, 1, 20])


def test_scores_match_scoringrules():
    import scoringrules

    assert_allclose(Gaussian(MEAN, STD).score(Y, "crps"), scoringrules.crps_normal(Y, MEAN, STD, backend="numpy"))
    assert_allclose(Gaussian(MEAN, STD).score(Y, "log"), scoringrules.logs_normal(Y, MEAN, STD, backend="numpy"))


def test_scrps_matches_its_definition():
    miss = integrate.quad(lambda t: abs(t - 1) * stats.norm.pdf(t, 2, 3), -40, 40, points=[1])[0]
    spread = stats.halfnorm(scale=3 * np.sqrt(2)).mean()
    assert_allclose(Gaussian(np.array([2.0]), np.array([3.0])).score(1, "scrps"), miss / spread + np.log(spread) / 2)


@given(st.sampled_from(RULES), st.floats(-3, 3), st.floats(-1, 2))
def test_derivatives(rule, residual, log_scale):
    def at(dm, ds):
        scored = gaussian(rule, np.array(residual - dm), np.array(log_scale + ds))
        return np.array([scored.score, *scored.first])

    by_mean, by_scale = (at(1e-6, 0) - at(-1e-6, 0)) / 2e-6, (at(0, 1e-6) - at(0, -1e-6)) / 2e-6
    scored = gaussian(rule, np.array(residual), np.array(log_scale))
    assert_allclose(scored.first, [by_mean[0], by_scale[0]], atol=1e-6)
    assert_allclose(scored.second(), [by_mean[1], by_scale[1], by_scale[2]], atol=1e-6)


def test_gaussian_matches_scipy():
    ours, theirs = Gaussian(MEAN, STD), stats.norm(MEAN, STD)
    assert_allclose(ours.interval(0.8).T, theirs.interval(0.8))
    assert_allclose(ours.quantiles(0.3), theirs.ppf(0.3))
    assert_allclose(ours.cdf(Y), theirs.cdf(Y))
    assert_allclose(ours.sample(50_000, 0).std(axis=1), STD, rtol=0.02)
    with pytest.raises(InputError, match=r"such as 0\.9"):
        ours.interval(90)


def test_welch_matches_statsmodels():
    from statsmodels.stats.oneway import anova_oneway

    rng = np.random.default_rng(0)
    groups = [rng.normal(0.2 * i, 1 + i, 10 + 7 * i) for i in range(4)]
    summaries = (np.array([f(group) for group in groups]) for f in (np.mean, np.var, len))
    assert_allclose(welch_p_value(*summaries), anova_oneway(groups, use_var="unequal").pvalue)

"""The random-effects summary, against statsmodels and by simulation."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, logit
from scipy.stats import t
from statsmodels.stats.meta_analysis import combine_effects

from causalshift import Constant, InputError, Validation, evaluate
from causalshift.validation.meta_analysis import RandomEffects


def validation(metric, values, errors, rows=500):
    return Validation(pd.DataFrame({"n": rows, metric: values, f"{metric}_se": errors}))


@pytest.mark.parametrize(
    ("metric", "link", "inverse", "slope"),
    [
        ("auc", logit, expit, lambda x: 1 / (x * (1 - x))),
        ("observed_over_expected", np.log, np.exp, lambda x: 1 / x),
        ("calibration_slope", np.positive, np.positive, np.ones_like),
    ],
)
def test_pooling_matches_statsmodels(metric, link, inverse, slope):
    rng = np.random.default_rng(0)
    values, errors = rng.uniform(0.6, 0.9, 9), rng.uniform(0.01, 0.04, 9)
    found = validation(metric, values, errors).pooled.loc[metric]
    expected = combine_effects(link(values), (errors * slope(values)) ** 2, method_re="pm", atol=1e-7)
    hartung_knapp = expected.conf_int(use_t=True)[3]
    assert_allclose(found[["estimate", "low", "high"]].tolist(), inverse([expected.mean_effect_re, *hartung_knapp]))
    assert_allclose([found["tau"] ** 2, found["i_squared"]], [expected.tau2, expected.i2])


def test_exact_estimates_give_the_textbook_prediction_interval():
    values = np.random.default_rng(0).normal(size=5)
    expected = t.interval(0.95, 4, values.mean(), values.std(ddof=1) * np.sqrt(1 + 1 / 5))
    assert_allclose(RandomEffects(values, np.full(5, 1e-6)).prediction_interval(), expected, rtol=0.03)


@pytest.mark.parametrize(("count", "tau"), [(3, 1), (10, 0.5), (40, 2)])
def test_intervals_cover(count, tau):
    rng, covered = np.random.default_rng(0), []
    for _ in range(150):
        errors = rng.uniform(0.3, 1.5, count)
        fit = RandomEffects(rng.normal(0, np.hypot(errors, tau)), errors)
        (low, high), (next_low, next_high) = fit.confidence_interval(), fit.prediction_interval()
        new = rng.normal(0, tau, 100)
        covered.append([low < 0 < high, np.mean((next_low < new) & (new < next_high))])
    confidence, prediction = np.mean(covered, axis=0)
    assert confidence > 0.91
    assert 0.92 < prediction < 0.995


def test_many_environments_with_few_events_do_not_bias_the_ratio():
    """The usual weights, which grow with the events observed, give about 1.35 here."""
    events = np.random.default_rng(0).poisson(1.5, 1000)
    found = validation("observed_over_expected", events / 1.5, np.sqrt(np.maximum(events, 0.5)) / 1.5, 30).pooled.iloc[
        0
    ]
    assert 0.9 < found["low"] < 1 < found["high"] < 1.1
    assert (found["environments"], found["scale"]) == (1000, "log, linearised")


def test_one_environment_is_its_own_summary_and_two_predict_nothing():
    one, two = validation("auc", [0.8], [0.02]), validation("auc", [0.8, 0.7], [0.02, 0.02])
    assert one.describe("auc") == "0.800 (95% CI 0.758 to 0.836)"
    assert two.pooled[["next_low", "next_high"]].isna().all(axis=None)
    with pytest.raises(InputError, match="lacks 'mse'"):
        one.intervals("mse")


def test_perfect_discrimination_everywhere_is_near_1():
    found = validation("auc", np.ones(6), np.full(6, 0.007), 100).pooled.iloc[0]
    assert 0.95 < found["low"] < found["estimate"] < 1


def test_shares_near_one_get_the_prediction_interval_of_their_true_values():
    rng, rows = np.random.default_rng(0), 60
    shares = rng.binomial(rows, expit(rng.normal(3, 1.3, 2000))) / rows
    errors = np.maximum(np.sqrt(shares * (1 - shares) / (rows - 1)), np.sqrt(0.5) / rows)
    pooled = validation("coverage", shares, errors, rows).pooled.loc["coverage"]
    assert pooled["scale"] == "logit, linearised"
    found = pooled[["next_low", "estimate", "next_high"]].to_numpy(float)
    assert_allclose(logit(found), 3 + 1.3 * np.array([-1.96, 0, 1.96]), atol=0.25)


def test_the_pooled_bias_of_a_skewed_response_is_its_mean_residual():
    rng = np.random.default_rng(0)
    X, y = np.zeros((3000, 1)), rng.lognormal(0, 1.5, 3000) * (rng.random(3000) < 0.4)
    scores = evaluate(Constant().fit(X, y), X, y, environment=np.arange(3000) % 60)
    assert Validation(scores).pooled.loc["observed_minus_expected", "estimate"] == pytest.approx(0, abs=1e-6)

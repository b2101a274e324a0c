import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lifelines import CoxPHFitter
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.util import Surv
from statsmodels.duration.hazard_regression import PHReg

import causalshift as cs


def follow_up(seed=0, rows=400, step=None, columns=3):
    rng = np.random.default_rng(seed)
    site = np.arange(rows) % 5
    X = rng.normal(size=(rows, columns)) + 0.3 * site[:, None]
    time, censoring = rng.weibull(1.5, rows) * np.exp(-X[:, 0] + 0.5 * X[:, 1]), rng.exponential(2, rows)
    time, event = np.minimum(time, censoring), time <= censoring
    return X * [1, 100, 0.01, *[1] * (columns - 3)], time if step is None else time // step, event, site


@settings(max_examples=12, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.sampled_from([None, 0.05, 0.5]), st.sampled_from(["efron", "breslow"]))
def test_it_is_cox_regression_at_gamma_one(seed, step, ties):
    X, time, event, site = follow_up(seed, step=step)  # a step gives ties, and times of 0
    ours = cs.AnchorCox(1, 0, ties).fit(X, time, event=event, environment=site)
    theirs = PHReg(time + 1, X, event, ties=ties).fit().params
    np.testing.assert_allclose(ours.coef_ * X.std(axis=0), theirs * X.std(axis=0), atol=1e-7)


def test_weights_and_ties_are_as_in_lifelines():
    X, time, event, _ = follow_up(step=0.2)
    weights = np.random.default_rng(0).integers(1, 4, len(X))
    frame = pd.DataFrame(X).assign(time=time, event=event, weight=weights)
    theirs = CoxPHFitter().fit(frame, "time", "event", weights_col="weight", fit_options={"r_precision": 0})
    ours = cs.AnchorCox(1, 0).fit(X, time, event=event, sample_weight=weights)
    np.testing.assert_allclose(ours.coef_, theirs.params_, rtol=1e-6)


@pytest.mark.parametrize(("step", "tolerance"), [(0.2, 1e-6), (None, 0.02)])
def test_risks_are_those_of_scikit_survival(step, tolerance):
    """The baseline is exact at times with five events, and a broken line among the others."""
    X, time, event, _ = follow_up(step=step)
    y, horizons = Surv.from_arrays(event, time), [1.0, 2.0] if step else [0.2, 0.5, 1.0]
    curves = CoxPHSurvivalAnalysis(tol=1e-14).fit(X, y).predict_survival_function(X[:50])
    ours = cs.AnchorCox(1, 0, "breslow").fit(X, y).predict_risk(X[:50], horizons)
    np.testing.assert_allclose(ours, [1 - curve(horizons) for curve in curves], atol=tolerance)


def test_a_ridge_is_scikit_survivals_on_standardised_columns_even_with_more_columns_than_rows():
    X, time, event, _ = follow_up(rows=40, columns=60)
    X, y = X / X.std(axis=0), Surv.from_arrays(event, time)
    theirs = CoxPHSurvivalAnalysis(alpha=0.3 * len(X), tol=1e-14).fit(X, y)
    np.testing.assert_allclose(cs.AnchorCox(1, 0.3).fit(X, y).coef_, theirs.coef_, atol=1e-6)


def test_the_automatic_ridge_finds_the_variance_of_the_true_effects():
    rng = np.random.default_rng(0)
    X, effects = rng.normal(size=(600, 100)), rng.normal(0, 0.1, 100)
    model = cs.AnchorCox(1).fit(X, rng.exponential(np.exp(-X @ effects)), event=np.ones(600))
    assert 1 / (600 * model.alpha_) == pytest.approx(effects.var(), rel=0.35)


def test_a_larger_gamma_withstands_a_stronger_shift():
    def draw(rng, shifts):
        site = np.repeat(np.arange(len(shifts)), 500)
        hidden = rng.normal(size=len(site))
        x = np.asarray(shifts)[site] + hidden + 0.5 * rng.normal(size=len(site))
        return x[:, None], rng.exponential(np.exp(-0.6 * hidden)), site

    rng = np.random.default_rng(0)
    (X, time, site), (new_X, new_time, _) = draw(rng, [-0.8, -0.3, 0.3, 0.8]), draw(rng, [4])
    pooled, guarded = (cs.AnchorCox(g).fit(X, time, event=time > 0, environment=site) for g in (1, 100))
    missed = [abs(each.predict_risk(new_X, 0.7).mean() - np.mean(new_time <= 0.7)) for each in (pooled, guarded)]
    assert missed[1] < 0.1 < 0.25 < missed[0]


def test_every_spelling_of_the_labels_gives_one_model():
    X, time, event, _ = follow_up()
    wanted = cs.AnchorCox(1).fit(X, time, event=event).coef_
    for y, given_event in [
        (Surv.from_arrays(event, time), None),
        (pd.DataFrame({"days": time, "died": event}), None),
        (pl.Series("days", time), pl.Series("died", event.astype(int))),
        (list(time), np.where(event, "Dead", "alive ")),
        (pd.Series(time), pd.Series(event).astype("category")),
    ]:
        np.testing.assert_array_equal(cs.AnchorCox(1).fit(X, y, event=given_event).coef_, wanted)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda time, event: (time - 1, event), "cannot be negative"),
        (lambda time, event: (time, 0 * event), "No row has the event"),
        (lambda time, event: (time, np.arange(len(time)) % 3), "two values.*Competing risks"),
        (lambda time, event: (time, event + 1), "which is the event"),
        (lambda time, event: (time, None), "event="),
        (lambda time, event: (time, event[1:]), "same rows"),
        (lambda time, event: (np.where(event, time, np.nan), event), "lacks its time"),
        (lambda time, event: (pd.Series(pd.to_datetime(time, unit="D")), event), "must be numbers"),
    ],
)
def test_bad_labels_are_refused(change, message):
    X, time, event, _ = follow_up()
    time, event = change(time, event)
    with pytest.raises(cs.InputError, match=message):
        cs.AnchorCox(1).fit(X, time, event=event)


def test_horizons_must_lie_within_the_follow_up():
    X, time, event, _ = follow_up()
    model = cs.AnchorCox(1).fit(X, time, event=event)
    risks = model.predict_risk(X, np.linspace(0, time.max(), 30))
    assert (np.diff(risks) >= 0).all() and (risks[:, 0] == 0).all() and risks.max() <= 1
    for horizon, message in [(1.001 * time.max(), "past the follow-up"), (-1, "from 0 on"), (None, "from 0 on")]:
        with pytest.raises(cs.InputError, match=message):
            model.predict_risk(X, horizon)


def test_the_baseline_holds_no_rows_time_but_the_longest():
    X, time, event, _ = follow_up()
    baseline = cs.AnchorCox(1).fit(X, time, event=event).baseline_hazard_
    assert np.intersect1d(baseline.index, time).tolist() == [time.max()]
    assert len(baseline) <= event.sum() / 5 + 2


def test_the_path_from_the_pooled_fit_is_the_fit_at_each_gamma():
    X, time, event, site = follow_up(step=0.1)
    pooled, guarded = (cs.AnchorCox(gamma, 0.01).fit(X, time, event=event, environment=site) for gamma in (1, 5))
    for start, end in [(pooled, guarded), (guarded, pooled)]:
        np.testing.assert_allclose(start.path([end.gamma_])[0].predict(X), end.predict(X), rtol=1e-5)

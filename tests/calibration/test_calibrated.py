import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import is_classifier
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import VotingRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from causalshift import (
    DIV,
    DRIG,
    IPP,
    AdaptiveDRIG,
    Calibrated,
    Constant,
    InputError,
    LeastSquares,
    evaluate,
    load,
    save,
)
from causalshift.datasets import make_location_scale_system
from causalshift.models.linear.solver import Solver


def clinics(seed, count):
    """Exchangeable environments, each with its own offset and noise level."""
    rng = np.random.default_rng(seed)
    e = np.arange(100 * count) % count
    X = rng.normal(size=(len(e), 2))
    return X, X[:, 0] + rng.normal(size=count)[e] + rng.uniform(0.5, 2, count)[e] * rng.normal(size=len(e)), e


@pytest.mark.parametrize("estimator", [Constant(), DRIG(2), IPP(0), DecisionTreeRegressor(random_state=0)], ids=str)
@pytest.mark.usefixtures("repeated_fits")
def test_both_promises_hold_in_new_environments(estimator):
    found = {"average": [], "each": []}
    for seed in range(12):
        (X, y, e), new = clinics(seed, 20), clinics(seed + 100, 50)
        for guarantee, coverages in found.items():
            model = Calibrated(estimator, guarantee).fit(X, y, environment=e)
            coverages.extend(evaluate(model, *new[:2], environment=new[2])["coverage"])
    assert 0.88 < np.mean(found["average"]) < 0.92
    assert np.mean(np.array(found["each"]) >= 0.9) > 0.88


def test_refits_from_moments_equal_refits_from_rows(sample):
    X, y, e = sample
    ours, theirs = (Calibrated(model).fit(X, y, environment=e) for model in (LeastSquares(), LinearRegression()))
    assert_allclose(ours.predict_interval(X, 0.8), theirs.predict_interval(X, 0.8))


@pytest.mark.parametrize("routing", [False, True])
def test_a_pipeline_gets_the_environments(routing, sample):
    X, y, e = sample
    with sklearn.config_context(enable_metadata_routing=routing):
        piped = Calibrated(make_pipeline(StandardScaler(), DRIG(1.2, 0))).fit(X, y, environment=e)
    assert_allclose(piped.predict_interval(X), Calibrated(DRIG(1.2, 0)).fit(X, y, environment=e).predict_interval(X))


def test_distribution_is_consistent(sample):
    import scoringrules

    X, y, e = sample
    ours = Calibrated(IPP(1)).fit(X, y, environment=e).predict_distribution(X[:5])
    draws = ours.sample(100_000, 0)
    assert_allclose(ours.cdf(ours.quantiles(0.2)), 0.2, atol=0.002)
    assert_allclose(ours.std, draws.std(axis=1), rtol=0.02)
    assert_allclose(ours.score(y[:5]), scoringrules.crps_ensemble(y[:5], draws, backend="numpy"), rtol=0.02)


def test_adaptive_models_rehearse_on_other_environments():
    X, y, e = clinics(0, 15)
    model = Calibrated(AdaptiveDRIG(3)).fit(X, np.where((e == 3) & (np.arange(len(y)) > 300), np.nan, y), environment=e)
    assert len(model.coverage_) == 13
    assert evaluate(model, X[e == 3], y[e == 3])["coverage"].iloc[0] > 0.7


def test_too_few_environments_are_said_plainly(sample):
    X, y, e = sample
    with pytest.warns(UserWarning, match="only 5 of 6"):
        Calibrated(DRIG(2), "each").fit(X, y, environment=e)
    with pytest.raises(InputError, match="at least 3 environments"):
        Calibrated(DRIG(1)).fit(X, y, environment=e % 3)
    with pytest.raises(InputError, match="own intervals"):
        Calibrated(DIV()).fit(X, y, environment=e)


def test_only_our_own_estimators_are_saved(sample, tmp_path):
    X, y, e = sample
    model = Calibrated(DRIG()).fit(X, y, environment=e)
    save(model, tmp_path / "m")
    assert_array_equal(load(tmp_path / "m").predict_interval(X), model.predict_interval(X))
    with pytest.raises(InputError, match="LinearRegression is not one"):
        save(Calibrated(LinearRegression()).fit(X, y, environment=e), tmp_path / "m")


def test_a_fully_labelled_target_can_be_calibrated():
    X, y, e = clinics(0, 15)
    assert len(Calibrated(AdaptiveDRIG(3)).fit(X, y, environment=e).coverage_) == 13


def one_site_shifts_a_column(seed=0):
    """Only environment 1 varies more in the second column, so DRIG's gamma_max_ falls without it."""
    rng, e = np.random.default_rng(seed), np.arange(2400) % 6
    spreads = np.array([[1, 1], [2, 4], [2, 0.8], [2, 0.8], [2, 0.8], [2, 0.8]])
    X = rng.normal(size=(len(e), 2)) * spreads[e]
    return X, X.sum(axis=1) + rng.normal(size=len(e)), e


def test_gamma_stays_fixed_and_a_fold_without_a_fit_is_named(tmp_path, monkeypatch):
    refitted, solve = [], Solver.fit
    monkeypatch.setattr(Solver, "fit", lambda solver, gamma: refitted.append(gamma) or solve(solver, gamma))
    X, y, e = one_site_shifts_a_column()
    with pytest.warns(UserWarning, match="1 could not be held out"):
        model = Calibrated(DRIG(6, 0)).fit(X, y, environment=e)
    assert list(model.coverage_.index) == [2, 3, 4, 5]
    assert refitted == [6] * 7  # all rows, each of five folds, and the jackknife's first, which has no fit either
    assert "There are no standard errors" in repr(model.summary())
    save(model, tmp_path / "m")
    assert load(tmp_path / "m").promise_ == model.promise_
    with pytest.raises(InputError, match="Lower gamma"):
        Calibrated(DRIG(12, 0)).fit(X[e < 4], y[e < 4], environment=e[e < 4])


@pytest.mark.parametrize(
    "wrap",
    [
        TransformedTargetRegressor,
        lambda model: GridSearchCV(make_pipeline(StandardScaler(), model), {"drig__alpha": [0]}, cv=2),
        lambda model: make_pipeline(StandardScaler(), GridSearchCV(model, {"alpha": [0]}, cv=2)),
        lambda model: make_pipeline(StandardScaler(), TransformedTargetRegressor(model)),
    ],
)
@pytest.mark.usefixtures("repeated_fits")
def test_a_wrapped_model_keeps_its_reference_and_its_gamma(wrap, sample):
    X, y, e = sample
    wrapped, plain = (Calibrated(model).fit(X, y, environment=e) for model in (wrap(DRIG()), DRIG()))
    assert 0 not in wrapped.coverage_.index
    assert_allclose(wrapped.predict_interval(X), plain.predict_interval(X))


def test_a_pipeline_keeps_the_spread_of_ipp():
    X, y, e = make_location_scale_system(0).sample(300, 1)
    piped, plain = (
        Calibrated(model).fit(X, y, environment=e) for model in (make_pipeline(StandardScaler(), IPP(0)), IPP(0))
    )
    assert np.diff(piped.predict_interval(X)).std() > 0.3
    assert_allclose(piped.predict_interval(X), plain.predict_interval(X), atol=1e-4)


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize(
    "estimator",
    [
        make_pipeline(StandardScaler(), LeastSquares()),
        make_pipeline(StandardScaler(), LinearRegression()),
        VotingRegressor([("one", LinearRegression()), ("two", LinearRegression()), ("three", "drop")]),
    ],
)
@pytest.mark.usefixtures("repeated_fits")
def test_sample_weights_reach_a_wrapped_model(estimator, routing, sample):
    X, y, e = sample
    given = {"environment": e, "sample_weight": np.random.default_rng(0).exponential(size=len(y))}
    with sklearn.config_context(enable_metadata_routing=routing):
        wrapped = Calibrated(estimator).fit(X, y, **given)
    assert_allclose(wrapped.predict_interval(X), Calibrated(LeastSquares()).fit(X, y, **given).predict_interval(X))


def test_a_timestamp_can_name_the_target():
    X, y, e = clinics(0, 6)
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(e, "D")
    dated = Calibrated(AdaptiveDRIG(pd.Timestamp("2020-01-04"))).fit(X, y, environment=days)
    assert_allclose(dated.predict_interval(X), Calibrated(AdaptiveDRIG(3)).fit(X, y, environment=e).predict_interval(X))


def calibrated_on(sizes, guarantee, weights=None):
    rng, e = np.random.default_rng(0), np.repeat(np.arange(len(sizes)), sizes)
    X = rng.normal(size=(len(e), 1))
    model = Calibrated(LeastSquares(), guarantee)
    return model.fit(X, X[:, 0] + rng.normal(size=len(e)), environment=e, sample_weight=weights)


@pytest.mark.parametrize(
    ("sizes", "guarantee", "weights", "highest"),
    [
        ([10] * 3, "average", None, 0.967),  # 30/31
        ([33] * 3, "average", None, 0.99),
        ([2] * 3, "average", None, 0.857),
        ([100] * 3, "average", np.where(np.arange(300) % 10, 1e-9, 1), 0.967),
        ([400] * 3, "average", None, 0.999),
        ([19] * 10, "each", None, 0.95),
        ([500] * 9 + [30], "each", None, 0.967),
        ([500] * 29 + [30], "each", None, 0.998),  # the 28th of 30 decides
    ],
)
def test_a_level_needs_enough_rows(sizes, guarantee, weights, highest, tmp_path):
    save(calibrated_on(sizes, guarantee, weights), tmp_path / "m")
    model, higher = load(tmp_path / "m"), highest + 0.0005
    assert model.highest_level_ == highest
    assert_allclose(
        model.predict_interval([[0]], highest), model.predict_quantiles([[0]], [0.5 - highest / 2, 0.5 + highest / 2])
    )
    with pytest.raises(InputError, match=f"level of {highest} at most"):
        model.predict_interval([[0]], higher)
    with pytest.raises(InputError, match="Ask for a lower level"):
        model.predict_quantiles([[0]], [0.5, (1 - higher) / 2])


def test_small_environments_still_give_ninety_percent_with_a_warning():
    with pytest.warns(UserWarning, match="too few rows"):
        model = calibrated_on([4] * 12, "each")
    assert np.isfinite(model.predict_interval([[0]], 0.9)).all()
    with pytest.raises(InputError, match=r"level of 0\.9 at most"):
        model.predict_interval([[0]], 0.95)


def wards(seed, count, classes=3):
    rng, e = np.random.default_rng(seed), np.arange(150 * count) % count
    X = rng.normal(size=(len(e), 2))
    scores = X @ [[2, 0, -1], [0, 1.5, 0]] + rng.normal(size=(count, 3))[e] + rng.gumbel(size=(len(e), 3))
    return X, np.array(["low", "mid", "top"])[scores[:, :classes].argmax(axis=1)], e


@pytest.mark.parametrize("classes", [2, 3])
def test_a_classifier_gets_probabilities_and_sets_and_no_intervals(classes):
    (X, y, e), new = wards(0, 30, classes), wards(1, 200, classes)
    overconfident = DecisionTreeClassifier(min_samples_leaf=8, random_state=0)
    model = Calibrated(overconfident).fit(X, y, environment=e)
    assert is_classifier(model)
    assert list(model.classes_) == sorted(set(y))
    assert model.score(*new[:2]) == np.mean(model.predict(new[0]) == new[1])
    before, after = (log_loss(new[1], each.predict_proba(new[0])) for each in (model.estimator_, model))
    assert after < 0.7 * before
    scores = evaluate(model, *new[:2], environment=new[2])
    assert "mse" not in scores
    assert 0.88 < scores["coverage"].mean() < 0.93
    assert_allclose(scores["set_size"].mean(), model.predict_set(new[0]).sum(axis=1).mean())
    with pytest.raises(InputError, match="predict_set"):
        model.predict_interval(X)
    assert not hasattr(Calibrated(DRIG()), "predict_proba")


def test_a_class_that_one_environment_alone_has():
    X, y, e = wards(0, 5, 2)
    y[np.flatnonzero(e == 2)[:10]] = "all"
    probabilities = Calibrated(LogisticRegression()).fit(X, y, environment=e).predict_proba(X)
    assert probabilities.shape == (750, 3)
    assert_allclose(probabilities.mean(axis=0), [np.mean(y == each) for each in ("all", "low", "mid")], atol=0.03)


def test_intervals_of_a_response_that_is_never_negative_are_not_negative():
    import scoringrules

    X, y, e = clinics(0, 12)
    y = np.exp(y / 2) * (y > 0)
    ours = Calibrated(LeastSquares()).fit(X, y, environment=e).predict_distribution(X[:200])
    lower, upper = ours.interval(0.9).T
    assert lower.min() == 0
    assert np.median(upper - ours.mean) > 1.3 * np.median(ours.mean - lower)
    draws = np.sort(ours.sample(20_000, 0))
    assert_allclose(ours.std.mean(), draws.std(axis=1).mean(), rtol=0.02)
    expected = scoringrules.crps_ensemble(y[:200], draws, backend="numpy", estimator="pwm")
    assert_allclose(ours.score(y[:200]), expected, rtol=0.05, atol=0.01)
    assert_allclose(ours.cdf(y[:200]), (draws <= y[:200, None]).mean(axis=1), atol=0.02)

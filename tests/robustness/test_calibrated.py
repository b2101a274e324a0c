import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor

from causalshift import DIV, DRIG, IPP, AdaptiveDRIG, Calibrated, InputError, LeastSquares, evaluate, load, save


def clinics(seed, count):
    """Exchangeable environments, each with its own offset and noise level."""
    rng = np.random.default_rng(seed)
    e = np.arange(100 * count) % count
    X = rng.normal(size=(len(e), 2))
    return X, X[:, 0] + rng.normal(size=count)[e] + rng.uniform(0.5, 2, count)[e] * rng.normal(size=len(e)), e


@pytest.mark.parametrize("estimator", [DRIG(2), IPP(0), DecisionTreeRegressor(random_state=0)], ids=str)
def test_both_promises_hold_in_new_environments(estimator):
    found = {"average": [], "each": []}
    for seed in range(12):
        (X, y, e), new = clinics(seed, 20), clinics(seed + 100, 50)
        for guarantee, coverages in found.items():
            model = Calibrated(estimator, guarantee).fit(X, y, environment=e)
            coverages.extend(evaluate(model, *new[:2], environment=new[2])["coverage"])
    assert 0.87 < np.mean(found["average"]) < 0.93
    assert np.mean(np.array(found["each"]) >= 0.9) > 0.83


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

"""The blend and `compare` past the rows that they cross-fit on, and profiles of very many levels or responses."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression

from causalshift import DRIG, BlendClassifier, BlendRegressor, LeastSquares, compare, diagnose, load, save
from causalshift.blend import training
from causalshift.blend.all_rows import AllRows, LinearRefit
from causalshift.blend.expansions import learn_expansions
from causalshift.blend.members import scores_of
from causalshift.data.dataset import prepare
from causalshift.data.inventory import inventory_of
from causalshift.data.partitions import Whole
from causalshift.estimators import blend_model as model
from causalshift.models.linear import watched_columns
from causalshift.outcomes.classes import CLASSES
from causalshift.outcomes.continuous import CONTINUOUS


def table(rows, seed=0, curve=0.0):
    rng = np.random.default_rng(seed)
    site = rng.integers(6, size=rows)
    X = pd.DataFrame(rng.normal(size=(rows, 8)) * np.arange(1, 9) + site[:, None] / 3).add_prefix("x")
    X["kind"] = rng.choice(["p", "q", "r"], rows)
    mean = X.iloc[:, :8] @ (1 / np.arange(1, 9)) + (X.kind == "q") + curve * np.sin(X.x0 * X.x1)
    return X, mean + 2 * rng.normal(size=rows), site, mean


def with_a_disturbed_sensor():
    rng, site = np.random.default_rng(0), np.arange(600) // 100
    dose, noise, error = rng.normal(size=(3, 600))
    sensor = dose + noise + error / 2 + np.array([0, 0, 0, 0, 1.5, -1.5])[site]
    return pd.DataFrame(
        {"dose": dose, "kind": rng.choice(["p", "q"], 600), "sensor": sensor, "y": dose + noise, "site": site}
    )


@pytest.fixture
def small_samples(monkeypatch):
    for name, value in {"_MOST_WHOLE": 900, "_CROSSED_ROWS": 600, "_SAMPLE_ROWS": 600, "_LEAST_SAMPLE": 600}.items():
        monkeypatch.setattr(training, name, value)
    monkeypatch.setattr(model, "_GATHERED_ROWS", (600, 600))


@pytest.mark.parametrize("method", ["anchor", "DRIG", "logistic"])
def test_a_linear_member_is_the_fit_to_all_rows(method):
    X, y, site, _ = table(3000)
    gamma = 1.02 if method == "DRIG" else 1
    if method == "logistic":
        outcome, y, dummies = CLASSES, y > 1, pd.get_dummies(X)
        expected = LogisticRegression(C=1e9, tol=1e-9, max_iter=999).fit(dummies, y).decision_function(dummies)
    else:
        outcome, expected = CONTINUOUS, DRIG(gamma, 0).fit(X, y, environment=site).predict(X)
    data = prepare(X, y, outcome=outcome, environment=site)
    bases = learn_expansions(data.subset(np.arange(200)), np.random.default_rng(0))
    refit = LinearRefit(AllRows(Whole(data), inventory_of(data)), np.ones(6), np.ones(data.y.width), bases, outcome, 0)
    member = refit.drig(gamma) if method == "DRIG" else refit.anchor(gamma, 1e-9)
    assert_allclose(scores_of([member], bases, data.X)[0][:, 0], expected, atol=3e-3)


def test_rows_past_the_sample_lower_the_error(small_samples):
    (X, y, site, _), (new, _, _, truth) = table(20_000, curve=2), table(2000, seed=1, curve=2)
    few, many = (BlendRegressor().fit(X[:rows], y[:rows], environment=site[:rows]) for rows in (600, 20_000))
    assert np.mean((many.predict(new) - truth) ** 2) < 0.8 * np.mean((few.predict(new) - truth) ** 2)
    assert sum(many.environments_.values()) == 20_000
    assert_allclose(many.weights_.sum(), 1)


@pytest.mark.parametrize("methods", ["all", "linear"])
def test_compare_on_a_sample_recommends_a_model_of_all_rows(methods, small_samples):
    X, y, site, _ = table(3000)
    result = compare(X.mask(X.x0 > 3), y > 1, environment=site, methods=methods)
    assert sum(result.model.environments_.values()) == 3000
    assert len(result.predictions.y) <= 600
    assert any("600 of them" in note for note in result.notes)


def test_a_blend_fits_and_predicts_on_a_cluster_of_processes(small_samples):
    distributed, frames = pytest.importorskip("distributed"), pytest.importorskip("dask.dataframe")
    X, y, site, mean = table(12_000)
    rows = X.assign(y=y, site=site, high=np.where(y > 1, "yes", "no")).sort_values("site")
    lazy = frames.from_pandas(rows, npartitions=5, sort=False)
    few, names = with_a_disturbed_sensor(), ["dose", "kind", "sensor"]
    lazy_few = frames.from_pandas(few, npartitions=3)
    cluster = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.Client(**cluster):
        blend = BlendRegressor().fit(lazy[list(X)], lazy.y, environment=lazy.site)
        predicted = lazy.map_partitions(blend.predict).compute()
        classifier = BlendClassifier().fit(lazy[list(X)], lazy.high, environment=lazy.site)
        classes = lazy.map_partitions(classifier.predict).compute()
        remote = BlendRegressor().fit(lazy_few[names], lazy_few.y, environment=lazy_few.site)
        disturbed = lazy_few.assign(sensor=lazy_few.sensor + 30).map_partitions(remote.predict).compute()
    in_memory = BlendRegressor().fit(few[names], few.y, environment=few.site)
    assert remote.unstable_ == in_memory.unstable_ == ["sensor"]
    assert_allclose(disturbed, in_memory.predict(few.assign(sensor=few.sensor + 30)), atol=1e-9)
    assert blend.environments_ == rows.site.value_counts().to_dict()
    assert_allclose(predicted, blend.predict(rows))
    assert (classes == classifier.predict(rows)).all()
    sampled = BlendRegressor().fit(X[:600], y[:600], environment=site[:600])
    assert np.mean((blend.predict(X) - mean) ** 2) < np.mean((sampled.predict(X) - mean) ** 2)


def test_a_profile_pools_rare_levels_as_the_user_could(monkeypatch, tmp_path):
    X, y, site, _ = table(3000)
    X["kind"] = np.random.default_rng(0).choice(list("abcde"), 3000, p=[0.1, 0.4, 0.08, 0.35, 0.07])
    pooled = X.replace({"kind": dict.fromkeys("ace", "(rare)")})
    shifted = {"x0": 3 * X.x0, "x1": X.x1 + 2}
    expected = diagnose(LeastSquares().fit(pooled, y, environment=site), pooled.assign(**shifted), y, site)
    monkeypatch.setattr(watched_columns, "_MOST_LEVELS", 2)
    save(LeastSquares().fit(X, y, environment=site), tmp_path / "m")
    found = diagnose(load(tmp_path / "m"), X.assign(**shifted), y, site)
    assert_allclose(found.batches["stretch"], expected.batches["stretch"], rtol=0.03)  # tails are judged in a basis
    assert set(found.differences.index) == set(expected.differences.index)


def test_a_profile_watches_the_first_hundred_responses(tmp_path):
    X, y, site, _ = table(1500)
    Y = np.outer(y, np.ones(400)) + np.random.default_rng(0).normal(size=(1500, 400))
    for count in (100, 400):
        save(DRIG(1).fit(X, Y[:, :count], environment=site), tmp_path / str(count))
    assert (tmp_path / "400").stat().st_size < 1.5 * (tmp_path / "100").stat().st_size
    found, expected = (diagnose(load(tmp_path / str(count)), X, 2 * Y[:, :count], site) for count in (400, 100))
    assert_allclose(found.batches["stretch"], expected.batches["stretch"])

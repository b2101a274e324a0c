"""The blend, and `compare`, where an intervention grows stronger than it was in training."""

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMRegressor
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import mahalanobis

from causalshift import BlendClassifier, BlendRegressor, LeastSquares, compare, load, save
from causalshift.blend.combiner import Combiner
from causalshift.data.dataset import prepare
from causalshift.datasets import make_linear_system
from causalshift.numerics.novelty import Novelty
from causalshift.outcomes.continuous import CONTINUOUS


def sensor(seed, offsets, rows=300):
    """y has two causes, and a precise sensor reads it with each environment's offset."""
    rng = np.random.default_rng(seed)
    site = np.repeat(np.arange(len(offsets)), rows)
    dose, age = rng.normal(size=(2, len(site)))
    y = dose + np.sin(age) + rng.normal(size=len(site))
    reading = y + 0.5 * rng.normal(size=len(site)) + np.asarray(offsets)[site]
    return pd.DataFrame({"dose": dose, "age": age, "sensor": reading}), y, site


def error(model, X, y):
    return np.mean((model.predict(X) - y) ** 2)


WEAK = [0, 0, 0, 0, 1.5, -1.5]


@pytest.mark.parametrize("seed", range(3))
def test_it_does_without_a_sensor_just_where_that_is_off(seed, tmp_path):
    X, y, site = sensor(seed, WEAK)
    blend, pooled = BlendRegressor().fit(X, y, environment=site), LeastSquares().fit(X, y)
    assert blend.unstable_ == ["sensor"]
    assert_allclose(blend.weights_by_regime_.sum(), np.ones(4))
    strong, calm = sensor(99, [7, -7])[:2], sensor(98, [0, 0])[:2]
    assert error(blend, *strong) < 0.25 * error(pooled, *strong)
    assert error(blend, *calm) < 0.7  # the causes alone leave 1
    save(blend, tmp_path / "m")
    assert_array_equal(load(tmp_path / "m").predict_interval(strong[0]), blend.predict_interval(strong[0]))


def test_so_does_a_classifier():
    (X, y, site), (new, new_y, _) = sensor(0, WEAK, 600), sensor(99, [6, -6])
    blend = BlendClassifier().fit(X, y > 0, environment=site)
    assert np.mean(blend.predict(new) == (new_y > 0)) > 0.68  # going by the sensor is right for half


def test_an_undisturbed_sensor_brings_no_amplified_members():
    X, y, site = sensor(0, [0] * 6)
    blend = BlendRegressor().fit(X, y, environment=site)
    assert blend.unstable_ == []
    assert list(blend.weights_by_regime_) == ["ordinary", "far"]
    assert not blend.weights_.index.str.contains("amplified").any()


def test_compare_judges_every_method_on_the_stronger_shift_and_names_the_sensor():
    X, y, site = sensor(0, WEAK)
    causes = LeastSquares()
    result = compare(X, y, environment=site, shift=9, extra={"mine": causes})
    assert list(result.stronger_errors) == list(result.errors)
    assert_allclose(result.table["stronger"]["constant"], result.table["mean"]["constant"], rtol=0.1)
    assert result.table["stronger"]["mine"] > 2 * result.table["mean"]["mine"]
    assert result.recommended == "blend"
    assert "'sensor'" in result.verdict


@pytest.mark.usefixtures("repeated_fits")
def test_without_confounding_trees_cost_little_far_out():
    ratios = []
    for seed in range(4):
        system = make_linear_system(5, 30, confounding=0, random_state=seed)
        shifts = list(system.interventions.items())
        X, y, site = system.under(dict(shifts[:20])).sample(100, seed)
        new = system.under({label: shift.stronger(9) for label, shift in shifts[20:]}).sample(100, seed)
        blend = BlendRegressor().fit(X, y, environment=site)
        ratios.append(error(blend, new.X, new.y) / error(LeastSquares().fit(X, y), new.X, new.y))
    assert np.mean(ratios) < 1.1


def test_two_environments_that_differ_in_level_do_not_stop_the_trees_early():
    rng = np.random.default_rng(0)
    site = np.arange(6000) % 2
    X = rng.normal(size=(6000, 3))
    X[:, 0] = rng.uniform(0, 3, 6000) + 3 * site  # so neither environment tells anything of the other
    y = 3 * np.sin(2 * X[:, 0]) * np.sign(X[:, 1]) + rng.normal(size=6000)
    blend = BlendRegressor().fit(X[:3000], y[:3000], environment=site[:3000])
    peer = LGBMRegressor(verbose=-1, n_jobs=1).fit(X[:3000], y[:3000]).booster_
    assert error(blend, X[3000:], y[3000:]) < 1.1 * error(peer, X[3000:], y[3000:])


def test_novelty_is_the_mahalanobis_distance():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 3)) @ rng.normal(size=(3, 3)) * [1, 1e3, 1e-3]
    data = prepare(X, X[:, 0], outcome=CONTINUOUS)
    found = Novelty.fit(data.X, data.columns.features, X[:, :1]).of(data.X)[:, 0]
    precision = np.linalg.inv(np.cov(X.T, ddof=0) + 0.02 * np.diag(X.var(axis=0)))
    expected = np.array([mahalanobis(row, X.mean(axis=0), precision) ** 2 for row in X])
    assert_allclose(found / found.mean(), expected / expected.mean(), rtol=1e-4)
    assert abs(np.mean(found > 1) - 0.05) < 0.005


def test_a_member_that_runs_away_loses_its_say_only_in_far_rows():
    combiner, predictions = Combiner(np.tile([0.49, 0.49, 0.02], (2, 1))), np.tile([1.0, 1.2, 1000], (2, 1, 1))
    mean, spread = combiner.mix(predictions, np.array([[0.5, 0], [50, 0]]))
    assert_allclose(mean[0], 0.49 * 2.2 + 20)
    assert abs(mean[1] - 1.1) < 0.1
    assert spread[1] >= spread[0]


def test_it_halves_the_loss_of_version_2_in_the_light_tunnel(data_folder):
    table = pd.read_parquet(data_folder / "shifts" / "lt_exposure_ir_3.parquet")
    train, test = (table[table["split"] == part] for part in ("train", "test"))
    blend = BlendRegressor().fit(train.iloc[:, 3:], train["y"], environment=train["environment"])
    assert not {"red", "green", "blue"} & set(blend.unstable_)
    assert error(blend, test.iloc[:, 3:], test["y"]) < 0.5 * 5812.6

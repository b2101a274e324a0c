"""`alpha="auto"` against the best alpha in hindsight."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from causalshift import DRIG, AnchorRegression, InputError, Moments, load, save


def draw(seed, rows, columns, environments=8, active=None):
    """Training and test data: correlated columns on a random scale, and environments that shift their means."""
    rng = np.random.default_rng(seed)
    scale, loadings = 10 ** rng.uniform(-3, 3), rng.normal(size=(3, columns)) * rng.uniform()
    coef = rng.normal(size=columns) * (np.arange(columns) < (active or columns))
    coef *= rng.uniform(0.5, 3) / np.linalg.norm(coef)

    def sample(count, groups):
        labels = np.arange(count) % groups
        X = rng.normal(size=(count, columns)) + rng.normal(size=(count, 3)) @ loadings
        X += 0.3 * rng.normal(size=(groups, columns))[labels]
        return X * scale, X @ coef + rng.normal(size=count), labels

    return sample(rows, environments), sample(2000, 100), scale


def regret(model, seed, rows, columns, **design):
    """The test error with the chosen alpha, over the lowest on a fine grid."""
    (X, y, labels), (X_test, y_test, _), scale = draw(seed, rows, columns, **design)

    def error(alpha):
        try:
            return np.mean((model.set_params(alpha=alpha).fit(X, y, environment=labels).predict(X_test) - y_test) ** 2)
        except InputError:
            assert alpha != "auto"
            return np.inf

    grid = np.geomspace(1e-2, 3, 10) * scale if model.l1_ratio else np.geomspace(1e-3, 1e2, 16) * scale**2
    return error("auto") / min(map(error, grid))


@pytest.mark.parametrize(("rows", "columns"), [(400, 10), (96, 60), (64, 200)])
@pytest.mark.parametrize("model", [AnchorRegression(1), AnchorRegression(5), DRIG(1, reference=0)], ids=repr)
def test_near_the_best_in_hindsight(model, rows, columns):
    ratios = [regret(model, seed, rows, columns) for seed in range(9000, 9006)]
    assert np.median(ratios) < 1.06
    assert max(ratios) < 1.35


@pytest.mark.parametrize("columns", [40, 150])
def test_lasso(columns):
    ratios = [regret(AnchorRegression(1, l1_ratio=1), seed, 96, columns, active=4) for seed in range(9100, 9103)]
    assert np.median(ratios) < 1.1


@pytest.mark.parametrize("columns", [30, 120])
def test_follows_the_scale_of_x(columns):
    (X, y, labels), _, _ = draw(1, 80, columns)
    small, large = (AnchorRegression(alpha="auto").fit(X * factor, y, environment=labels) for factor in (1, 1e4))
    assert large.alpha_ == pytest.approx(1e8 * small.alpha_)
    assert_allclose(1e4 * large.coef_, small.coef_, rtol=1e-6)


def test_drig_takes_enough_ridge_to_have_a_minimiser():
    (X, y, labels), _, _ = draw(2, 80, 40)
    assert DRIG(1, reference=0).fit(X, y, environment=labels).gamma_max_ < 10
    assert DRIG(10, reference=0, alpha="auto").fit(X, y, environment=labels).gamma_max_ > 10


def test_moments_refits_and_files_agree(tmp_path):
    (X, y, labels), _, _ = draw(3, 160, 30)
    y = np.column_stack([y, -1000 * y])
    model = DRIG(alpha="auto").fit(X, y, environment=labels)
    from_moments = DRIG(alpha="auto").fit_moments(Moments.from_data(X, y, environment=labels))
    assert_allclose(from_moments.coef_, model.coef_)
    assert_allclose(DRIG(**model.tuned_settings()).fit(X, y, environment=labels).coef_, model.coef_)
    save(model, tmp_path / "m")
    assert load(tmp_path / "m").alpha_ == model.summary().facts["alpha"].value == model.path([1])[0].alpha > 0
    assert DRIG().fit(X, y, environment=labels).alpha_ == 0


@pytest.mark.parametrize(("rows", "columns"), [(96, 60), (64, 200)])
@pytest.mark.parametrize("model", [AnchorRegression(1), DRIG(1, reference=0)], ids=repr)
def test_two_environments_hold_out_rows(model, rows, columns):
    assert np.median([regret(model, seed, rows, columns, environments=2) for seed in range(9200, 9203)]) < 1.1


def test_moments_of_two_environments_get_hardly_any_penalty(tmp_path):
    (X, y, labels), _, _ = draw(4, 80, 5, environments=2)
    model = AnchorRegression(2, alpha="auto").fit_moments(Moments.from_data(X, y, environment=labels))
    assert_allclose(model.coef_, AnchorRegression(2).fit(X, y, environment=labels).coef_, rtol=1e-3)
    save(model, tmp_path / "m")
    assert "3 environments" in load(tmp_path / "m").summary().facts["alpha"].meaning

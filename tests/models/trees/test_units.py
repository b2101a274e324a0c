import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from causalshift import BlendRegressor, BoostedRegressor, Calibrated, LeastSquares, load, save

RNG = np.random.default_rng(0)
X = np.column_stack([RNG.normal(size=300), RNG.integers(2, size=300)])
Y = np.sin(2 * X[:, 0]) + X[:, 1] + RNG.normal(0, 0.1, 300) * (1 + 4 * X[:, 1])
SITE = np.arange(300) % 3


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize("powers", [(-133, -133), (-460, 0), (0, -110), (133, 460)])
def test_trees_do_not_depend_on_units(powers, layout, tmp_path):
    scaled = layout(np.ldexp(X, powers))
    expected = BoostedRegressor(1, n_estimators=20).fit(X, Y, environment=SITE).predict(X)
    save(BoostedRegressor(1, n_estimators=20).fit(scaled, Y, environment=SITE), tmp_path / "m")
    assert_allclose(load(tmp_path / "m").predict(scaled), expected)


@pytest.mark.parametrize("model", [BlendRegressor(random_state=0), Calibrated(LeastSquares())], ids=["blend", "linear"])
def test_intervals_do_not_depend_on_units(model):
    expected = model.fit(X, Y, environment=SITE).predict_interval(X)
    tiny = np.ldexp(X, -133)
    found = model.fit(tiny, np.ldexp(Y, -133), environment=SITE).predict_interval(tiny)
    assert_allclose(np.ldexp(found, 133), expected, rtol=1e-3, atol=1e-4)

import numpy as np
from numpy.testing import assert_allclose
from sklearn.metrics import mean_squared_error

from causalshift.base.labels import encode_labels
from causalshift.outcomes.continuous import CONTINUOUS

rng = np.random.default_rng(0)


def test_continuous_derivatives_are_those_of_half_its_loss():
    y, score = rng.normal(size=(2, 20, 1))
    above, at, below = (CONTINUOUS.loss(y, CONTINUOUS.inverse_link(score + step)) / 2 for step in (1e-4, 0, -1e-4))
    gradient, curvature = CONTINUOUS.derivatives(y, score)
    assert_allclose(gradient[:, 0], (above - below) / 2e-4, atol=1e-8)
    assert_allclose(curvature[:, 0], (above - 2 * at + below) / 1e-8, atol=1e-5)


def test_continuous_metrics_match_scikit_learn():
    (y, mean), weights, e = rng.normal(size=(2, 20, 3)), rng.random(20), np.arange(20) % 2
    expected = [mean_squared_error(y[e == k], mean[e == k], sample_weight=weights[e == k]) for k in (0, 1)]
    assert_allclose(CONTINUOUS.metrics(y, mean, encode_labels(e, "environment"), weights)["mse"], expected)

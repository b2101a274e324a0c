"""The control function that gives DIV its means and bands."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from causalshift.models.iv.control.bases import TermBlock, Waves
from causalshift.models.iv.control.function import FirstStages
from causalshift.models.iv.control.smoothing import Smoothing

POINTS = np.linspace(-1.5, 1.5, 31)[:, None]


def first_stages(x, z, covariates=None, weights=None):
    return FirstStages.fit(
        instruments=z.reshape(len(z), -1),
        covariates=np.empty((len(z), 0)) if covariates is None else covariates,
        treatments=x.reshape(len(z), -1),
        weights=np.ones(len(z)) if weights is None else weights,
    )


def test_the_posterior_is_that_of_a_gaussian_process():
    from sklearn.gaussian_process import GaussianProcessRegressor
    from sklearn.gaussian_process.kernels import RBF

    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, 80)
    y = np.sin(3 * x) + rng.normal(size=80) / 5
    waves = Waves.over(np.array([-3.0, 3.0]), 64)
    block = TermBlock(waves.at(x).columns, waves.at(x).profiles[2:3])  # a length of 0.5, whose waves have variance 1/2
    posterior = Smoothing.of(block, y, np.full(80, 25.0)).posterior(np.array([2.0]))
    process = GaussianProcessRegressor(RBF(0.5), alpha=1 / 25, optimizer=None).fit(x[:, None], y)
    mean, spread = process.predict(x[:, None], return_std=True)
    assert_allclose(block.columns @ posterior.mean, mean, atol=0.01)
    assert_allclose(np.linalg.norm(block.columns @ posterior.root, axis=1), spread, rtol=0.06)


@pytest.mark.parametrize("link", [np.sin, np.abs, lambda x: 1.0 * (x > 0.25)], ids=["sine", "kink", "jump"])
def test_curves_are_found_when_the_confounder_scales_them(link):
    z, hidden, own, noise = np.random.default_rng(0).normal(size=(4, 5000))
    x = 0.7 * z + (hidden + own / 2) * (0.6 + 0.15 * np.tanh(z))
    y = link(x) * (1 + 0.3 * hidden) + 0.7 * hidden + noise / 4
    fit = first_stages(x, z).control_function(y[:, None], binary=False)
    assert np.abs(fit.means.at(POINTS) - link(POINTS)).max() < 0.1


def test_a_linear_effect_has_about_the_standard_error_of_two_stage_least_squares():
    from linearmodels.iv import IV2SLS

    z, hidden, own, noise = np.random.default_rng(1).normal(size=(4, 3000))
    x = 0.6 * z + 0.7 * hidden + own / 3
    y = 0.5 * x - hidden + noise / 3
    theirs = IV2SLS(y, np.ones(3000), x, z).fit()
    fit, ends = first_stages(x, z).control_function(y[:, None], binary=False), np.array([[-0.5], [0.5]])
    assert_allclose(np.diff(fit.means.at(ends), axis=0), theirs.params.iloc[1], atol=theirs.std_errors.iloc[1] / 2)
    # The curve is not known to be straight, which costs some precision.
    assert 1 < np.linalg.norm(np.diff(fit.errors.at(ends), axis=0)) / theirs.std_errors.iloc[1] < 1.6


def test_two_treatments_with_a_covariate_and_weights():
    rng = np.random.default_rng(2)
    Z, (w, hidden, noise) = rng.normal(size=(4000, 2)), rng.normal(size=(3, 4000))
    X = 0.7 * Z + np.outer(hidden + w, [0.4, -0.3]) + rng.normal(size=(4000, 2)) / 3
    y = np.sin(X[:, 0]) + X[:, 1] ** 2 / 3 + w**2 / 2 + hidden / 2 + noise / 4
    weights = np.where(np.arange(4000) < 3500, 1, 1e-6)
    fit = first_stages(X, Z, w[:, None], weights).control_function((y + 3 * (weights < 1))[:, None], binary=False)
    at = np.hstack([POINTS, POINTS[::-1]])
    assert np.abs(fit.means.at(at)[:, 0] - (np.sin(at[:, 0]) + at[:, 1] ** 2 / 3 + 0.5)).max() < 0.15


def test_a_binary_response_follows_the_probit_model():
    z, hidden, own, noise = np.random.default_rng(3).normal(size=(4, 6000))
    x = 0.7 * z + 0.6 * hidden + own / 3
    fit = first_stages(x, z).control_function(1.0 * (x - hidden + noise > 0)[:, None], binary=True)
    assert_allclose(fit.means.at(POINTS), stats.norm.cdf(POINTS / np.sqrt(2)), atol=0.04)


@pytest.mark.parametrize("kind", ["random slope", "count"])
def test_a_treatment_that_responds_unevenly_gets_its_curve_and_a_wider_band(kind):
    rng = np.random.default_rng(4)
    z, (hidden, own, noise) = rng.normal(size=5000), rng.uniform(-1.73, 1.73, (3, 5000))
    even = 0.8 * z + hidden / 2 + own / 3
    x = 0.8 * z * (1 + 0.6 * own) + hidden / 2 if kind == "random slope" else np.round(even).clip(-1, 2)
    at = POINTS[::5] if kind == "random slope" else np.arange(-1.0, 3)[:, None]
    fit, plain = (
        first_stages(each, z).control_function((np.sin(each) + hidden / 2 + noise / 4)[:, None], binary=False)
        for each in (x, even)
    )
    errors, plain_errors = (np.linalg.norm(each.errors.at(at), axis=2) for each in (fit, plain))
    assert (np.abs(fit.means.at(at) - np.sin(at)) < np.minimum(2 * errors, 0.15)).all()
    assert errors.mean() > 2 * plain_errors.mean()

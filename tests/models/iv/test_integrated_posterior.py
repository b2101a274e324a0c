"""The posterior over a prior's sizes."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from causalshift.models.iv.control import smoothing
from causalshift.models.iv.control.bases import TermBlock
from causalshift.models.iv.control.smoothing import Smoothing


@pytest.mark.parametrize("effect", [0.0, 0.1, 0.5])
def test_the_sampler_agrees_with_quadrature_over_the_size(effect, monkeypatch):
    monkeypatch.setattr(smoothing, "_SWEEPS", 1000)
    rng = np.random.default_rng(0)
    columns = rng.normal(size=(100, 3)) + 0.5
    target = 1 + effect * columns.sum(axis=1) + rng.normal(size=100)
    block = TermBlock.join([TermBlock.free(np.ones((100, 1))), TermBlock.shrunk(columns)])
    fit = Smoothing.of(block, target, np.ones(100))

    scales = stats.halfcauchy(scale=smoothing._PRIOR_SCALE).ppf(np.arange(0.5, 500) / 500)
    posteriors = [fit.posterior(np.array([scale**2])) for scale in scales]
    weights, means = np.exp([each.evidence for each in posteriors]), [each.mean for each in posteriors]
    variances = np.average([np.diag(each.covariance) for each in posteriors], axis=0, weights=weights)
    variances += np.diag(np.cov(np.transpose(means), aweights=weights, ddof=0))

    found = fit.integrated(np.zeros(1), noise=1.0)
    assert_allclose(found.mean, np.average(means, axis=0, weights=weights), atol=0.015)
    assert_allclose(np.diag(found.covariance), variances, rtol=0.15)

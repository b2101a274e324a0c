"""The Bayesian ridge, against scikit-learn, SciPy and refits."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal
from sklearn.linear_model import Ridge

from causalshift.numerics.ridge import BayesianRidge

RNG = np.random.default_rng(0)
X, Y, PRECISION = RNG.normal(size=(15, 4)), RNG.normal(size=(15, 2)), RNG.uniform(0.5, 3, 15)


def test_means_and_leverages_give_the_ridge_and_its_refits():
    def ridge(rows):
        return Ridge(2.0, fit_intercept=False).fit(X[rows], Y[rows], PRECISION[rows])

    posterior = BayesianRidge.of(X, Y, PRECISION).posterior(0.5)
    assert_allclose(posterior.mean, ridge(slice(None)).coef_.T)
    leverages = posterior.leverages(X, PRECISION)
    left_out = [Y[i] - ridge(np.arange(15) != i).predict(X[[i]])[0] for i in range(15)]
    assert_allclose((Y - X @ posterior.mean) / (1 - leverages[:, None]), left_out)
    assert posterior.freedom == pytest.approx(leverages.sum())


@pytest.mark.parametrize("variances", [[1, 2, 0.1, 5], [1, 0, 0, 5], [0, 0, 0, 0]])
def test_the_evidence_is_the_log_bayes_factor_against_noise_alone(variances):
    y, noise = Y[:, 0], np.diag(1 / PRECISION)
    with_signal, without = (multivariate_normal(cov=each).logpdf(y) for each in (X * variances @ X.T + noise, noise))
    assert BayesianRidge.of(X, y, PRECISION).posterior(variances).evidence == pytest.approx(with_signal - without)

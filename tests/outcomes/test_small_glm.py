"""The small GLM, against scikit-learn."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression, PoissonRegressor

from causalshift.outcomes.classes import CLASSES
from causalshift.outcomes.counts import COUNTS
from causalshift.outcomes.small_glm import fit_small_glm

X = np.random.default_rng(0).normal(size=(200, 3))


@pytest.mark.parametrize("classes", [2, 4])
def test_classes(classes):
    y, width = np.random.default_rng(1).integers(classes, size=200), CLASSES.score_width(classes)
    y[X[:, 0] > 0.5] = 0
    derivatives = partial(CLASSES.derivatives, np.eye(classes)[y])
    coefs, _ = fit_small_glm(derivatives, np.zeros((200, width)), [X] * width, ridge=20, tolerance=1e-7)
    assert_allclose(coefs, LogisticRegression(C=1 / 20, fit_intercept=False, tol=1e-10).fit(X, y).coef_, atol=1e-4)


def test_counts_with_an_offset_far_from_the_truth():
    y, design = np.random.default_rng(1).poisson(np.exp(X[:, 0])), np.column_stack([np.ones(200), X])
    derivatives = partial(COUNTS.derivatives, y[:, None])
    _, scores = fit_small_glm(derivatives, np.full((200, 1), -15.0), [design], tolerance=1e-9)
    assert_allclose(np.exp(scores[:, 0]), PoissonRegressor(alpha=0, tol=1e-10).fit(X, y).predict(X), rtol=1e-5)

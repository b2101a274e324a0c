"""γ = ∞ is an estimate of the effect only where every direction of X is shifted."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from causalshift import DRIG, AnchorRegression, InputError, load, save
from causalshift.datasets import make_linear_system
from causalshift.models.linear.spectrum import Spectrum

REFUSED = r"not identified.*finite gamma"


@pytest.mark.parametrize("change", [lambda X: X, lambda X: X + 1e9, lambda X: X * [1e-8, 1, 1e8, 1]])
@pytest.mark.parametrize("settings", [{}, {"alpha": 0.1}, {"center": "reference"}, {"weights": "equal"}], ids=str)
def test_too_few_environments(settings, change, sample):
    X, y, e = sample
    with pytest.raises(InputError, match=REFUSED):
        AnchorRegression(np.inf, **settings).fit(change(X), y, environment=e % 4)


def test_too_few_or_repeated_anchors(sample):
    X, y, e = sample
    for anchors in (e, np.column_stack([e, 2 * e, e + 1, e**2, -e])):
        with pytest.raises(InputError, match=REFUSED):
            AnchorRegression(np.inf).fit(X, y, anchors=anchors)


@pytest.mark.parametrize("method", [AnchorRegression, DRIG])
def test_path(method):
    moments = make_linear_system(5, 4, variance_shift=0, random_state=0).moments()
    with pytest.raises(InputError, match=r"only 3 of the 5 directions"):
        method(1, 0).fit_moments(moments).path([1, np.inf])


def test_covariates_may_be_their_own_anchors(sample):
    from linearmodels.iv import IV2SLS

    X, y, e = sample
    ours = AnchorRegression(np.inf).fit(X, y, anchors=np.column_stack([X[:, :3], e]))
    theirs = IV2SLS(y, np.column_stack([np.ones(len(y)), X[:, :3]]), X[:, 3], e).fit()
    assert_allclose([ours.intercept_, *ours.coef_], theirs.params)


@pytest.mark.parametrize("statistics", [False, True])
def test_a_file_from_before_the_refusal_opens(statistics, sample, tmp_path):
    X, y, e = sample
    limit = AnchorRegression(1e30).fit(X, y, environment=e % 2)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Spectrum, "check", lambda *_: None)
        patch.setattr(Spectrum, "coef", lambda *_: limit.coef_[:, None])
        save(AnchorRegression(np.inf).fit(X, y, environment=e % 2), tmp_path / "m", statistics)
    model = load(tmp_path / "m")
    assert model.gamma_ == np.inf
    assert_allclose(model.predict(X), limit.predict(X))
    with pytest.raises(InputError, match=REFUSED):
        model.standard_errors(X, y, environment=e % 2)

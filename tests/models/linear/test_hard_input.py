"""The right answer or a clear error, never a silent wrong one."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LinearRegression

from causalshift import DRIG, AnchorRegression, InputError

pytestmark = pytest.mark.parametrize("method", [AnchorRegression, DRIG])

SAME_PREDICTIONS = {
    "constant": lambda X: np.column_stack([X, np.full(len(X), 0.1)]),
    "constant up to rounding": lambda X: np.column_stack([X, np.where(X[:, 0] > 0, 0.3, 0.1 + 0.2)]),
    "duplicate": lambda X: np.column_stack([X, X[:, 0], 3 * X[:, 1] - X[:, 2]]),
    "offset": lambda X: X + 1e9,
    "scales": lambda X: X * [1e-8, 1, 1e8, 1e-3],
    "float32": lambda X: X.astype(np.float32),
}


@pytest.mark.parametrize("gamma", [0, 5, "auto", np.inf])
@pytest.mark.parametrize("change", SAME_PREDICTIONS)
def test_same_predictions(method, gamma, change, sample):
    X, y, e = sample
    changed = SAME_PREDICTIONS[change](X)
    expected = method(gamma).fit(X, y, environment=e).predict(X)
    assert_allclose(method(gamma).fit(changed, y, environment=e).predict(changed), expected, atol=2e-5)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_not_finite(method, bad, sample):
    X, y, e = sample
    X[:, 2] = 1  # a zero coefficient must not hide it at predict time
    model, spoilt = method(2).fit(X, y, environment=e), X.copy()
    spoilt[7, 2] = bad
    with pytest.raises(InputError, match=r"'x2'.*row 7"):
        model.predict(spoilt)
    with pytest.raises(InputError, match=r"'x2'.*row 7"):
        model.fit(spoilt, y, environment=e)
    with pytest.raises(InputError, match="'y0'"):
        model.fit(X, np.where(e == 3, bad, y), environment=e)
    with pytest.raises(InputError, match="environment is missing"):
        model.fit(X, y, environment=np.where(e == 3, np.nan, e))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"gamma": -1}, "gamma must be"),
        ({"gamma": np.nan}, "gamma must be"),
        ({"gamma": "best"}, "auto"),
        ({"reference": "S 3"}, "nearest is 's3'"),
        ({"center": "middle"}, "pooled"),
        ({"weights": {"s0": 1}}, "lacks the environment 's1'"),
        ({"alpha": 1, "l1_ratio": 2}, "l1_ratio"),
    ],
)
def test_bad_settings(method, settings, message, frame):
    with pytest.raises(InputError, match=message):
        method(**settings).fit(frame[["a"]], frame.y, environment=frame.site)


def test_too_few_environments(method, sample):
    X, y, _ = sample
    for labels in (None, np.zeros(len(y))):
        with pytest.raises(InputError, match="one environment"):
            method(2).fit(X, y, environment=labels)
    with pytest.raises(InputError, match="identifier"):
        method(2).fit(X, y, environment=np.arange(len(y)))


def test_more_columns_than_rows(method):
    X = np.random.default_rng(0).normal(size=(12, 30))
    with pytest.raises(InputError, match="alpha"):
        method(1).fit(X, X[:, 0], environment=np.arange(12) % 2)


def test_one_row_environment_and_ten_thousand(method):
    rng = np.random.default_rng(0)
    e = np.append(np.arange(30_000) % 9_999, 9_999)
    X = rng.normal(size=(len(e), 3))
    y = X @ [1, 2, 3] + rng.normal(size=len(e))
    model = method().fit(X, y, environment=e)
    assert len(model.environments_) == 10_000
    assert_allclose(model.path([1]).coefs[0], LinearRegression().fit(X, y).coef_)
    assert_allclose(model.coef_, [1, 2, 3], atol=0.05)


def test_gamma_max_is_where_the_minimiser_ends(method, sample):
    X, y, e = sample
    model = method(1, reference=3).fit(X, y, environment=e)
    if method is AnchorRegression:
        assert model.gamma_max_ == np.inf
        return
    pooled, reference = np.cov(X.T, ddof=0), np.cov(X[e == 3].T, ddof=0)
    assert_allclose(np.linalg.eigvalsh(reference + model.gamma_max_ * (pooled - reference))[0], 0, atol=1e-9)
    for gamma in (model.gamma_max_, model.gamma_max_ + 1, np.inf):
        with pytest.raises(InputError, match="gamma_max_"):
            method(gamma, reference=3).fit(X, y, environment=e)
    assert method(reference=3).fit(X, y, environment=e).gamma_ < model.gamma_max_


def test_offset_without_intercept_is_refused(method, sample):
    X, y, e = sample
    with pytest.raises(InputError, match="fit_intercept=True"):
        method(2, fit_intercept=False).fit(X + 1e9, y, environment=e)


def test_columns_at_predict_time(method, frame):
    model = method(2).fit(frame[list("abcd")], frame.y, environment=frame.site)
    assert_allclose(model.predict(frame[list("dycba")]), model.predict(frame[list("abcd")].to_numpy()))
    with pytest.raises(InputError, match=r"lacks the column 'c'.*nearest is 'C'"):
        model.predict(frame.rename(columns={"c": "C"}))
    with pytest.raises(InputError, match="3 features"):
        model.predict(np.zeros((2, 3)))


def test_disagreeing_indexes(method, frame):
    with pytest.raises(InputError, match="indexes of X and y disagree"):
        method(2).fit(frame[["a"]], frame.y.sort_values(), environment=frame.site)
    with pytest.raises(InputError, match="indexes of X and environment"):
        method(2).fit(frame[["a"]], frame.y, environment=frame.site[::-1])


def test_categories_are_treatment_coded(method, frame):
    X = frame[["a"]].assign(kind=np.array(["p", "q", "r"])[np.arange(len(frame)) // 7 % 3])
    model = method(0.5, "s0").fit(X, frame.y, environment=frame.site)
    oracle = method(0.5, "s0").fit(pd.get_dummies(X, drop_first=True), frame.y, environment=frame.site)
    assert model.coef_names_ == ["a", "kind=p", "kind=q", "kind=r"]
    assert_allclose(model.coef_, np.insert(oracle.coef_, 1, 0))
    with pytest.raises(InputError, match="category 'z'"):
        model.predict(X.assign(kind="z"))

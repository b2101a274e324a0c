import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.exceptions import NotFittedError

from causalshift import DRIG, AnchorRegression, InputError, Moments
from causalshift.models.linear import grouping


@given(st.integers(0, 10**6), st.integers(1, 30), st.integers(1, 6), st.booleans(), st.sampled_from("CF"))
def test_merged_chunks_match_numpy(seed, environments, chunks, weighted, order):
    rng = np.random.default_rng(seed)
    V, e = np.asarray(rng.normal(size=(200, 4)), order=order), rng.integers(environments, size=200)
    w = rng.exponential(size=200) if weighted else np.ones(200)
    parts = np.array_split(np.argsort(e) if seed % 2 else rng.permutation(200), chunks)
    moments = sum(Moments.from_data(V[i, :3], V[i, 3], environment=e[i], sample_weight=w[i]) for i in parts)
    for label, mean, covariance in zip(moments.labels, moments.means, moments.covariances, strict=True):
        assert_allclose(mean, np.average(V[e == label], 0, w[e == label]), atol=1e-12)
        assert_allclose(covariance, np.cov(V[e == label].T, aweights=w[e == label], ddof=0), atol=1e-12)


@pytest.mark.parametrize(
    "form", [np.asarray, np.asfortranarray, pd.DataFrame, lambda X: pd.DataFrame(dict(enumerate(X.T)))]
)
def test_threaded_pass_keeps_its_digits_at_a_large_offset(form):
    rng = np.random.default_rng(0)
    X, e = rng.integers(-999, 999, (150_000, 7)) / 512, rng.integers(3, size=150_000)
    moments = Moments.from_data(form(X + 2**30), X[:, 0], environment=e)
    assert_allclose(moments.covariances[1, :7, :7], np.cov(X[e == 1].T, ddof=0), atol=1e-8)


def test_sites_can_share_means_and_covariances(frame):
    sites = frame.groupby("site")
    moments = Moments.from_covariances(
        sites.mean()[::-1],
        [site.cov(ddof=0, numeric_only=True) for _, site in sites][::-1],
        sites.size()[::-1],
        labels=list(sites.groups)[::-1],
        names=list("abcdy"),
    )
    direct = DRIG().fit(frame[list("abcd")], frame.y, environment=frame.site)
    assert_allclose(DRIG().fit_moments(moments).predict(frame), direct.predict(frame))
    with pytest.raises(InputError, match="semidefinite"):
        Moments.from_covariances([[0, 0]], [[[1, 2], [2, 1]]], [5])


@pytest.mark.parametrize("method", [AnchorRegression, DRIG])
def test_partial_fit_on_sorted_chunks_with_late_categories(method, frame):
    frame = frame.sort_values("site").assign(kind=lambda f: np.where((f.site > "s2") & (f.a > 0), "early", "late"))
    model = method()
    for start in range(0, len(frame), 100):
        chunk = frame[start : start + 100]
        model.partial_fit(chunk[["b", "kind", "a"] if start else ["a", "b", "kind"]], chunk.y, environment=chunk.site)
        if not start:
            with pytest.raises(NotFittedError, match="one environment"):
                model.predict(chunk)
    whole = method().fit(frame[["a", "b", "kind"]], frame.y, environment=frame.site)
    assert_allclose(model.coef_, whole.coef_)


@pytest.mark.parametrize("model", [AnchorRegression(4, weights="equal"), DRIG(1.5, 3), DRIG(0.5)], ids=str)
def test_sharing_scatters_changes_nothing(model, monkeypatch):
    rng = np.random.default_rng(0)
    e = np.minimum(rng.integers(3, 500, 2000), 450)
    X = rng.normal(size=(2000, 5)) * (1 + (e > 3))[:, None] + np.sin(e)[:, None]
    apart = model.fit(X, X[:, 0] ** 2, environment=e).coef_
    monkeypatch.setattr(grouping, "_SCATTER_BYTES", 0)
    assert_allclose(model.fit(X, X[:, 0] ** 2, environment=e).coef_, apart)
    assert len(model.moments_.scatter) < 10
    assert model.set_params(gamma="auto").fit(X, X[:, 0] ** 2, environment=e).held_out_.risks.min() > 0


def test_one_environment_in_two_spellings_is_not_merged_as_two(sample):
    X, y, e = sample
    with pytest.raises(InputError, match="0 in one part and '0' in another"):
        Moments.from_data(X, y, environment=e) + Moments.from_data(X, y, environment=e.astype(str))

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import sqrtm
from sklearn.linear_model import LinearRegression

from causalshift import AdaptiveDRIG, DivergenceDRO, GroupDRO, InputError, LeastSquares, WassersteinDRO
from causalshift.datasets import make_linear_system


def check(model, sample, objective):
    X, y, e = (part[:300] for part in sample)
    line = cp.Variable(5)
    cp.Problem(cp.Minimize(objective(y - X @ line[1:] - line[0], line[1:], e))).solve()
    model.fit(X, y, environment=e)
    assert_allclose([model.intercept_, *model.coef_], line.value, atol=1e-3)


def test_group_dro(sample):
    check(GroupDRO(), sample, lambda r, _, e: cp.maximum(*(cp.sum_squares(r[e == k]) / sum(e == k) for k in range(6))))


@pytest.mark.parametrize("radius", [0, 0.3, 1.5, 50])
def test_wasserstein(radius, sample):
    check(WassersteinDRO(radius), sample, lambda r, b, _: cp.norm(r) / np.sqrt(300) + radius * cp.norm(b))


@pytest.mark.parametrize("radius", [0.05, 3])
def test_chi_square(radius, sample):
    def worst(residual, *_):
        threshold = cp.Variable()
        return threshold + np.sqrt((1 + radius) / 300) * cp.norm(cp.pos(cp.square(residual) - threshold))

    check(DivergenceDRO(radius), sample, worst)


def test_chi_square_is_a_saddle_point_of_the_stated_ball(sample):
    X, y, e = sample
    model, q = DivergenceDRO(2).fit(X, y, environment=e), cp.Variable(len(y), nonneg=True)
    cp.Problem(
        cp.Maximize(q @ (y - model.predict(X)) ** 2), [cp.sum(q) == len(y), cp.norm(q - 1) <= np.sqrt(2 * len(y))]
    ).solve()
    assert_allclose(LinearRegression().fit(X, y, q.value.clip(0)).coef_, model.coef_, atol=1e-4)


def test_cvar(sample):
    check(DivergenceDRO(4, "cvar"), sample, lambda r, *_: cp.sum_largest(cp.square(r), 60) / 60)


@pytest.mark.parametrize("method", [WassersteinDRO, DivergenceDRO])
def test_held_out_risks_are_those_of_refits(method, sample):
    X, y, e = (part[sample.environment < 4] for part in sample)
    held_out = method().fit(X, y, environment=e).held_out_
    refit = method(held_out.values[2]).fit(X[e != 3], y[e != 3])
    tolerance = 1e-3 if method is DivergenceDRO else 1e-5  # its held-out fits stop early
    assert_allclose(held_out.risks[3, 2], np.mean((refit.predict(X[e == 3]) - y[e == 3]) ** 2), rtol=tolerance)


def test_reference_least_squares(sample):
    X, y, e = sample
    assert_allclose(
        LeastSquares(2).fit(X, y, environment=e).predict(X), LinearRegression().fit(X[e == 2], y[e == 2]).predict(X)
    )


@pytest.fixture
def adapting():
    X, y, e = make_linear_system(3, 8, response_shift=0.3, random_state=0).sample(600, 0)
    return X, y, e, np.where((e == 7) & (np.cumsum(e == 7) > 30), np.nan, y)


def test_exact_adaptive_formula(adapting):
    X, y, e, partly = adapting
    V = np.column_stack([X, y])
    V -= V[e == 0].mean(axis=0)
    scale = np.sqrt((V[e < 7, :3] ** 2).mean(axis=0))
    V[:, :3] /= scale

    def second(rows):
        return V[rows].T @ V[rows] / rows.sum()

    G, T, T_xy = second(e == 0), second(e == 7)[:3, :3], second((e == 7) & ~np.isnan(partly))[:3, 3]
    B = second(e < 7) - G
    S = sqrtm(B[:3, :3])
    values, vectors = np.linalg.eigh(S @ (T - G[:3, :3]) @ S)
    stretch = np.linalg.inv(S) @ (vectors * np.sqrt(values.clip(0))) @ vectors.T @ np.linalg.inv(S)
    u = stretch @ B[:3, 3]
    g = u @ np.linalg.solve(T, T_xy - G[:3, 3]) / (u @ np.linalg.solve(T, u))
    expected = np.linalg.solve(G[:3, :3] + stretch @ B[:3, :3] @ stretch, G[:3, 3] + g * u) / scale
    assert_allclose(AdaptiveDRIG(7, 0, exact=True).fit(X, partly, environment=e).coef_, expected)


def test_adaptive_default_follows_a_shift_in_y(adapting):
    X, y, e, partly = adapting
    model = AdaptiveDRIG(7).fit(X, partly + 5 * (e == 7), environment=e)
    floor = np.var(y[e == 7] - LinearRegression().fit(X[e == 7], y[e == 7]).predict(X[e == 7]))
    assert np.mean((model.predict(X[e == 7]) - y[e == 7] - 5) ** 2) < 1.3 * floor
    with pytest.raises(InputError, match="NaN"):
        AdaptiveDRIG(6).fit(X, partly, environment=e)


@pytest.mark.parametrize("seed", range(10))
def test_group_dro_with_thousands_of_small_environments(seed):
    from scipy.optimize import nnls

    rng, e = np.random.default_rng(seed), np.arange(60_000) % 3000
    X = rng.normal(size=(len(e), 5)) + rng.normal(size=(3000, 5))[e]
    y = X.sum(axis=1) + rng.normal(size=len(e))
    residuals = y - GroupDRO().fit(X, y, environment=e).predict(X)
    risks = np.bincount(e, residuals**2) / 20
    # At the minimum, some mixture of the worst environments has no gradient.
    gradients = np.array([np.bincount(e, residuals * column) / 20 for column in (np.ones(len(e)), *X.T)])
    worst = gradients[:, risks > risks.max() - 1e-6]
    assert nnls(np.vstack([worst, np.ones(worst.shape[1])]), np.eye(7)[-1])[1] < 1e-4

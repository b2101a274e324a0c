"""Exact cases, theorems, published figures and other libraries."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import sqrtm
from sklearn.linear_model import ElasticNet, LinearRegression, Ridge

from causalshift import DRIG, AnchorRegression, InputError, evaluate
from causalshift.datasets import Intervention, LinearSystem, make_linear_system

BOTH = pytest.mark.parametrize("method", [AnchorRegression, DRIG])


@pytest.mark.parametrize(
    ("mean", "covariance", "expected"),
    [
        ([0.5, 0], [[1, 0], [0, 0]], [2.5, 2.307692, 2.235294, 2.121212, 2]),
        ([0.5, 0.1], [[1, 0.1], [0.1, 0.05]], [2.5, 2.353846, 2.317647, 2.212121, 2.12]),
    ],
)
def test_exact_case(mean, covariance, expected):
    shifts = {0: Intervention(np.zeros(2), np.zeros((2, 2))), 1: Intervention(np.array(mean), np.array(covariance))}
    moments = LinearSystem(np.array([[0, 0], [2, 0]]), np.array([[1, 0.5], [0.5, 1]]), shifts).moments()
    cases = [(DRIG, 0), (DRIG, 1), (AnchorRegression, 5), (DRIG, 5), (DRIG, np.inf)]
    found = [method(gamma, 0, fit_intercept=False).fit_moments(moments).coef_[0] for method, gamma in cases]
    assert_allclose(found, expected, atol=1e-6)


def test_published_single_cell_errors(rpe1, data_folder):
    train, test, reference = rpe1
    published = pd.read_csv(data_folder / "rpe1" / "published_mse.csv")
    assert published["method"].nunique() == 2
    for name, table in published.groupby("method"):
        model = (DRIG if name == "DRIG" else AnchorRegression)(1, reference, "reference")
        model.fit(train.X, train.y, environment=train.environment)
        for gamma, rows in table.groupby("gamma"):
            errors = evaluate(model.path([gamma])[0], test.X, test.y, environment=test.environment)["mse"]
            assert_allclose(np.sort(errors), np.sort(rows["test_mse"]), atol=1e-9, rtol=0)


def test_automatic_reference_finds_the_control_cells(rpe1):
    X, y, environment = rpe1.train
    assert DRIG(2).fit(X, y, environment=environment).reference_ == rpe1.reference


def test_automatic_reference_is_least_variable_not_largest():
    X, y, e = make_linear_system(random_state=0).sample(2000, 0)
    keep = (e != 0) | (np.arange(len(e)) % 4 == 0)
    assert DRIG(1).fit(X[keep], y[keep], environment=e[keep]).reference_ == 0


@BOTH
@pytest.mark.parametrize("intercept", [True, False])
def test_gamma_one_is_weighted_least_squares(method, intercept, sample):
    X, y, e = sample
    weights = np.random.default_rng(0).exponential(size=len(y))
    model = method(1, fit_intercept=intercept).fit(X, y, environment=e, sample_weight=weights)
    assert_allclose(model.predict(X), LinearRegression(fit_intercept=intercept).fit(X, y, weights).predict(X))


def test_gamma_zero(sample):
    X, y, e = sample
    assert_allclose(DRIG(0, 0).fit(X, y, environment=e).coef_, LinearRegression().fit(X[e == 0], y[e == 0]).coef_)
    fixed_effects = LinearRegression().fit(np.column_stack([X, np.eye(6)[e][:, 1:]]), y)
    assert_allclose(AnchorRegression(0).fit(X, y, environment=e).coef_, fixed_effects.coef_[:4])


@pytest.mark.parametrize("kind", ["labels", "numeric", "both"])
@pytest.mark.parametrize("gamma", [1.5, 7, 200])
def test_anchor_matches_ivmodels(kind, gamma, sample):
    from ivmodels.models.anchor_regression import AnchorRegression as Oracle

    X, y, e = sample
    numeric = X[:, :2] + np.random.default_rng(0).normal(3, 1, (len(y), 2))
    dummies = np.eye(6)[e][:, 1:]
    Z = {"labels": dummies, "numeric": numeric, "both": np.hstack([dummies, numeric])}[kind]
    ours = AnchorRegression(gamma).fit(
        X, y, environment=None if kind == "numeric" else e, anchors=None if kind == "labels" else numeric
    )
    theirs = Oracle(gamma=gamma).fit(X, y, Z)
    assert_allclose([*ours.coef_, ours.intercept_], [*theirs.coef_, theirs.intercept_], rtol=1e-8)


@pytest.mark.parametrize("intercept", [True, False])
def test_anchor_at_infinity_is_two_stage_least_squares(intercept):
    from linearmodels.iv import IV2SLS

    rng = np.random.default_rng(0)
    Z, hidden = rng.normal(1, 1, (500, 2)), rng.normal(size=500)
    X = Z @ rng.normal(size=(2, 2)) + hidden[:, None] + rng.normal(size=(500, 2))
    y = X @ [1, -1] + hidden * (1 + np.abs(Z[:, 0]))
    theirs = IV2SLS(y, np.ones(500) if intercept else None, X, Z).fit(cov_type="robust")
    ours = AnchorRegression(np.inf, fit_intercept=intercept).fit(X, y, anchors=Z)
    assert_allclose(ours.coef_, theirs.params.iloc[-2:])
    assert_allclose(ours.standard_errors(X, y, anchors=Z).iloc[:2], theirs.std_errors.iloc[-2:])


def test_overidentified_anchor_at_infinity(sample):
    from linearmodels.iv import IV2SLS

    X, y, e = sample
    ours = AnchorRegression(np.inf).fit(X, y, environment=e)
    assert_allclose([ours.intercept_, *ours.coef_], IV2SLS(y, np.ones(len(y)), X, np.eye(6)[e][:, 1:]).fit().params)


def test_an_underidentified_path_has_a_limit(sample):
    X, y, e = sample
    path = AnchorRegression(1).fit(X, y, environment=e % 2).path([1e9, 1e15, 1e30])
    assert_allclose(path.coefs, path.coefs[[2, 2, 2]], rtol=1e-6)


@pytest.mark.parametrize("center", ["pooled", "reference"])
def test_drig_is_anchor_under_pure_mean_shifts(center):
    moments = make_linear_system(5, 4, variance_shift=0, response_shift=1, random_state=0).moments()
    drig, anchor = (
        method(1, 0, center).fit_moments(moments).path([0, 0.5, 4, 1e3, 1e30]) for method in (DRIG, AnchorRegression)
    )
    assert_allclose(drig.coefs, anchor.coefs)
    assert_allclose(drig.intercepts, anchor.intercepts, atol=1e-12)


def test_drig_at_infinity_has_invariant_gradients():
    moments = make_linear_system(response_shift=1, random_state=0).moments()
    v = np.append(-DRIG(np.inf, 0, fit_intercept=False).fit_moments(moments).coef_, 1)
    gradients = ((moments.covariances + moments.means[:, :, None] * moments.means[:, None]) @ v)[:, :-1]
    assert_allclose(gradients.mean(axis=0), gradients[0])


def test_drig_at_infinity_finds_the_causal_effect_where_anchor_cannot():
    system = make_linear_system(5, 3, random_state=0)
    assert_allclose(DRIG(np.inf, 0).fit_moments(system.moments()).coef_, system.effects)
    assert np.abs(AnchorRegression(1e9).fit_moments(system.moments()).coef_ - system.effects).max() > 0.05


def test_minimax_theorem():
    from scipy.optimize import minimize

    gamma, rng = 6, np.random.default_rng(0)
    system = make_linear_system(3, 5, response_shift=0.5, random_state=0)
    model = DRIG(gamma, 0, "reference").fit_moments(system.moments())
    bound = gamma * np.mean([s.covariance + np.outer(s.mean, s.mean) for s in system.interventions.values()], axis=0)
    extreme = system.under({"new": Intervention(np.zeros(4), bound)})
    assert_allclose(extreme.risks(model)["new"], model.worst_case_risk())

    for _ in range(200):  # any intervention whose second moment is within the bound
        contraction = rng.normal(size=(4, 5))
        root = sqrtm(bound) @ contraction / np.linalg.norm(contraction, 2)
        inside = system.under({"new": Intervention(root[:, 0], root[:, 1:] @ root[:, 1:].T)})
        assert inside.risks(model)["new"] <= model.worst_case_risk() + 1e-9

    covariance = extreme.moments().covariances[0]
    best = minimize(lambda b: np.append(-b, 1) @ covariance @ np.append(-b, 1), np.zeros(3))
    assert_allclose(model.coef_, best.x, atol=1e-5)


def test_no_bound_is_reported_for_an_empty_class(sample):
    X, y, e = sample
    y = np.where(e == 0, y + 5 * np.random.default_rng(0).normal(size=len(y)), y)
    with pytest.raises(InputError, match="empty"):
        DRIG(3, 0).fit(X, y, environment=e).worst_case_risk()


def anchor_transform(values, e, gamma):
    means = np.array([values[e == label].mean(axis=0) for label in range(e.max() + 1)])[e]
    return values + (np.sqrt(gamma) - 1) * (means - values.mean(axis=0))


@pytest.mark.parametrize("l1_ratio", [0, 0.4, 1])
@pytest.mark.parametrize("columns", [8, 300])
def test_penalties_match_scikit_learn_on_transformed_data(l1_ratio, columns):
    rng = np.random.default_rng(0)
    e = np.arange(80) % 4
    X = rng.normal(size=(80, columns)) + rng.normal(size=(4, columns))[e] + 3
    y = X[:, :3] @ [1, -2, 0.5] + rng.normal(size=80)
    oracle = ElasticNet(0.2, l1_ratio=l1_ratio, tol=1e-13, max_iter=10**6) if l1_ratio else Ridge(0.2 * 80)
    oracle.fit(anchor_transform(X, e, 4), anchor_transform(y, e, 4))
    model = AnchorRegression(4, alpha=0.2, l1_ratio=l1_ratio).fit(X, y, environment=e)
    assert_allclose([*model.coef_, model.intercept_], [*oracle.coef_, oracle.intercept_], atol=1e-7)


@pytest.mark.parametrize("l1_ratio", [0, 0.3])
def test_drig_in_the_row_space_equals_the_square_solve(l1_ratio):
    from causalshift import Moments

    rng = np.random.default_rng(0)
    X, y, e = rng.normal(size=(40, 90)), rng.normal(size=40), np.arange(40) % 4
    settings = {"gamma": 1.02, "reference": 0, "alpha": 0.5, "l1_ratio": l1_ratio}
    wide = DRIG(**settings).fit(X, y, environment=e)
    square = DRIG(**settings).fit_moments(Moments.from_data(X, y, environment=e))
    assert_allclose(wide.predict(X + 1), square.predict(X + 1), atol=1e-8)
    assert_allclose(wide.gamma_max_, square.gamma_max_)


@BOTH
def test_several_responses_are_fitted_as_if_apart(method, sample):
    X, y, e = sample
    Y = np.column_stack([y, X[:, 0] ** 2])
    joint = method(3, 0).fit(X, Y, environment=e)
    assert_allclose(joint.coef_, [method(3, 0).fit(X, column, environment=e).coef_ for column in Y.T])
    assert joint.predict(X).shape == Y.shape


@BOTH
def test_held_out_risks_are_those_of_refits(method, sample):
    X, y, e = sample
    held_out = method(reference=0).fit(X, y, environment=e).held_out_
    assert held_out.labels == (1, 2, 3, 4, 5)
    refit = method(2, 0).fit(X[e != 3], y[e != 3], environment=e[e != 3])
    risk = np.mean((refit.predict(X[e == 3]) - y[e == 3]) ** 2)
    assert_allclose(held_out.risks[2, held_out.values == 2], risk)


@pytest.mark.parametrize(
    "model",
    [
        AnchorRegression(5),
        AnchorRegression(5, 0, "reference", "equal"),
        DRIG(5, 0),
        DRIG(5, 0, "reference"),
        DRIG(5, 0, weights="equal", fit_intercept=False),
    ],
    ids=str,
)
def test_standard_errors_cover(model):
    system = make_linear_system(2, 5, response_shift=0.3, random_state=3)
    model.fit_moments(system.moments())
    truth, covered = np.append(model.coef_, model.intercept_), []
    for seed in range(400):
        X, y, e = system.sample(300, seed)
        errors = model.fit(X, y, environment=e).standard_errors(X, y, environment=e).dropna().to_numpy()
        covered.append(np.abs(np.append(model.coef_, model.intercept_) - truth)[: len(errors)] < 1.96 * errors)
    assert_allclose(np.mean(covered, axis=0), 0.95, atol=0.035)


@BOTH
def test_standard_errors_at_gamma_one_are_whites(method, sample):
    from linearmodels.iv import IV2SLS

    X, y, e = sample
    theirs = IV2SLS(y, np.column_stack([X, np.ones(len(y))]), None, None).fit(cov_type="robust")
    model = method(1).fit(X, y, environment=e)
    assert_allclose(model.standard_errors(X, y, environment=e), theirs.std_errors)
    with pytest.raises(InputError, match="fitted on"):
        model.standard_errors(X, y + 1, environment=e)

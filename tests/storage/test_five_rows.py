"""No number in a default model file is one row's."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from safetensors.numpy import load_file
from scipy import sparse
from sklearn.base import clone, is_classifier

import causalshift as cs
from causalshift.blend.expansions import Expanded, Expansions
from causalshift.data.gaps import without_rare_columns
from causalshift.data.matrix import Matrix
from causalshift.storage.description import state_of
from causalshift.storage.records import rebuild

ROWS = 241  # so that the median is one row's value
SITE = np.arange(ROWS) % 6


def table(measured):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"age": rng.normal(50, 10, ROWS), "load": np.nan})
    X.loc[: measured - 1, "load"] = np.exp(rng.normal(9, 1, measured))
    return X, X.age + rng.normal(size=ROWS)


def saved(model, path):
    cs.save(model, path / "model")
    return load_file(path / "model")


def numbers_in(arrays):
    """Those of the tensors and of the description."""
    found = []
    json.loads(bytes(arrays["description"]), parse_float=found.append)
    return np.concatenate([np.array(found, float), *(each.ravel() for each in arrays.values())])


def holds_any(numbers, secrets):
    return np.isclose(numbers[:, None], np.ravel(secrets), rtol=1e-10, atol=0).any()


@pytest.mark.parametrize(
    "model",
    [
        cs.BlendRegressor(),
        cs.Calibrated(cs.Imputed(cs.DRIG(2))),
        cs.Calibrated(cs.BoostedRegressor(1, n_estimators=5)),
        cs.AnchorClassifier(2, alpha=1),
    ],
    ids=str,
)
@pytest.mark.parametrize("measured", [1, 4])
def test_a_column_with_under_five_values_leaves_no_trace(model, measured, tmp_path):
    X, y = table(measured)
    y = y > 50 if is_classifier(model) else y
    first, second = (
        numbers_in(saved(clone(model).fit(each, y, environment=SITE), tmp_path))
        for each in (X, X.assign(load=np.sqrt(X.load)))
    )
    assert_allclose(first, second, rtol=1e-9)


def test_a_sparse_column_with_under_five_values_is_emptied():
    X = np.column_stack([np.arange(9.0), np.r_[3, 0, np.full(7, np.nan)]])
    found = without_rare_columns(Matrix((sparse.csr_array(X),), 9)).take()
    assert_allclose(found, X * [1, np.nan])


@pytest.fixture(scope="module")
def blend():
    X, y = table(25)
    return X, y, cs.BlendRegressor().fit(X, y, environment=SITE)


def test_quantiles_solve_for_means_of_five_values(blend, tmp_path):
    X, y, model = blend
    arrays, secret = saved(model, tmp_path), np.sort(X.load.dropna())
    assert not holds_any(numbers_in(arrays), np.r_[secret, X.age, y])
    bases = {name: arrays[f"model.mixture.expansions.{name}"][1] for name in ("means", "scales")}
    bases["quantiles"] = arrays["model.mixture.expansions.rank_transform.quantiles"][1]
    interpolation = np.transpose([np.quantile(row, np.linspace(0.01, 0.99, 33)) for row in np.tri(25).T])
    for quantiles in (
        arrays["model.summary.predictors.ranks.quantiles"][1],
        bases["means"] + bases["scales"] * bases["quantiles"],
    ):
        solved = np.linalg.lstsq(interpolation, quantiles)[0].cumsum()
        assert_allclose(solved, secret.reshape(5, 5).mean(axis=1).repeat(5))


def test_no_kernel_centre_is_of_one_value_and_gaps(blend):
    X, _, model = blend
    bases = rebuild(state_of(model, statistics=False)["mixture"]["expansions"], Expansions, {})
    ranks = Expanded(bases, Matrix((X.to_numpy(),), ROWS)).ranks[:, 1]
    gap, sizes = ranks[-1], np.arange(5, 60)[:, None]
    inner = np.sort(ranks[:25])[5:20]  # the outermost values have the rank of their mean
    assert not holds_any(((bases.centers[:, 1] - gap) * sizes + gap).ravel(), inner)


def test_the_only_value_in_an_environment_is_not_its_level():
    X, y = table(25)
    site = np.where(np.arange(ROWS) < 25, 0, SITE)
    site[X.load.idxmax()] = 1
    model = cs.Calibrated(cs.Imputed(cs.LeastSquares())).fit(X, y, environment=site)
    norms = state_of(model, statistics=False)["summary"]["baseline"]
    assert_allclose(norms["low"][2:, 1], norms["high"][2:, 1])  # those of the one environment with 24 values


def test_a_lone_value_among_filled_gaps_does_not_give_its_row_away(tmp_path):
    X, y = table(25)
    site = np.where(np.arange(ROWS) < 24, 1, SITE)
    assert X.load[site == 0].count() == 1
    profile = saved(cs.Imputed(cs.DRIG(2, 0)).fit(X, y, environment=site), tmp_path)
    contrast = next(array for name, array in profile.items() if name.endswith("profile.shifts.contrast"))
    assert_allclose(contrast[1, [0, 2]], 0, atol=1e-6)


def test_radii_are_not_the_errors_of_rows():
    y = np.random.default_rng(0).normal(size=60)
    site = np.arange(60) % 3
    model = cs.Calibrated(cs.Constant()).fit(y[:, None] * 0, y, environment=site)
    state = state_of(model, statistics=False)["calibration"]
    errors = [y[site == each] - y[site != each].mean() for each in range(3)]
    assert not holds_any(state["conformity"]["radii"].ravel() * state["shapes"][0]["table"][0, 2], np.abs(errors))


@pytest.mark.parametrize("model", [cs.AnchorRegression(), cs.BoostedRegressor(n_estimators=5)], ids=str)
def test_an_environment_of_one_row_has_no_risk_of_its_own(model, tmp_path):
    X, y = table(0)
    site = np.where(np.arange(ROWS) == 0, 9, SITE)
    model = clone(model).fit(X[["age"]], y, environment=site)
    risks = model.held_out_.risks[model.held_out_.labels.index(9)]
    assert not holds_any(numbers_in(saved(model, tmp_path)), risks)

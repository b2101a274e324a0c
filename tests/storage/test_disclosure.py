"""Attempts to read training rows out of saved files."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from safetensors.numpy import load_file
from sklearn.base import clone

import causalshift as cs

ROWS = 500
MODELS = [
    cs.DRIG(1.1, 0),
    cs.DRIG(1.1, 0, "reference"),
    cs.DRIG(1.1, 0, fit_intercept=False),
    cs.AnchorRegression(3),
    cs.LeastSquares(),
    cs.IPP(0, scale_features=[]),
]
SECRET = ["a", "b", "c", "d", "e", "y"]


def table(sites=4):
    X, y, site = cs.datasets.make_linear_system(5, sites, random_state=0).sample(ROWS, 0)
    return pd.DataFrame(X, columns=SECRET[:5]).assign(y=y, site=site)


def candidates(path, model):
    """Every covariance that the file's matrices give, alone or less another, over the columns of SECRET."""
    names = [*model.coef_names_, "y"]
    arrays = [array for array in load_file(path).values() if array.shape[-2:] == (len(names),) * 2]
    matrices = [matrix for array in arrays for matrix in array.reshape(-1, len(names), len(names))]
    matrices += [left - right for left, right in combinations(matrices, 2)]
    flags = [i for i, name in enumerate(names) if name not in SECRET]
    for matrix in matrices:
        rows = matrix[np.ix_(flags, [names.index(name) for name in SECRET])]
        yield from rows
        yield from (left + sign * right for left, right in combinations(rows, 2) for sign in (1, -1))


def recovered(path, model, data, row):
    """Whether any covariance is proportional to the row's distance from its site's mean, or from the pooled one."""
    site = data[data.site == data.site[row]]
    for mean in (site[SECRET].mean(), data[SECRET].mean(), 0):
        secret = (data.loc[row, SECRET] - mean).to_numpy(float)
        for found in candidates(path, model):
            if abs(found @ secret) > 0.999 * np.linalg.norm(found) * np.linalg.norm(secret) > 0:
                return True
    return False


def rare_columns(kind, data, row):
    alone, coin = data.index == row, data.index % 2 == 0
    return {
        "flag": {"flag": alone},
        "all but one": {"flag": 2 - alone},
        "dose": {"dose": 37.5 * alone},
        "category": {"ward": np.where(alone, "rare", np.where(coin, "p", "q"))},
        "rare in its site": {"flag": alone | (coin & (data.site != data.site[row]))},
        "two flags": {"one": coin, "other": coin ^ alone},
    }[kind]


@pytest.mark.parametrize("model", MODELS, ids=str)
@pytest.mark.parametrize("kind", ["flag", "all but one", "dose", "category", "rare in its site", "two flags"])
@pytest.mark.parametrize("site", [0, 2])
def test_a_row_that_stands_alone_comes_back_only_with_the_statistics(model, kind, site, tmp_path):
    data = table()
    row = data.index[data.site == site][7]
    data = data.assign(**rare_columns(kind, data, row))
    X = data.drop(columns=["y", "site"])
    model = clone(model).fit(X, data.y, environment=data.site)
    cs.save(model, tmp_path / "whole", statistics=True)
    assert recovered(tmp_path / "whole", model, data, row)
    cs.save(model, tmp_path / "default")
    assert not recovered(tmp_path / "default", model, data, row)
    again = cs.diagnose(cs.load(tmp_path / "default"), X, data.y, data.site).batches
    assert np.isfinite(again["stretch"]).all()
    pd.testing.assert_frame_equal(again, cs.diagnose(model, X, data.y, data.site).batches)


def test_a_heavy_row_is_hidden_too(tmp_path):
    data = table().assign(flag=lambda data: data.index == 9)
    weights = np.where(data.flag, 40, np.random.default_rng(0).uniform(0.5, 2, len(data)))
    model = cs.DRIG(1).fit(data.drop(columns=["y", "site"]), data.y, environment=data.site, sample_weight=weights)
    for statistics in (True, False):
        cs.save(model, tmp_path / "m", statistics)
        assert recovered(tmp_path / "m", model, data, 9) == statistics


@pytest.mark.parametrize("model", [cs.AnchorRegression(2), cs.AnchorRegression(2, 9, "reference")], ids=str)
def test_an_environment_of_one_row_is_not_in_the_file(model, tmp_path):
    data = table(2)
    data.loc[3, "site"] = 9
    secret = data.loc[3, SECRET].to_numpy(float)
    cs.save(model.fit(data[SECRET[:5]], data.y, environment=data.site), tmp_path / "m")
    arrays = load_file(tmp_path / "m")
    assert not any(np.isclose(array.ravel()[:, None], secret, rtol=1e-9, atol=0).any() for array in arrays.values())
    assert (
        np.linalg.matrix_rank(arrays["model.statistics.saved_profile.shifts.between"], 1e-9) == 1
    )  # the two large sites


def test_a_wide_fit_stores_no_rows(tmp_path):
    X = np.random.default_rng(0).normal(size=(40, 300))
    model = cs.Calibrated(cs.AnchorRegression(2, alpha=1)).fit(X, X[:, 0], environment=np.arange(40) % 4)
    cs.save(model, tmp_path / "m")
    arrays = load_file(tmp_path / "m")
    assert not any(array.ndim > 1 and len(X) in array.shape for array in arrays.values())
    assert not np.isin(
        X, np.concatenate([each.ravel() for name, each in arrays.items() if "quantiles" not in name])
    ).any()
    assert_allclose(cs.load(tmp_path / "m").predict_interval(X), model.predict_interval(X))


def test_a_fitted_estimator_as_a_setting_is_not_saved_with_its_fit(sample, tmp_path):
    X, y, e = sample
    cs.save(cs.Calibrated(cs.DRIG().fit(X, y, environment=e)).fit(X, y, environment=e), tmp_path / "m", True)
    assert not [name for name in load_file(tmp_path / "m") if "settings" in name]


@pytest.mark.parametrize("rows", [1, 4, 5])
@pytest.mark.parametrize("kind", ["environment", "category", "flag"])
def test_moments_of_fewer_than_five_rows_are_refused(kind, rows, tmp_path):
    data = table()
    few = data.index.isin(data.index[data.site == 1][:rows])
    common = few | ((data.site == 2) & (data.a > data.a.median()))
    X, site = data[["a"]], data.site
    if kind == "environment":
        site = site.mask(few, 9)
    else:
        X = X.assign(ward=np.where(common, "p", "q") if kind == "category" else common)
    moments = cs.Moments.from_data(X, data.y, environment=site)
    if rows < 5:
        with pytest.raises(cs.InputError, match=r"environment (9|1).*allow_small=True"):
            cs.save(moments, tmp_path / "m")
        assert not list(tmp_path.iterdir())
    cs.save(moments, tmp_path / "m", allow_small=rows < 5)
    assert_allclose(cs.load(tmp_path / "m").scatter, moments.scatter)


def test_the_command_line_keeps_statistics_only_when_asked(cli, frame, tmp_path):
    frame.to_csv(tmp_path / "in.csv", index=False)
    command = ("fit", tmp_path / "in.csv", "--target", "y", "--environment", "site", "--output", tmp_path / "m")
    cli(*command)
    assert not hasattr(cs.load(tmp_path / "m"), "moments_")
    cli(*command, "--statistics")
    assert len(cs.load(tmp_path / "m").estimator_.path([0, 1])) == 2

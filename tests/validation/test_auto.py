"""What every "auto" has in common: its folds follow time, and too few environments give the pooled fit."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge

import causalshift as cs
from causalshift.cli import fit
from causalshift.data.dataset import prepare
from causalshift.models.linear import grouping
from causalshift.outcomes.continuous import CONTINUOUS

MONTHS = np.array([f"2020-{month:02}" for month in range(1, 13)])


@pytest.fixture(scope="module")
def drifting():
    """The noise grows from month to month, so that no λ makes the risks equal."""
    rng, time = np.random.default_rng(0), np.arange(1200) % 12
    X = rng.normal(size=(1200, 2)) + 0.2 * time[:, None]
    return X, X[:, 0] + 0.3 * time + rng.normal(size=1200) * 1.4**time, time


def test_each_quarter_is_predicted_from_the_earlier_ones(drifting):
    X, y, time = drifting
    held_out = cs.AnchorRegression().fit(X, y, environment=MONTHS[time]).held_out_
    expected = []
    for month in range(3, 12):
        earlier = time < month // 3 * 3
        errors = y - Ridge(0).fit(X[earlier], y[earlier]).predict(X)
        expected.append(np.mean(errors[time == month] ** 2))
    assert held_out.labels == tuple(MONTHS[3:])
    assert_allclose(held_out.risks[:, held_out.values == 1].ravel(), expected)


@pytest.mark.parametrize("model", [cs.AnchorRegression(), cs.WassersteinDRO(), cs.IPP(scale_features=[])], ids=str)
def test_a_wrapper_decides_on_time(model, drifting):
    X, y, time = drifting
    for labels, ordered, count in [(MONTHS[time], "auto", 9), (MONTHS[time], False, 12), (time, True, 9)]:
        data = prepare(X, y, outcome=CONTINUOUS, environment=labels, ordered=ordered)
        assert len(model.fit_dataset(data).held_out_.labels) == count


def test_merged_moments_and_dask_follow_dates(drifting):
    X, y, time = drifting
    expected = cs.AnchorRegression().fit(X, y, environment=MONTHS[time]).held_out_.risks
    parts = (cs.Moments.from_data(X[time == t], y[time == t], environment=[MONTHS[t]] * 100) for t in range(12))
    assert_allclose(cs.AnchorRegression().fit_moments(sum(parts)).held_out_.risks, expected)
    lazy = pytest.importorskip("dask.array").from_array(X, chunks=500)
    assert_allclose(cs.AnchorRegression().fit(lazy, y, environment=MONTHS[time]).held_out_.risks, expected)
    assert len(cs.IPP(scale_features=[]).fit(lazy, y, environment=MONTHS[time]).held_out_.labels) == 9


def test_a_stream_obeys_the_option(frame, cli, tmp_path, monkeypatch):
    monkeypatch.setattr(fit, "_SMALL_CELLS", 0)
    time = np.arange(len(frame)) % 12
    for labels, option, count in [(time, "--ordered", 9), (MONTHS[time], "--no-ordered", 12)]:
        frame.assign(site=labels).to_csv(tmp_path / "a.csv", index=False)
        roles = ("--target", "y", "--environment", "site", "--method", "anchor")
        cli("fit", tmp_path / "a.csv", *roles, option, "--output", tmp_path / "model")
        assert len(cs.load(tmp_path / "model").estimator_.held_out_.labels) == count


def test_neighbours_in_time_share_a_scatter(monkeypatch):
    monkeypatch.setattr(grouping, "_SCATTER_BYTES", 0)
    data = prepare(np.ones((40, 1)), np.ones(40), outcome=CONTINUOUS, environment=np.arange(40) // 2)
    groups = grouping.shared_groups(replace(data, time_order=tuple(range(19, -1, -1))), None, automatic=False)
    assert groups.tolist() == np.arange(10).repeat(2)[::-1].tolist()


@pytest.mark.parametrize(
    ("model", "name", "neutral"),
    [
        (cs.AnchorRegression(), "gamma", 1),
        (cs.DRIG(), "gamma", 1),
        (cs.BoostedRegressor(n_estimators=2), "gamma", 1),
        (cs.WassersteinDRO(), "radius", 0),
        (cs.DivergenceDRO(), "radius", 0),
        (cs.IPP(scale_features=[]), "penalty", 0),
    ],
    ids=str,
)
def test_two_environments_give_the_pooled_fit(model, name, neutral, drifting):
    X, y, time = drifting
    X = X - 0.2 * time[:, None]
    y = X[:, 0] + np.random.default_rng(1).normal(size=len(X)) * np.where(time < 6, 1, 100)
    fact = model.fit(X, y, environment=time // 6).summary().facts[name]
    assert fact.value == neutral
    assert "3 environments" in fact.meaning

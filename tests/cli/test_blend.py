"""The blend, and environments in time, from the commands."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from causalshift import BlendClassifier, BlendRegressor, load

ROLES = ("--target", "y", "--environment", "site")


@pytest.mark.parametrize("kind", [BlendRegressor, BlendClassifier])
def test_a_saved_blend_predicts_evaluates_and_diagnoses(kind, cli, frame, tmp_path):
    path, saved, out = tmp_path / "in.csv", tmp_path / "m", tmp_path / "out.csv"
    if kind is BlendClassifier:
        frame["y"] = np.where(frame.y > frame.y.median(), "high", "low")
    frame.to_csv(path, index=False)
    options = "--method", "blend", "--shift", 2, "--ordered", "--guarantee", "each"
    printed = json.loads(cli("fit", path, *ROLES, *options, "--output", saved, "--json"))
    assert sum(printed["weights"].values()) == pytest.approx(1)
    model = load(saved)
    assert (type(model), model.shift, model.ordered_, model.guarantee) == (kind, 2, True, "each")
    cli("predict", saved, path, "--output", out, "--level", 0.8)
    if kind is BlendClassifier:
        assert_allclose(pd.read_csv(out).iloc[:, 1:3], model.predict_proba(frame))
    else:
        assert_allclose(pd.read_csv(out)[["lower", "upper"]], model.predict_interval(frame, level=0.8))
    assert json.loads(cli("evaluate", saved, path, "--json"))["mean"]["coverage"] > 0.8
    assert len(json.loads(cli("diagnose", saved, path, "--json"))["batches"]) == 6


@pytest.mark.parametrize(
    ("label", "flags", "ordered"),
    [("s", ["--ordered"], True), ("2020-01-1", [], True), ("2020-01-1", ["--no-ordered"], False)],
)
def test_the_order_in_time_reaches_every_method(label, flags, ordered, cli, frame, tmp_path):
    frame.assign(site=label + frame.site.str[1]).to_csv(path := tmp_path / "in.csv", index=False)
    cli("fit", path, *ROLES, "--method", "least-squares", *flags, "--output", tmp_path / "m")
    assert (f"{label}0" not in load(tmp_path / "m").coverage_) == ordered
    assert json.loads(cli("compare", path, *ROLES, "--methods", "linear", *flags, "--json"))["ordered"] == ordered


def test_shift_needs_the_blend(cli, frame, tmp_path):
    frame.to_csv(path := tmp_path / "in.csv", index=False)
    assert "--shift does not apply" in cli("fit", path, *ROLES, "--shift", 4, status=2)
    assert "--methods linear" in cli("compare", path, *ROLES, "--shift", 4, "--methods", "linear", status=2)

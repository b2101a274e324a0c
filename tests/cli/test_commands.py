import json

import pandas as pd
import pytest
from numpy.testing import assert_allclose

from causalshift import DRIG

ROLES = ("--target", "y", "--environment", "site")


@pytest.fixture
def csv(frame, tmp_path):
    frame.to_csv(tmp_path / "train.csv", index=False)
    return tmp_path / "train.csv"


def test_single_cell_study(cli, data_folder, tmp_path):
    options = "--target ENSG00000173812 --environment knockdown --reference non-targeting --center reference"
    cli("fit", data_folder / "rpe1/train.csv", *options.split(), "--gamma", 10, "--output", tmp_path / "m")
    out = cli("evaluate", tmp_path / "m", data_folder / "rpe1/test.csv")
    assert "0.285134" in out
    assert "0.707747" in out
    assert "0.707747" in cli("demo", "rpe1")


def test_demo(cli):
    assert "least squares" in cli("demo")


@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_fit_predict_evaluate(ending, cli, frame, tmp_path):
    data, out, model = tmp_path / f"in.{ending}", tmp_path / f"out.{ending}", tmp_path / "m"
    getattr(frame, f"to_{ending}")(data)
    expected = DRIG(3).fit(frame[list("abcd")], frame.y, environment=frame.site)
    printed = json.loads(cli("fit", data, *ROLES, "--gamma", 3, "--output", model, "--json"))
    assert_allclose([printed["coef"][name] for name in "abcd"], expected.coef_)
    assert printed["environments"] == expected.environments_

    cli("predict", model, data, "--output", out, "--keep", "site")
    written = getattr(pd, f"read_{ending}")(out)
    assert_allclose(written["prediction"], expected.predict(frame))
    assert list(written["site"]) == list(frame.site)
    errors = ((written["prediction"] - frame.y) ** 2).groupby(frame.site).mean()
    assert_allclose(json.loads(cli("evaluate", model, data, "--json"))["worst"]["mse"], errors.max())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--target", "yy", "--environment", "site"), "nearest is 'y'"),
        (("--target", "y"), "--environment"),
        (("--target", "y", "--environment", "y"), "two roles"),
        ((*ROLES, "--features", "a,y"), "another role"),
        ((*ROLES, "--gamma", "-1"), "gamma must be"),
        ((*ROLES, "--gamma", "big"), "auto or a number"),
        ((*ROLES, "--reference", "s00"), "nearest is 's0'"),
        ((*ROLES, "--anchors", "a"), "does not apply"),
        ((*ROLES, "--method", "magic"), "magic"),
        ((*ROLES, "--output", "no/such/folder/m"), "does not exist"),
    ],
)
def test_mistakes_exit_2_with_one_message(options, message, cli, csv):
    error = cli("fit", csv, *options, status=2)
    assert message in error
    assert error.count("\n") == 1


def test_inputs_are_never_overwritten(cli, csv):
    before = csv.read_bytes()
    assert "also an input" in cli("fit", csv, *ROLES, "--output", csv, status=2)
    assert csv.read_bytes() == before

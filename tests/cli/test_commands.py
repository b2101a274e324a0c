import json
import re

import pandas as pd
import pytest
from numpy.testing import assert_allclose

from causalshift import DRIG, load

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
    shown = cli("demo")
    before, after = (float(re.search(rf"{name} +([\d.]+)", shown)[1]) for name in ("as trained", "adapted"))
    assert after < before
    answers = re.findall(r":\n(Like training|Beyond training|A column is at fault)\.", shown)
    assert answers == ["Like training", "Beyond training", "A column is at fault"]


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
        ((*ROLES, "--exclude", "a", "--exclude", "b"), "commas"),
        (("--target", "y", "--environment", "site,dd"), "nearest is 'd'"),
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


def test_an_environment_from_two_columns(cli, frame, tmp_path):
    number = frame.pop("site").str[1:].astype(int)
    frame.assign(year=2011 + number // 3, month=1 + number % 3).to_csv(tmp_path / "in.csv", index=False)
    options = ("--target", "y", "--environment", "year, month", "--gamma", 3, "--output", tmp_path / "m", "--json")
    printed = json.loads(cli("fit", tmp_path / "in.csv", *options))
    assert_allclose(list(printed["coef"].values()), DRIG(3).fit(frame[list("abcd")], frame.y, environment=number).coef_)
    assert "2012 / 3" in cli("evaluate", tmp_path / "m", tmp_path / "in.csv")
    frame.assign(year=2013).to_csv(tmp_path / "new.csv", index=False)
    cli("predict", tmp_path / "m", tmp_path / "new.csv", "--output", tmp_path / "out.csv")
    assert len(pd.read_csv(tmp_path / "out.csv")) == len(frame)


@pytest.mark.parametrize("gaps", [[0, 7], slice(None)])
@pytest.mark.parametrize("options", [(), ("--level", 0.9, "--quantiles", "0.2")])
def test_predictions_stay_beside_their_rows(gaps, options, cli, csv, frame, tmp_path):
    cli("fit", csv, *ROLES, "--output", tmp_path / "m")
    expected = pd.Series(load(tmp_path / "m").predict(frame))
    frame.loc[gaps, "b"] = expected.loc[gaps] = float("nan")
    frame.to_csv(tmp_path / "new.csv", index=False)
    cli("predict", tmp_path / "m", tmp_path / "new.csv", "--output", tmp_path / "out.csv", "--drop-missing", *options)
    assert "no prediction for" in cli.stderr
    assert_allclose(pd.read_csv(tmp_path / "out.csv")["prediction"], expected)


def test_predict_warns_of_other_units(cli, csv, frame, tmp_path):
    cli("fit", csv, *ROLES, "--output", tmp_path / "m")
    for factor in (1, 100):
        frame.assign(c=factor * frame.c).to_csv(tmp_path / "new.csv", index=False)
        cli("predict", tmp_path / "m", tmp_path / "new.csv", "--output", tmp_path / "out.csv")
        assert ("'c' lies over" in cli.stderr) == (factor > 1)


def test_a_model_keeps_its_exact_labels(cli, frame, tmp_path):
    frame["genotype"] = ["Aa" if value > 0 else "aa" for value in frame.pop("d")]
    frame.to_csv(path := tmp_path / "in.csv", index=False)
    assert "'Aa' and 'aa'" in cli("fit", path, *ROLES, status=2)
    cli("fit", path, *ROLES, "--exact-labels", "--output", tmp_path / "m")
    cli("predict", tmp_path / "m", path, "--output", tmp_path / "out.csv")
    assert_allclose(pd.read_csv(tmp_path / "out.csv")["prediction"], load(tmp_path / "m").predict(frame))

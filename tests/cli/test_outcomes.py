"""The commands on classes, counts and tables with gaps."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from causalshift import load

ROLES = ("--target", "y", "--environment", "site")
QUICK = ("--gamma", 2, "--alpha", 0.01)
SUITE = "ames_housing bike county_murders crash_injury fluxnet_gpp gas_sensor_drift gas_turbine gusto insurance_claims"
SUITE += " rain_australia rpe1 software_defects star_math"


@pytest.fixture
def patients():
    """Three hospitals, of which one never measured cholesterol."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"age": rng.normal(60, 9, 450).round(), "cholesterol": rng.normal(220, 30, 450).round(1)})
    table["pain"], table["site"] = rng.choice(["none", "mild", "severe"], 450), np.repeat(["A", "B", "C"], 150)
    table["y"] = ((table.age - 60) / 9 + (table.pain == "severe") + rng.logistic(size=450) > 0).astype(int)
    table.loc[:149, "cholesterol"], table.loc[::15, "pain"] = np.nan, None
    return table


@pytest.fixture
def write(tmp_path):
    def write(table, name="train.csv", **options):
        getattr(table, f"to_{name.rpartition('.')[2]}")(tmp_path / name, index=False, **options)
        return tmp_path / name

    return write


@pytest.mark.parametrize("classes", [("0", "1"), ("FALSE", "TRUE"), ("healthy", "ill"), ("01", "02")])
def test_classes_keep_their_spelling(classes, patients, write, cli, tmp_path):
    path, model, out = write(patients.assign(y=np.take(classes, patients.y))), tmp_path / "m", tmp_path / "out.csv"
    assert "AnchorClassifier" in cli("fit", path, *ROLES, *QUICK, "--output", model)
    assert "Treating 'y' as classes" in cli.stderr
    assert "cholesterol: 150, pain: 30" in cli.stderr
    cli("predict", model, path, "--output", out, "--level", 0.8)
    written = pd.read_csv(out, dtype={"prediction": str, "set": str})
    assert list(written) == ["prediction", *(f"probability_{each}" for each in classes), "set"]
    assert set(written.prediction) == set(classes)
    assert " | ".join(classes) in set(written["set"])
    assert_allclose(written.iloc[:, 1:3], load(model).predict_proba(patients))
    scores = json.loads(cli("evaluate", model, path, "--json"))
    assert scores["mean"]["accuracy"] == pytest.approx(np.mean(written.prediction == np.take(classes, patients.y)))
    assert "no quantiles" in cli("predict", model, path, "--output", out, "--quantiles", 0.5, status=2)
    cli("diagnose", model, path)
    cli("predict", model, path, "--output", out, "--drop-missing")
    assert pd.read_csv(out).prediction.isna().equals(patients.isna().any(axis=1))


def test_the_outcome_is_never_guessed_wrong(patients, write, cli):
    path = write(patients.dropna())
    error = cli("fit", path, *ROLES, "--method", "drig", status=2)
    assert "--outcome continuous" in error
    assert "anchor or boosted" in error
    assert "DRIG" in cli("fit", path, *ROLES, "--outcome", "continuous", "--gamma", 1, "--alpha", 0.1)
    stray = write(patients.assign(y=patients.y.astype(str).mask(patients.index == 5, "pending")))
    assert "row 7, column 'y': 'pending' is not a number" in cli("fit", stray, *ROLES, status=2)


def test_counts_and_their_exposure(patients, write, cli, tmp_path):
    rng = np.random.default_rng(1)
    table = patients.assign(years=rng.uniform(1, 5, 450))
    table["y"] = rng.poisson(table.years * table.age / 60)
    path, model, out = write(table), tmp_path / "m", tmp_path / "out.csv"
    assert "AnchorPoisson" in cli("fit", path, *ROLES, *QUICK, "--exposure", "years", "--output", model)
    cli("predict", model, path, "--output", out, "--level", 0.8)
    exposed = pd.read_csv(out)
    assert exposed.lower.min() >= 0
    cli("predict", model, write(table.drop(columns="years"), "new.csv"), "--output", out)
    assert "per unit of exposure" in cli.stderr
    assert_allclose(pd.read_csv(out).prediction * table.years, exposed.prediction)
    renamed = write(table.rename(columns={"years": "span"}), "new.csv")
    assert "no column 'years'" in cli("evaluate", model, renamed, status=2)
    scores = json.loads(cli("evaluate", model, renamed, "--exposure", "span", "--json"))
    assert scores["mean"]["mse"] == pytest.approx(np.mean((exposed.prediction - table.y) ** 2))
    cli("diagnose", model, path)


def test_gaps_choose_a_method_that_takes_them(patients, write, cli):
    options = write(patients.drop(columns="y")), "--target", "age", "--environment", "site", "--gamma", 1
    assert "BoostedRegressor" in cli("fit", *options)
    assert "Using --method boosted" in cli.stderr
    assert "--outcome count" in cli.stderr
    assert "DRIG" in cli("fit", *options, "--drop-missing")
    assert "--method boosted" in cli("fit", *options, "--method", "drig", status=2)
    trees = "--method", "boosted", "--n-estimators", 5, "--max-depth", 2, "--seed", 1, "--learning-rate", 0.2
    assert "BoostedRegressor" in cli("fit", *options, *trees, "--outcome", "count")


def test_a_csv_from_r_and_parquet_agree(patients, write, cli, tmp_path):
    predictions = []
    for path in (write(patients, na_rep="NA"), write(patients, "train.parquet")):
        cli("fit", path, *ROLES, *QUICK, "--output", tmp_path / "m")
        cli("predict", tmp_path / "m", path, "--output", tmp_path / "out.csv")
        predictions.append(pd.read_csv(tmp_path / "out.csv"))
    assert_allclose(*predictions)


def test_a_new_hospital(patients, write, cli, tmp_path):
    cli("fit", write(patients), *ROLES, *QUICK, "--output", tmp_path / "m")

    def predict(table, status=0):
        return cli("predict", tmp_path / "m", write(table, "new.csv"), "--output", tmp_path / "out.csv", status=status)

    predict(patients.drop(columns="cholesterol").replace("mild", "moderate"))
    assert "has no column 'cholesterol'" in cli.stderr
    assert f"pain: {(patients.pain == 'mild').sum()} rows, such as 'moderate'" in cli.stderr
    assert "but has 'chol'" in predict(patients.rename(columns={"cholesterol": "chol"}), status=2)
    assert "lacks 2 of the 3" in predict(patients[["age", "site"]], status=2)


def test_compare_takes_classes_and_gaps(patients, write, cli, tmp_path):
    table = patients.assign(y=np.take(["healthy", "ill"], patients.y))
    test = write(table.assign(site="D").drop(columns="cholesterol"), "test.csv")
    assert "Log loss" in cli("compare", write(table), *ROLES, "--test", test, "--output", tmp_path / "m")
    cli("predict", tmp_path / "m", test, "--output", tmp_path / "out.csv")


@pytest.mark.parametrize("without_pain", ["A", "C"])
def test_classes_on_a_cluster(without_pain, patients, write, cli):
    distributed = pytest.importorskip("distributed")
    patients.loc[patients.site == without_pain, "pain"] = None
    paths = [write(rows, f"{site}.csv") for site, rows in patients.groupby("site")]
    here = json.loads(cli("fit", *paths, *ROLES, *QUICK, "--json"))
    loopback = {"processes": False, "protocol": "tcp", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=1, **loopback) as cluster:
        there = json.loads(cli("fit", *paths, *ROLES, *QUICK, "--json", "--scheduler", cluster.scheduler_address))
    assert "cholesterol: 150" in cli.stderr
    assert "pain: 170" in cli.stderr
    assert there["coef"] == pytest.approx(here["coef"], rel=1e-5)


@pytest.mark.parametrize("name", SUITE.split())
def test_the_suite_needs_no_options(name, data_folder, write, cli, tmp_path):
    table = pd.read_parquet(data_folder / "suite" / f"{name}.parquet")
    table = table[table.environment.isin(table.environment.value_counts().index[:7])]
    is_new = table.environment == table.environment.iloc[0]
    train = write(table[~is_new].sample(frac=1, random_state=0)[:1000], "train.parquet")
    test, model, out = write(table[is_new], "test.parquet"), tmp_path / "m", tmp_path / "out.csv"
    cli("fit", train, "--target", "y", "--environment", "environment", "--exclude", "fold", "--output", model)
    cli("predict", model, train, "--output", out)
    assert pd.read_csv(out).prediction.notna().all()
    assert json.loads(cli("evaluate", model, train, "--json"))["mean"]
    if load(model).allows_missing():  # another model refuses a new environment's gaps and categories
        cli("evaluate", model, test)

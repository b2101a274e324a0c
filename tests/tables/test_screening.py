"""Values that are not measurements are refused or marked, and real ones are not."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from causalshift import DRIG, InputError, LeastSquares, compare, load, read_table, save
from causalshift.cli import fit
from causalshift.datasets import make_linear_system
from causalshift.tables import delimited, parquet

ROLES = ("--target", "y", "--environment", "site")


@pytest.fixture
def clinic():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "site": np.repeat([f"s{i}" for i in range(6)], 60),
            "a": rng.normal(size=360).round(3),
            "pressure": rng.integers(0, 200, 360),
            "glucose": rng.normal(5.5, 1, 360).round(1),
            "stage": rng.integers(1, 5, 360),
        }
    )
    return table.assign(y=(1.5 * table.a + table.glucose + rng.normal(size=360)).round(3))


@pytest.fixture(params=["csv", "parquet", "xlsx", "streamed"])
def write(request, tmp_path, monkeypatch):
    """Saves a table. Its row i, counted from 0, is then the file's row i + write.offset."""

    def save_table(table):
        path = tmp_path / f"table.{request.param.replace('streamed', 'csv')}"
        {".csv": table.to_csv, ".parquet": table.to_parquet, ".xlsx": table.to_excel}[path.suffix](path, index=False)
        return path

    if request.param == "streamed":
        monkeypatch.setattr(delimited, "_PIECE_BYTES", 1)
        monkeypatch.setattr(fit, "_SMALL_CELLS", 0)
    save_table.offset = 1 if request.param == "parquet" else 2
    return save_table


def in_python(table, **options):
    return compare(table.drop(columns=["site", "y"]), table.y, environment=table.site, **options)


@pytest.mark.parametrize(
    ("column", "code"), [("a", -999), ("a", -9), ("pressure", -9), ("pressure", 999), ("stage", 99), ("y", 9999.9)]
)
@pytest.mark.usefixtures("repeated_fits")
def test_a_missing_value_code(column, code, clinic, write, cli):
    expected = clinic.drop(index=300)
    clinic[column] = clinic[column].mask(clinic.index == 300, code)
    path = write(clinic)
    error = cli("fit", path, *ROLES, status=2)
    assert f"row {300 + write.offset}, column {column!r}: {code} " in error
    advised = re.search(r"--missing (\S+)", error)[1]
    assert advised == ("stage=99" if code == 99 else str(code))  # 99 is a real pressure
    options = ("--method", "least-squares", "--json")
    printed = json.loads(cli("fit", path, *ROLES, *options, "--missing", advised, "--drop-missing"))
    assert_allclose(list(printed["coef"].values()), LeastSquares().fit(expected.iloc[:, 1:-1], expected.y).coef_)
    assert sum(json.loads(cli("fit", path, *ROLES, *options, "--trust-values"))["environments"].values()) == 360
    with pytest.raises(InputError, match=rf"Row 300 .*{column}.*trust_values=True"):
        in_python(clinic)


def test_neighbouring_codes_are_named_together_and_evaluate_looks_too(clinic, cli, tmp_path):
    save(LeastSquares().fit(clinic[["stage"]], clinic.y), tmp_path / "m")
    clinic.loc[[3, 4, 5], "stage"] = [98, 99, 97]
    clinic.to_csv(path := tmp_path / "in.csv", index=False)
    assert "--missing 99,98,97" in cli("evaluate", tmp_path / "m", path, status=2)
    assert len(read_table(path, missing=["stage=97", "stage=98", "Stage=99"], drop_missing=True)) == 357


@pytest.mark.parametrize(
    ("column", "factor", "sites"),
    [
        ("a", 1000, ["s2"]),
        ("a", 10, ["s2"]),
        ("glucose", 18, ["s0", "s4"]),
        ("pressure", 0.01, ["s5"]),
        ("y", 100, ["s1"]),
    ],
)
def test_an_environment_in_other_units(column, factor, sites, clinic, write, cli):
    clinic[column] = clinic[column] * np.where(clinic.site.isin(sites), factor, 1)
    error = cli("fit", write(clinic), *ROLES, status=2)
    assert f"Column {column!r} seems to be in other units" in error
    assert [site for site in clinic.site.unique() if site in error] == sites
    with pytest.raises(InputError, match="other units"):
        in_python(clinic)


@pytest.mark.parametrize("numbers", [np.arange(360), 50_000 + 3 * np.random.default_rng(0).permutation(360)])
def test_a_row_number_must_be_named(numbers, clinic, write, cli):
    path = write(clinic.assign(record=numbers))
    assert "'record' looks like a row number" in cli("fit", path, *ROLES, status=2)
    assert "record" in cli("fit", path, *ROLES, "--features", "a,record")
    with pytest.raises(InputError, match="row number"):
        in_python(clinic.assign(record=numbers))


@pytest.mark.parametrize("label", ["{} Ergebnis", "合計", "{}"])
@pytest.mark.parametrize("where", ["below", "above", "at the end", "below the third"])
def test_subtotals(label, where, clinic, write, cli):
    groups = [rows for _, rows in clinic.groupby("site")]
    sums = [pd.DataFrame([rows.sum(numeric_only=True).round(2)]) for rows in groups]
    sums = [row.assign(site=label.format(f"s{i}")) for i, row in enumerate(sums)]
    pairs = list(zip(groups, sums, strict=True))
    pieces, first = {
        "below": ([piece for pair in pairs for piece in pair], 60),
        "above": ([piece for pair in pairs for piece in pair[::-1]], 0),
        "at the end": ([*groups, *sums], 360),
        "below the third": ([*groups[:3], sums[2], *groups[3:]], 180),
    }[where]
    error = cli("fit", write(pd.concat(pieces)[clinic.columns]), *ROLES, status=2)
    assert f"row {first + write.offset}: its numbers are the sums" in error


def test_a_level_called_average_is_no_totals_row(clinic, tmp_path):
    clinic["condition"] = np.where(clinic.index == 359, "Average", "Poor")
    clinic.to_csv(path := tmp_path / "in.csv", index=False)
    assert len(read_table(path)) == 360
    clinic.assign(a=clinic.a.mask(clinic.index == 359)).to_csv(path, index=False)
    with pytest.raises(InputError, match="row 361, column 'a': the value is missing"):
        read_table(path)
    means = pd.DataFrame([clinic.mean(numeric_only=True).round(2)]).assign(site="Average")
    pd.concat([clinic.drop(columns="condition"), means]).to_csv(path, index=False)
    with pytest.raises(InputError, match=r"row 362.*totals"):
        read_table(path)


@given(st.integers(0, 10**6), st.integers(2, 12), st.sampled_from([10, 60]), st.booleans())
def test_honest_shifts_and_small_counts_pass(tmp_path_factory, seed, environments, rows, counts):
    system = make_linear_system(3, environments, mean_shift=3, variance_shift=2, response_shift=1, random_state=seed)
    X, y, site = system.sample(rows, seed)
    table = pd.DataFrame(np.column_stack([X, y]), columns=list("abcy"))
    if counts:
        table[:] = np.random.default_rng(seed).poisson(0.4, table.shape)
    table.assign(site=site).sort_values("site").to_csv(
        path := tmp_path_factory.getbasetemp() / "honest.csv", index=False
    )
    assert len(read_table(path, target="y", environment="site")) == len(table)


def test_a_constant_response_is_named(clinic):
    with pytest.raises(InputError, match="y is 7 in every row"):
        in_python(clinic.assign(y=7.0))


@pytest.mark.parametrize("ending", ["csv", "parquet"])
@pytest.mark.parametrize("wide", [False, True])
def test_predict_marks_every_far_row(ending, wide, clinic, cli, tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "_BATCH_CELLS", 1)
    if wide:
        clinic = clinic.join(pd.DataFrame(np.random.default_rng(0).normal(size=(360, 400))).add_prefix("g"))
    model = DRIG(1, alpha=1).fit(clinic.drop(columns=["site", "y"]), clinic.y, environment=clinic.site)
    save(model, tmp_path / "m")
    new, out = pd.concat([clinic] * 8, ignore_index=True), tmp_path / f"out.{ending}"

    def predict():
        new.to_parquet(tmp_path / "new.parquet")
        cli("predict", tmp_path / "m", tmp_path / "new.parquet", "--output", out)
        return getattr(pd, f"read_{ending}")(out)

    assert list(predict().columns) == ["prediction"]
    new.loc[1500, ["a", "glucose"]], new.loc[2800, "pressure"] = [-999, 120], -9
    written = predict()
    assert written["far_values"].dropna().to_dict() == {1500: "a, glucose", 2800: "pressure"}
    assert "in 2 rows" in cli.stderr
    assert_allclose(written["prediction"], model.predict(new))


def test_a_model_remembers_its_layer_and_its_codes(clinic, cli, tmp_path):
    anndata = pytest.importorskip("anndata")
    genes, obs = clinic[["a", "glucose", "y"]].rename(index=str), clinic[["site"]].rename(index=str)
    logs = 2 * genes.mask(np.arange(360)[:, None] == [5, -1, -1], -499.5)
    anndata.AnnData(genes, obs, layers={"logs": logs.to_numpy()}).write_h5ad(path := tmp_path / "in.h5ad")
    cli("fit", path, *ROLES, "--layer", "logs", "--missing", -999, "--drop-missing", "--output", tmp_path / "m")
    cli("predict", tmp_path / "m", path, "--drop-missing", "--output", tmp_path / "out.csv")
    expected = np.where(logs.a == -999, np.nan, load(tmp_path / "m").predict(logs))
    assert_allclose(pd.read_csv(tmp_path / "out.csv")["prediction"], expected)

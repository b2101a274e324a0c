"""Gaps in the predictors, columns that a file lacks, and targets that are no numbers."""

import numpy as np
import pandas as pd
import pytest

from causalshift import InputError, read_table
from causalshift.tables import delimited, parquet
from causalshift.tables.source import Dialect
from causalshift.tables.target import target_values

ROLES = {"target": "y", "environment": "site", "keep_missing": True}


@pytest.fixture
def clinic(frame):
    return frame.assign(pain=np.resize(["none", "mild", "severe"], len(frame))).rename(columns={"a": "cholesterol"})


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(delimited, "_PIECE_BYTES", 1)
    monkeypatch.setattr(parquet, "_BATCH_CELLS", 1)


@pytest.mark.parametrize("ending", ["csv", "parquet"])
@pytest.mark.parametrize("lacking", ["empty", "absent"])
@pytest.mark.parametrize("order", [1, -1])
def test_a_file_without_some_columns(ending, lacking, order, clinic, tmp_path):
    first = (
        clinic[:150].assign(pain=np.nan, b=np.nan) if lacking == "empty" else clinic[:150].drop(columns=["pain", "b"])
    )
    paths = [tmp_path / f"{name}.{ending}" for name in "ab"]
    for part, path in zip([first, clinic[150:]], paths, strict=True):
        getattr(part, f"to_{ending}")(path, index=False)
    table = read_table(paths[::order], **ROLES)
    assert table.attrs["missing"] == {"pain": 150, "b": 150}
    assert list(table.pain.cat.categories) == ["mild", "none", "severe"]
    assert table.b.sum() == pytest.approx(clinic.b[150:].sum())
    assert "pain" not in read_table(paths[::order], exclude=["pain"], **ROLES)
    assert read_table(paths[::order], features=["pain", "c", "d"], **ROLES).shape[1] == 5
    with pytest.raises(InputError, match="no column 'pian'"):
        read_table(paths[::order], exclude=["pian"], **ROLES)


def test_a_renamed_column_is_no_gap(clinic, tmp_path):
    clinic[:150].to_csv(tmp_path / "a.csv", index=False)
    clinic[150:].rename(columns={"cholesterol": "chol"}).to_csv(tmp_path / "b.csv", index=False)
    with pytest.raises(InputError, match=r"no column 'chol', but has 'cholesterol'"):
        read_table(tmp_path / "*.csv", **ROLES)


def test_kinds_are_judged_where_there_are_values(clinic, tmp_path, small_batches):
    clinic = pd.concat([clinic] * 10, ignore_index=True)
    clinic.assign(pain=clinic.pain.where(clinic.index >= 8000)).to_csv(tmp_path / "a.csv", index=False, na_rep="NA")
    assert read_table(tmp_path / "a.csv", **ROLES).attrs["missing"] == {"pain": 8000}


def test_na_stays_a_label_among_codes(clinic, tmp_path):
    clinic = clinic.assign(region=np.resize(["NA", "EU", "APAC"], 900), smoker=np.resize(["NA", "YES", "NO", "?"], 900))
    clinic.to_csv(tmp_path / "a.csv", index=False)
    assert read_table(tmp_path / "a.csv", **ROLES).attrs["missing"] == {"smoker": 450}
    assert read_table(tmp_path / "a.csv", exact_labels=True, **ROLES).attrs["missing"] == {}


def test_a_text_target(clinic, tmp_path):
    clinic.to_csv(tmp_path / "a.csv", index=False)
    assert list(read_table(tmp_path / "a.csv", target="pain").pain) == list(clinic.pain)
    clinic.loc[7, "pain"] = "NA"
    clinic.to_csv(tmp_path / "a.csv", index=False)
    with pytest.raises(InputError, match="row 9, column 'pain': the value is missing"):
        read_table(tmp_path / "a.csv", target="pain", keep_missing=True)


@pytest.mark.parametrize(("last", "count"), [(1, 2), (2, 3)])
def test_the_last_batch_counts_for_the_target(last, count, tmp_path, small_batches):
    pd.DataFrame({"y": [0] * 3000 + [1] * 3000 + [last]}).to_parquet(tmp_path / "a.parquet")
    assert len(target_values(tmp_path / "a.parquet", "y", Dialect(), ()).numbers) == count

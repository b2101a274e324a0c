"""Files as users save them give the plain file's result."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from causalshift import load, read_table

FIT = ("--target", "y", "--environment", "site", "--method", "anchor", "--gamma", "1")


@pytest.fixture
def visits():
    rng = np.random.default_rng(0)
    x = rng.normal(size=90).round(3)
    return pd.DataFrame({"site": ["north", "south", "west"] * 30, "x": x, "y": (x + rng.normal(size=90)).round(3)})


def test_a_codebook_sheet_that_names_the_target(cli, visits, tmp_path):
    visits["y"] = np.where(visits["y"] > 0, "died", "lived")
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        pd.DataFrame({"y": [1, 2], "meaning": ["first", "second"]}).to_excel(book, sheet_name="codes", index=False)
        visits.to_excel(book, sheet_name="data", index=False)
    cli("fit", tmp_path / "a.xlsx", *FIT, "--output", tmp_path / "model")
    assert list(load(tmp_path / "model").classes_) == ["died", "lived"]


def test_long_identifiers_of_a_workbook_are_kept_whole(cli, visits, tmp_path):
    visits.to_csv(tmp_path / "a.csv", index=False)
    cli("fit", tmp_path / "a.csv", *FIT, "--output", tmp_path / "model")
    visits.assign(id=123456789012 + np.arange(90)).to_excel(tmp_path / "new.xlsx", index=False)
    cli("predict", tmp_path / "model", tmp_path / "new.xlsx", "--keep", "id", "--output", tmp_path / "out.csv")
    assert pd.read_csv(tmp_path / "out.csv", dtype=str)["id"][1] == "123456789013"


def test_files_from_a_glob(visits, tmp_path):
    for site, rows in visits.groupby("site"):
        rows.to_csv(tmp_path / f"{site}.csv", index=False)
    read = read_table(tmp_path.glob("*.csv"), target="y", environment="site")
    assert_allclose(np.sort(read["y"]), np.sort(visits["y"]))

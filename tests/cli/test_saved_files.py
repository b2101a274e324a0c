"""Files as users save them give the plain file's result."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from causalshift import InputError, load, read_table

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


@pytest.mark.parametrize("ending", ["csv", "parquet", "xlsx"])
@pytest.mark.parametrize(
    ("period", "first", "count"), [("week", "2023-12-25", 14), ("month", "2023-12", 4), ("quarter", "2023Q4", 2)]
)
def test_dates_are_grouped_into_periods(period, first, count, ending, cli, visits, tmp_path):
    dated, path = visits.assign(day=pd.date_range("2023-12-31 08:00", periods=90)), tmp_path / f"a.{ending}"
    getattr(dated, "to_excel" if ending == "xlsx" else f"to_{ending}")(path, index=False)
    cli("fit", path, *FIT[:3], f"day:{period}", *FIT[4:], "--output", tmp_path / "model")
    environments = load(tmp_path / "model").environments_
    assert (len(environments), environments[first]) == (count, 1)
    assert first in cli("evaluate", tmp_path / "model", path)


def test_dates_with_the_day_first_are_not_guessed(visits, tmp_path):
    visits.assign(day="01/02/2024").to_csv(tmp_path / "a.csv", index=False)
    with pytest.raises(InputError, match="year first"):
        read_table(tmp_path / "a.csv", target="y", environment="day:month")


def test_an_effect_on_three_labels_is_refused_with_the_remedy(cli, visits, tmp_path):
    visits.assign(y=np.resize(["yes", "no", "unsure"], len(visits))).to_csv(tmp_path / "a.csv", index=False)
    options = ("--target", "y", "--method", "iv", "--instruments", "site")
    assert "labels into two" in cli("fit", tmp_path / "a.csv", *options, status=2)

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

from causalshift import InputError, load, read_table

ROLES = ("--target", "y", "--environment", "site")
SEASON = ["Oct", "Nov", "Dec", "Jan", "Feb", "Mar"]


@pytest.fixture
def frame(frame):
    return frame.sort_values("site", ignore_index=True)


def read(path, **options):
    return read_table(path, **{"target": "y", "environment": "site"} | options)


def months(frame, categories):
    return frame.assign(site=pd.Categorical.from_codes(frame.site.str[1].astype(int), categories, ordered=True))


@pytest.mark.parametrize("form", ["%d/%m/%Y", "%m/%d/%Y %H:%M", "%d.%m.%Y", "%b %Y", "%d-%b-%y"])
def test_months_of_dates_in_any_format(form, frame, tmp_path):
    days = pd.to_datetime(np.repeat(["2020-01-02", "2020-03-04", "2020-12-25"], 300))
    table = frame.assign(day=days.strftime(form)).drop(columns="site")
    table[:600].to_csv(tmp_path / "a.csv", index=False)  # only the second file tells the day from the month
    table[600:].to_csv(tmp_path / "b.csv", index=False)
    assert read(tmp_path / "*.csv", environment="day:month")["day:month"].tolist() == days.strftime("%Y-%m").tolist()


@pytest.mark.parametrize(
    ("days", "period", "message"),
    [
        (["01/02/2020", "03/04/2020"], "month", "1 February 2020 or 2 January 2020.*year first"),
        (["13/02/2020", "02/13/2020"], "month", "cannot be put in a month"),
        (["13/02/2020", "unknown"], "month", "'unknown'"),
        (["Jan 2020", "Feb 2020"], "week", "cannot be put in a week"),
    ],
)
def test_dates_without_a_certain_period_are_refused(days, period, message, frame, tmp_path):
    frame.assign(day=days * 450).to_csv(tmp_path / "t.csv", index=False)
    with pytest.raises(InputError, match=message):
        read(tmp_path / "t.csv", environment=f"day:{period}")


def test_commands_follow_written_dates_and_predict_needs_none(frame, cli, tmp_path):
    days = pd.date_range("2020-10-20", periods=6, freq="30D")
    table = frame.assign(day=days.strftime("%d/%m/%Y").repeat(150)).drop(columns="site")
    table.to_csv(tmp_path / "t.csv", index=False)
    for environment, latest in (("day", "19/03/2021"), ("day:month", "2021-03")):
        cli("fit", tmp_path / "t.csv", "--target", "y", "--environment", environment, "--output", tmp_path / "m")
        held_out = load(tmp_path / "m").coverage_.index
        assert len(held_out) == 3
        assert latest in held_out
    table[:2].assign(day="01/04/2021").to_csv(tmp_path / "new.csv", index=False)
    cli("predict", tmp_path / "m", tmp_path / "new.csv", "--output", tmp_path / "p.csv")
    assert pd.read_csv(tmp_path / "p.csv").prediction.tolist() == pytest.approx(load(tmp_path / "m").predict(table[:2]))


def test_dotted_dates_are_categories(frame, tmp_path):
    frame.assign(visit=["05.01.2021", "22.01.2021", "08.02.2021"] * 300).to_csv(tmp_path / "t.csv", index=False)
    assert read(tmp_path / "t.csv").visit.nunique() == 3


def test_a_declared_order_survives_parquet(frame, cli, tmp_path):
    table = months(frame, SEASON).sample(frac=1, random_state=0)
    table[:400].to_parquet(tmp_path / "a.parquet", row_group_size=7)
    table[400:].to_parquet(tmp_path / "b.parquet")
    assert read(tmp_path / "*.parquet").site.dtype == table.site.dtype
    cli("fit", tmp_path / "*.parquet", *ROLES, "--ordered", "--output", tmp_path / "m")
    assert set(load(tmp_path / "m").coverage_.index) == {"Jan", "Feb", "Mar"}


def test_files_that_declare_different_orders_have_none(frame, tmp_path):
    months(frame, SEASON).to_parquet(tmp_path / "a.parquet")
    months(frame, SEASON[::-1]).to_parquet(tmp_path / "b.parquet")
    months(frame, SEASON).to_csv(tmp_path / "c.csv", index=False)
    site = read(tmp_path / "*.*", trust_values=True).site
    assert not site.cat.ordered
    assert site.tolist() == np.repeat(SEASON + SEASON[::-1] + SEASON, 150).tolist()


@pytest.mark.parametrize("partitions", [None, ["site"]])
def test_an_order_that_parquet_lost_is_not_guessed(partitions, frame, cli, tmp_path):
    months(frame, [10, 11, 12, 1, 2, 3]).to_parquet(tmp_path / "lost.parquet", partition_cols=partitions)
    assert "rename_categories(str)" in cli("fit", tmp_path / "lost.parquet", *ROLES, "--ordered", status=2)
    months(frame, range(2018, 2024)).to_parquet(tmp_path / "rising.parquet", partition_cols=partitions)
    cli("fit", tmp_path / "rising.parquet", *ROLES, "--ordered")


def test_a_folder_of_days_keeps_their_time_zone(frame, tmp_path):
    days = pd.date_range("2020-01-01", periods=2, freq="MS", tz="Europe/Berlin")
    frame.assign(day=days.repeat(450)).to_parquet(tmp_path / "days", partition_cols=["day"])
    assert read(tmp_path / "days", environment="day:month")["day:month"].unique().tolist() == ["2020-01", "2020-02"]


def write_with(column, frame, path):
    parquet.write_table(pa.Table.from_pandas(frame).append_column("k", column), path)
    return path


@pytest.mark.parametrize(
    "column",
    [
        pa.array([None, "u", "v"] * 300, pa.string_view()),
        pa.array([None, "1.5", "2"] * 300, pa.string_view()),
        pa.array(np.array([np.nan, 1.5, 2] * 300, np.float16), from_pandas=True),
    ],
    ids=["labels", "numbers", "half precision"],
)
def test_a_null_is_a_gap_in_every_parquet_type(column, frame, tmp_path):
    found = read(write_with(column, frame, tmp_path / "t.parquet"), keep_missing=True).k
    assert found.isna().tolist() == [True, False, False] * 300
    assert found.nunique() == 2


@pytest.mark.parametrize("cell", [[1.0], {"x": 1}])
@pytest.mark.parametrize("options", [{}, {"categorical": ["k"]}, {"environment": "k"}, {"environment": "k:month"}])
def test_a_nested_column_is_refused_by_name(cell, options, frame, tmp_path):
    with pytest.raises(InputError, match="column 'k': the column's type is"):
        read(write_with(pa.array([None] + [cell] * 899), frame, tmp_path / "t.parquet"), **options)


@pytest.mark.parametrize("ending", ["xlsx", "csv"])
@pytest.mark.parametrize("column", ["a", "kind"])
def test_a_failed_formula_is_no_gap_and_no_label(column, ending, frame, tmp_path):
    table, path = frame[::15].assign(kind=["u", "v"] * 30).astype({column: object}), tmp_path / f"t.{ending}"
    table.loc[15, column], table.loc[30, column] = "#N/A", "#DIV/0!"
    (table.to_csv if ending == "csv" else table.to_excel)(path, index=False)
    with pytest.raises(InputError, match=f"row 4, column '{column}': '#DIV/0!'"):
        read(path, keep_missing=True)
    assert read(path, keep_missing=True, missing="#DIV/0!").attrs["missing"] == {column: 2}


def test_predict_tells_a_row_of_units_from_a_row_of_gaps(frame, cli, tmp_path):
    frame.to_csv(tmp_path / "t.csv", index=False)
    options = ["--features", "a,b", "--method", "boosted", "--gamma", "1", "--n-estimators", "5"]
    cli("fit", tmp_path / "t.csv", *ROLES, *options, "--output", tmp_path / "m")
    command = ("predict", tmp_path / "m", tmp_path / "new.csv", "--output", tmp_path / "p.csv")
    for units in (",-,-", "-,-,-", ",kg,-", ",[-],[-]"):
        (tmp_path / "new.csv").write_text(f"site,a,b\n{units}\nE,1.5,2.5\n")
        error = cli(*command, status=2)
        assert "row 2" in error
        assert "row of units" in error
    (tmp_path / "new.csv").write_text("site,a,b\nE,-,-\nE,1.5,2.5\n")
    cli(*command)
    assert len(pd.read_csv(tmp_path / "p.csv")) == 2


def test_a_short_first_file_does_not_decide_a_columns_kind(frame, tmp_path):
    frame["town"] = [f"town{i % 50}" for i in frame.index]
    frame["answer"] = ["true", "false"] * 30 + ["true", "false", "unsure"] * 280
    frame[:60].to_csv(tmp_path / "a.csv", index=False)
    frame[60:].to_csv(tmp_path / "b.csv", index=False)
    assert read(tmp_path / "*.csv")[["town", "answer"]].nunique().tolist() == [50, 3]


@pytest.mark.parametrize("negative", ["(1.5)", "1.5-"])
def test_an_accountants_negatives_are_not_called_units(negative, tmp_path):
    (tmp_path / "t.csv").write_text(f"site,a,y\nA,1,2\nA,{negative},{negative}\nB,3,4\nB,5,7\n")
    with pytest.raises(InputError, match=r"row 3.*is not a number"):
        read(tmp_path / "t.csv")

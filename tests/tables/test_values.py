"""One value has one meaning, in every file format and in a frame."""

import datetime
from dataclasses import replace
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import causalshift
from causalshift import AnchorRegression, InputError, load, read_table
from causalshift.base.labels import find_label, label_text
from causalshift.data.inputs import to_matrix
from causalshift.tables.convert import infer_kind
from causalshift.tables.numbers import BadCell, Notation, to_numbers

FORMATS = ("csv", "tsv", "parquet", "xlsx")
DAYS = ("2020-01-01", "2020-01-02", "2020-01-03")
# Three values of each type, and the labels that they stand for.
GROUPS = {
    "text": (pd.Series(["01", "north", "1.10"]), ("01", "north", "1.10")),
    "integers": (pd.Series([1, 2, 10]), ("1", "2", "10")),
    "floats": (pd.Series([1.0, 2.5, 1e-5]), ("1", "2.5", "0.00001")),
    "float32": (pd.Series([0.1, 2, 1000.1], dtype="float32"), ("0.1", "2", "1000.1")),
    "decimals": (pd.Series([Decimal("1.00"), Decimal("2.25"), Decimal("30.00")]), ("1", "2.25", "30")),
    "booleans": (pd.Series([True, False, True]), ("True", "False")),
    "dates": (pd.Series([datetime.date(2020, 1, day) for day in (1, 2, 3)]), DAYS),
    "seconds": (pd.Series(pd.to_datetime(DAYS).as_unit("s")), DAYS),
    "zoned": (pd.Series(pd.to_datetime(DAYS).tz_localize("Asia/Tokyo")), DAYS),
    "hours": (pd.Series(pd.to_datetime(DAYS) + pd.Timedelta("8h")), tuple(f"{day}T08:00:00" for day in DAYS)),
    "periods": (pd.Series(pd.period_range("2020-01", periods=3, freq="M")), ("2020-01", "2020-02", "2020-03")),
}


def make_table(site="text", ward="text", seed=0):
    rng = np.random.default_rng(seed)
    sites, wards = np.arange(60) % 3, rng.permutation(60) % 3
    table = pd.DataFrame({"site": GROUPS[site][0].array.take(sites), "ward": GROUPS[ward][0].array.take(wards)})
    table = table.assign(dose=rng.normal(sites).round(3), smoker=rng.random(60) < 0.5)
    return table.assign(y=rng.normal(table.dose + wards + 2 * table.smoker).round(3))


def save(table, path):
    if path.suffix == ".parquet":
        table.to_parquet(path)
    elif path.suffix == ".xlsx":  # a workbook holds neither time zones nor periods
        table = table.assign(**{name: table[name].dt.tz_localize(None) for name in table.select_dtypes("datetimetz")})
        periods = [name for name in table if isinstance(table[name].dtype, pd.PeriodDtype)]
        table.astype(dict.fromkeys(periods, str)).to_excel(path, index=False)
    else:
        table.to_csv(path, index=False, sep="\t" if path.suffix == ".tsv" else ",")
    return path


def read(path, **options):
    return read_table(path, target="y", environment="site", **options)


def fit(table):
    return AnchorRegression(2).fit(table[["ward", "dose", "smoker"]], table.y, environment=table.site)


@settings(max_examples=40)
@given(
    site=st.sampled_from(list(GROUPS)),
    ward=st.sampled_from(list(GROUPS)),
    formats=st.permutations(FORMATS),
    seed=st.integers(0, 1000),
)
def test_any_two_formats_give_one_model(site, ward, formats, seed, tmp_path_factory):
    table, folder = make_table(site, ward, seed), tmp_path_factory.mktemp("formats")
    paths = [save(table, folder / f"table.{ending}") for ending in formats[:2]]
    tables = [read(path, categorical="ward") for path in paths]
    models = [fit(each) for each in tables]
    assert models[0].columns_ == models[1].columns_
    assert set(models[0].environments_) == set(models[1].environments_) == set(GROUPS[site][1])
    in_python = fit(table.astype({"ward": "category"}))
    for model in (*models, in_python):
        assert set(model.columns_.features.levels[0]) == set(GROUPS[ward][1])
        for rows in (*tables, table):
            assert_allclose(model.predict(rows), in_python.predict(table), atol=1e-9)
    assert set(read(paths, categorical="ward").site) == set(GROUPS[site][1])


@pytest.mark.parametrize("ending", FORMATS)
def test_the_command_line_finds_a_date_and_predicts_from_any_format(ending, cli, tmp_path):
    table = make_table("zoned", "dates")
    train, model = save(table, tmp_path / f"train.{ending}"), tmp_path / "model.safetensors"
    roles = ("--target", "y", "--environment", "site", "--reference", "2020-01-02")
    cli("fit", train, *roles, "--method", "drig", "--gamma", 1, "--output", model)
    expected = load(model).predict(table)
    for other in FORMATS:
        cli("predict", model, save(table, tmp_path / f"new.{other}"), "--output", tmp_path / "out.csv")
        assert_allclose(pd.read_csv(tmp_path / "out.csv").prediction, expected)


@pytest.mark.parametrize(
    ("label", "spellings"),
    [
        ("1", [1, 1.0, "1.0", " 1.00", np.float32(1), Decimal("1.0")]),
        ("0", [-0.0, "-0.0"]),
        ("100000", ["1e+05", 1e5]),
        ("0.1", [np.float32(0.1), "0.10000000149011612", "0.100000001490116", Decimal("0.10")]),
        ("True", [True, np.True_, "TRUE", "true"]),
        ("2020-01-01", ["2020/01/01", "2020-01-01 00:00:00.000000000Z", "2020-01-01T00:00+09:00"]),
        ("2020-01-01T08:30:00.5", ["2020-01-01 8:30:00.500+0100", np.datetime64("2020-01-01T08:30:00.500000")]),
        *((text, [text]) for text in ("01", "1.10", "01.0", "1E5", "2020/21/22", "0.1234567890123", "NA", "T")),
    ],
)
def test_spellings_of_one_label(label, spellings):
    assert {label_text(each) for each in spellings} == {label}
    assert {find_label(each, ["other", label], "reference") for each in spellings} == {1}


def test_a_named_label_is_found_among_numbers_but_a_code_is_not():
    assert find_label("2.0", (1, 2), "reference") == 1
    assert find_label("TRUE", (False, True), "reference") == 1
    for wanted in ("01", "1.10"):
        with pytest.raises(InputError, match="not among"):
            find_label(wanted, ("1", "1.1"), "reference")


@pytest.mark.parametrize(
    ("levels", "values"),
    [
        (("1.0", "2.0"), ["2", "1"]),
        (("FALSE", "TRUE"), [True, False]),
        (("false", "true"), ["True", "False"]),
        (("1,5", "2,0"), ["2", "1.5"]),
        (("0.10000000149011612", "2"), ["2", "0.1"]),
        (("2020-01-01 00:00:00.000000000+0100", "2020-01-02 00:00:00.000000000+0100"), [DAYS[1], DAYS[0]]),
    ],
)
def test_levels_that_an_earlier_version_spelt_are_matched(levels, values):
    _, schema = to_matrix(pd.DataFrame({"ward": ["a", "b"]}), "X")
    matrix, _ = to_matrix(pd.DataFrame({"ward": values}), "X", replace(schema, levels=(levels,)))
    assert_array_equal(matrix.take(), [[0, 1], [1, 0]])


def test_saving_respells_no_column_name(tmp_path):
    table = make_table().rename(columns={"dose": "1.0", "smoker": "TRUE"})
    model = AnchorRegression(2).fit(table[["1.0", "TRUE"]], table.y, environment=table.site)
    causalshift.save(model, tmp_path / "model.safetensors")
    assert_array_equal(load(tmp_path / "model.safetensors").predict(table), model.predict(table))


def test_labels_with_a_decimal_comma(tmp_path):
    make_table("floats").replace(1e-5, 3).to_csv(tmp_path / "a.csv", sep=";", decimal=",", index=False)
    assert set(read(tmp_path / "a.csv", categorical="ward").site) == {"1", "2.5", "3"}


def test_codes_that_lost_their_zeros_in_one_file_are_refused(tmp_path):
    table = make_table("integers", "dates")
    padded = table.assign(site=table.site.map("{:02}".format))
    paths = [save(padded, tmp_path / "a.csv"), save(table, tmp_path / "b.parquet")]
    with pytest.raises(InputError, match=r"'2' where .*a\.csv has '02'"):
        read(paths)
    assert read(paths, exact_labels=True).site.nunique() == 5


def test_truth_values_are_numbers_but_do_not_mix_with_them():
    point = Notation(".")
    assert_array_equal(to_numbers(pa.array(["TRUE", "false", " True", "NA"]), point), [1, 0, 1, np.nan])
    for cells in (["TRUE", "FALSE", "maybe"], ["1.5", "2", "TRUE"]):
        with pytest.raises(BadCell) as caught:
            to_numbers(pa.array(cells), point)
        assert caught.value.index == 2
    assert infer_kind("smoker", pa.array(["true", "false", "maybe"]), 1, ()) == "label"


@pytest.mark.parametrize(
    "column",
    [
        pa.array(["1.5", "-999.0", "-99.9"]),
        pa.array(["1,5", " Unknown", "-999,0"]),
        pa.array([1.5, -999, -99.9], pa.float32()),
        pa.array([1.5, -999, -99.9]).dictionary_encode(),
    ],
)
def test_missing_codes_among_numbers(column):
    assert_array_equal(to_numbers(column, Notation("."), ("-999", "-99.9", "unknown")), [1.5, np.nan, np.nan])


def test_missing_codes_do_not_make_a_category():
    column = pa.array(["unknown", "refused", "unknown", "1.5"])
    assert infer_kind("dose", column, 1, ("unknown", "refused")) == "number"


@pytest.mark.parametrize("ending", FORMATS)
def test_missing_codes_among_labels(ending, tmp_path):
    table = make_table("floats")
    path = save(table.assign(site=table.site.replace(2.5, -999.0)), tmp_path / f"a.{ending}")
    kept = read(path, categorical="ward", missing=["-999", "north"], drop_missing=True)
    assert_allclose(kept.y, table.y[(table.site != 2.5) & (table.ward != "north")])


@pytest.mark.parametrize("count", [3, 20])
@pytest.mark.parametrize("form", ["{}%", "{},5 %", "${}", "-${}.50", "{} mg", "{}kg", "€{},200", "{} EUR", "{} mg/dL"])
def test_amounts_are_no_categories(form, count, tmp_path):
    table = make_table().assign(ward=[form.format(1 + i % count) for i in range(60)])
    path = save(table, tmp_path / "a.csv")
    for attempt in (lambda: fit(table), lambda: read(path)):
        with pytest.raises(InputError, match=r"'ward' holds amounts.*--categorical"):
            attempt()
    for declared in (table.astype({"ward": "category"}), read(path, categorical="ward")):
        assert len(fit(declared).columns_.features.levels[0]) == count


@pytest.mark.parametrize(
    "values", [[f"<{i}" for i in range(10)], [f"{i} sheep" for i in range(10)], ["<5", "<5", "<5", "<1", "7"]]
)
def test_bounds_and_unknown_units_are_no_categories(values):
    with pytest.raises(InputError, match="'ward' holds amounts"):
        fit(make_table().assign(ward=np.resize(values, 60)))


@pytest.mark.parametrize(
    "values",
    [
        ["1-9km/h", "10-24", "25-39", "55+"],
        ["1st", "2nd", "3rd", *(f"{i}th" for i in range(4, 16))],
        [f"{year}s" for year in range(1900, 2020, 10)],
        ["<5 mg", "5-10 mg", ">10 mg"],
        ["0%", "1-10%", ">10%"],
        ["<5", ">=5"],
        ["A1", "A2", "B1"],
        ["2WD", "4WD"],
        ["3G", "4G", "5G"],
    ],
)
def test_groups_with_digits_stay_categories(values, tmp_path):
    table = make_table().assign(ward=np.resize(values, 60))
    for rows in (table, read(save(table, tmp_path / "a.csv"))):
        assert set(fit(rows).columns_.features.levels[0]) == set(values)

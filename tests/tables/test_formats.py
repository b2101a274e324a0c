"""What is particular to each file format: quotes, merged cells, partitions, and the layouts of AnnData."""

import csv
import datetime
import io
import uuid
from collections import Counter
from contextlib import suppress
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pyarrow import parquet
from scipy import sparse

from causalshift import InputError, read_table
from causalshift.tables import delimited, quotes
from causalshift.tables.formats import Part, opened, split_part, whole_parts
from causalshift.tables.source import Dialect, NoRows

ROLES = {"target": "y", "environment": "site"}


def columns_of(path):
    with opened(Part(path), (), Dialect()) as source:
        return dict(zip(source.names, next(source.pieces(range(len(source.names))))().columns, strict=True))


def write_notes(path, notes, rows=3000, end="\n"):
    """Write a table in which y is the number of the row, if no note spans lines."""
    lines = [f"s{row % 3},{row % 7},{row},{notes.get(row, 'fine')}" for row in range(2, rows + 2)]
    path.write_bytes(end.join(["site,a,y,note", *lines]).encode())
    return path


@pytest.fixture(params=[2**23, 1], ids=["one piece", "many pieces"])
def any_pieces(request, monkeypatch):
    monkeypatch.setattr(delimited, "_PIECE_BYTES", request.param)


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    "notes",
    [
        {2: '"open'},
        {201: '"open'},
        {3001: '"open'},
        {201: '"open', 900: '"open again'},
        {201: '"open', 202: 'shut"'},
        {201: '"open', 2900: '5" pipe'},
        {201: '"', 202: '"'},
        {201: '"open', 205: '"whole"'},
        {201: '"open', 205: '""'},
    ],
)
def test_stray_quotes_are_refused_with_their_row(notes, end, any_pieces, tmp_path):
    with pytest.raises(InputError, match=f"row {min(notes)}: the quote"):
        read_table(write_notes(tmp_path / "a.csv", notes, end=end), exclude="note", **ROLES)


@pytest.mark.parametrize(
    ("text", "row"),
    [
        ('site,a,y,"note\ns,1,2,x\ns,2,3,x\n', 1),
        ('site,a,y\ns,1,2\n"s,2,3\ns,3,4\n', 3),
        ('site,a,y\ns,1,2\ns,2,"3\n', 3),
    ],
)
def test_an_unclosed_quote_in_any_place(text, row, tmp_path):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(InputError, match=f"row {row}: the quote"):
        read_table(tmp_path / "a.csv", features="a", **ROLES)


def test_predict_refuses_an_unclosed_quote(frame, cli, tmp_path):
    data, model = tmp_path / "a.csv", tmp_path / "m"
    frame.to_csv(data, index=False)
    cli("fit", data, "--target", "y", "--environment", "site", "--features", "a", "--output", model)
    data.write_text('a,note\n1,x\n2,"open\n3,x\n')
    assert "row 3" in cli("predict", model, data, "--output", tmp_path / "out.csv", status=2)


@pytest.mark.parametrize("note", ['"one\ntwo"', '"12 High St\nFlat 1, Bern, BE, CH"', '"say ""hi""\n\n""ho"",\n"'])
def test_bare_quotes_beside_quoted_line_breaks(note, any_pieces, tmp_path):
    notes = {row: note if row % 50 else '5" pipe' for row in range(2, 3002)}
    path = write_notes(tmp_path / "a.csv", notes)
    assert list(read_table(path, exclude="note", **ROLES)["y"]) == list(range(2, 3002))
    text = path.read_text()
    path.write_text(text + "\ns1,oops,1,x\n")
    with pytest.raises(InputError, match=f"row {len(text.splitlines()) + 1}, column 'a'"):
        read_table(path, exclude="note", **ROLES)


@given(st.text(alphabet='",\na', max_size=30), st.integers(1, 40))
def test_quoted_stretches_are_those_of_the_csv_module(text, tail):
    last_row = list(csv.reader(io.StringIO(text + "\nend")))[-1]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(quotes, "_TAIL_BYTES", tail)
        assert quotes.ends_inside_quotes(text.encode(), ",") == (last_row != ["end"])


def write_workbook(path, rows, merges=()):
    """Write rows from cell B2 on."""
    book = openpyxl.Workbook()
    for row in [[], *rows]:
        book.active.append([None, *row])
    for cells in merges:
        book.active.merge_cells(cells)
    book.save(path)
    return path


@pytest.mark.parametrize("decimal", [None, ".", ","])
@pytest.mark.parametrize("gap", [None, " ", "NA", "#N/A"])
def test_numeric_cells_stay_numbers(gap, decimal, tmp_path):
    values = [1.234, -12.5, 1e-7, 2000]
    rows = [["site", "a", "y"], *(["s", value, value] for value in values), ["s", gap, gap]]
    table = read_table(write_workbook(tmp_path / "a.xlsx", rows), drop_missing=True, decimal=decimal, **ROLES)
    assert list(table["a"]) == list(table["y"]) == values


def test_the_decimal_mark_is_for_text_cells_alone(tmp_path):
    rows = [["site", "y"], [1.125, 1.125], ["north", "1,5"], [2, "1.125"]]
    table = read_table(write_workbook(tmp_path / "a.xlsx", rows), decimal=",", **ROLES)
    assert table.to_dict("list") == {"y": [1.125, 1.5, 1125], "site": ["1.125", "north", "2"]}


def test_workbook_cells_keep_their_types(tmp_path):
    rows = [["flag", "day"], [True, datetime.date(2020, 1, 1)], [None, datetime.datetime(2020, 1, 1, 8, 30)]]
    columns = columns_of(write_workbook(tmp_path / "a.xlsx", rows))
    assert columns["flag"].to_pylist() == [True, None]
    assert columns["day"].to_pylist() == ["2020-01-01", "2020-01-01T08:30:00"]


def test_merged_cells_are_labels_but_no_measurements(tmp_path):
    rows = [["site", "ward", "y"], ["north", 7, 1], [None, None, 2], [2020, 8, 3], [None, 7, 5]]
    path = write_workbook(tmp_path / "a.xlsx", rows, ["B3:B4", "B5:B6", "C3:C4"])
    table = read_table(path, categorical="ward", **ROLES)
    assert list(table["site"]) == ["north", "north", "2020", "2020"]
    assert list(table["ward"]) == ["7", "7", "8", "7"]
    with pytest.raises(InputError, match=r"row 4, column 'ward'.*merged"):
        read_table(path, drop_missing=True, **ROLES)


def test_partitioned_folders(frame, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folder = Path("run=1", "table")
    frame = frame.assign(site=frame.site + " a/b", dose=frame.index % 2 * 10)
    frame.to_parquet(folder, partition_cols=["site", "dose"], index=False)
    for name in ("_SUCCESS", ".part-0.parquet.crc", "_temporary/0.parquet"):
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text("no table")
    first = min(folder.glob("site=*/*/*.parquet"))
    parquet.write_table(parquet.read_schema(first).empty_table(), first.with_name("0.parquet"))
    first.rename(first.with_name("000000_0"))

    table = read_table(folder, **ROLES).astype({"site": str}).sort_values("y", ignore_index=True)
    expected = frame.sort_values("y", ignore_index=True)
    pd.testing.assert_frame_equal(table, expected, check_like=True, check_dtype=False)
    assert set(read_table(folder / "site=*/*/*", **ROLES)) == set(frame) - {"dose"}

    parts = [part for whole in whole_parts(folder) for part in split_part(whole)]
    monkeypatch.chdir(folder)
    doses = []
    for part in parts:
        with suppress(NoRows), opened(part, (), Dialect()) as source:
            assert "dose" not in source.not_predictors
            for piece in source.pieces([source.names.index("dose")]):
                doses += piece().columns[0].to_pylist()
    assert Counter(doses) == Counter(map(str, frame.dose))


def test_a_folder_with_other_files_is_refused(frame, tmp_path):
    frame.to_parquet(tmp_path / "a.parquet")
    frame.to_csv(tmp_path / "b.csv")
    with pytest.raises(InputError, match=r"b\.csv is not Parquet"):
        read_table(tmp_path, **ROLES)


@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_empty_files_among_others(ending, frame, tmp_path):
    for name, rows in {"a": frame[:0], "c": frame, "d": frame[:0]}.items():
        getattr(rows, f"to_{ending}")(tmp_path / f"{name}.{ending}", index=False)
    (tmp_path / f"b.{ending}").touch()
    assert_allclose(read_table(tmp_path / "*", **ROLES)["y"], frame.y)
    with pytest.raises(InputError, match="None of the files has any rows"):
        read_table(tmp_path / f"[abd].{ending}", **ROLES)


def test_bytes_are_read_only_when_named(tmp_path):
    keys = [uuid.UUID(int=2**127 + i) for i in range(2)]
    columns = {"key": pa.array([key.bytes for key in keys], pa.uuid()), "image": [b"\xff", None], "site": [b"n", b"s"]}
    parquet.write_table(pa.table({**columns, "y": [1.0, 2.0]}), tmp_path / "a.parquet")
    assert read_table(tmp_path / "a.parquet", **ROLES).to_dict("list") == {"y": [1, 2], "site": ["n", "s"]}
    assert list(read_table(tmp_path / "a.parquet", environment="key")["key"]) == list(map(str, keys))


def test_pandas_types_in_parquet(tmp_path):
    months = pd.PeriodIndex(["2020-01", None], freq="M")
    pd.DataFrame({"ward": pd.Categorical([3, 1]), "month": months}).to_parquet(tmp_path / "a.parquet")
    columns = columns_of(tmp_path / "a.parquet")
    assert pa.types.is_dictionary(columns["ward"].type)
    assert (columns["ward"].to_pylist(), columns["month"].to_pylist()) == ([3, 1], ["2020-01", None])


@pytest.fixture
def cells(frame):
    anndata = pytest.importorskip("anndata")
    values = frame.drop(columns="site")
    obs = frame[["site"]].astype("category").rename(index=str)
    raw = anndata.AnnData(sparse.csr_matrix(3 * values.to_numpy()), obs, pd.DataFrame(index=values.columns))
    data = anndata.AnnData(values[["a", "y"]].to_numpy(), obs, pd.DataFrame(index=["a", "y"]))
    data.raw = raw
    data.obsm["X_pca"] = values[["b", "c"]].to_numpy()
    data.obsm["scores"] = values[["d"]].rename(index=str)
    return data


@pytest.mark.parametrize("where", ["memory", "file", "backed"])
def test_raw_and_obsm(where, cells, frame, tmp_path):
    cells.write_h5ad(tmp_path / "a.h5ad")
    data = cells if where == "memory" else tmp_path / "a.h5ad"
    if where == "backed":
        data = pytest.importorskip("anndata").read_h5ad(data, backed="r")
    assert_allclose(read_table(data, **ROLES)[["a", "y"]], frame[["a", "y"]])
    assert_allclose(read_table(data, layer="raw", **ROLES)[list("abcdy")], 3 * frame[list("abcdy")])
    assert_allclose(read_table(data, layer="scores", **ROLES)["d"], frame.d)
    for layer in ("X_pca", "obsm/X_pca"):
        table = read_table(data, layer=layer, **ROLES)
        assert list(table.pop("site")) == list(frame.site)
        assert list(table) == ["y", "X_pca_1", "X_pca_2"]
        assert_allclose(table, frame[["y", "b", "c"]])
    with pytest.raises(InputError, match=r"raw.*obsm/X_pca"):
        read_table(data, layer="counts")


def test_a_gene_named_like_an_obs_column(cells, frame):
    cells.obs["a"] = frame.b.to_numpy()
    assert_allclose(read_table(cells, **ROLES)["a"], frame.a)
    assert_allclose(read_table(cells, target="obs/a")[["obs/a", "a"]], frame[["b", "a"]])
    with pytest.raises(InputError, match="both a gene and an obs column named 'a'"):
        read_table(cells, target="a")


def test_the_layout_before_anndata_0_7(tmp_path):
    pytest.importorskip("anndata")
    import h5py

    with h5py.File(tmp_path / "a.h5ad", "w") as file:
        file["X"] = np.array([[1.0, 2.0], [3.0, 5.0]])
        file["obs"] = np.array([(b"c1", 1), (b"c2", 0)], [("index", "S2"), ("site", "i1")])
        file["var"] = np.array([(b"a",), (b"y",)], [("index", "S1")])
        file["uns/site_categories"] = np.array([b"north", b"south"])
    table = read_table(tmp_path / "a.h5ad", **ROLES)
    assert table.to_dict("list") == {"y": [2, 5], "site": ["south", "north"], "a": [1, 3]}

import gzip
import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse

from causalshift import DRIG, InputError, load, read_table
from causalshift.base import limits
from causalshift.cli import fit
from causalshift.tables import delimited

CLEAN = "site,dose,y\nZürich,1.5,2\n01,-0.25,3\n1,1200,4.5\nNA,3e-2,7\n1.10,4,8\n1.1,5,9\n"
GERMAN = CLEAN.replace(",", ";").replace("1.5", "1,5").replace("0.25", "0,25").replace("4.5", "4,5")
LINES = CLEAN.splitlines()


def read(path, content=None, **options):
    if content is not None:
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return read_table(path, **{"target": "y", "environment": "site"} | options)


def check(table):
    assert list(table["site"]) == ["Zürich", "01", "1", "NA", "1.10", "1.1"]
    assert table.drop(columns="site").to_numpy().T.tolist() == [[2, 3, 4.5, 7, 8, 9], [1.5, -0.25, 1200, 0.03, 4, 5]]


VARIANTS = {
    "clean": CLEAN,
    "decimal commas": GERMAN,
    "grouped": GERMAN.replace("1200", "1.200,0"),
    "tabs": CLEAN.replace(",", "\t"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "windows": GERMAN.replace("\n", "\r\n").encode("cp1252"),
    "decomposed accents": CLEAN.replace("ü", "u\u0308"),
    "old mac": CLEAN.replace("\n", "\r"),
    "empty rows": "\n" + CLEAN.replace("\n1,", "\n\n,,\n  \n1,") + "\n\n",
    "title": "Trial of y, 2026,\n\n" + CLEAN,
    "header spelling": CLEAN.replace("site,dose,y", " Site , Dose, Y "),
    "R row names": "\n".join([LINES[0], *(f'"r{i}",{line}' for i, line in enumerate(LINES[1:]))]),
    "pandas index": "\n".join(["," + LINES[0], *(f"{i},{line}" for i, line in enumerate(LINES[1:]))]),
    "trailing separator": CLEAN.replace("\n", ",\n"),
}


@pytest.mark.parametrize("piece", [2**23, 1])
@pytest.mark.parametrize("variant", VARIANTS)
def test_variants_give_the_clean_result(variant, piece, tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "_PIECE_BYTES", piece)
    check(read(tmp_path / "a.csv", VARIANTS[variant]))


def test_compressed_and_workbooks(tmp_path):
    import openpyxl
    import xlwt

    check(read(tmp_path / "a.tsv.gz", gzip.compress(CLEAN.replace(",", "\t").encode())))
    body = [[site, float(dose), float(y)] for site, dose, y in (line.split(",") for line in LINES[1:])]
    rows = [[], ["A title"], LINES[0].split(","), *body[:2], [], *body[2:]]
    new, old = openpyxl.Workbook(), xlwt.Workbook()
    new.active.append(["notes"])
    sheets = new.create_sheet("data"), old.add_sheet("data")
    for i, row in enumerate(rows):
        for j, cell in enumerate(row):
            sheets[0].cell(i + 1, j + 1, cell)
            sheets[1].write(i, j, cell)
    for book, name in ((new, "a.xlsx"), (old, "a.xls")):
        book.save(tmp_path / name)
        check(read(tmp_path / name))
    new.copy_worksheet(sheets[0])["B7"] = None
    new.save(tmp_path / "a.xlsx")
    with pytest.raises(InputError, match="--sheet"):
        read(tmp_path / "a.xlsx")
    with pytest.raises(InputError, match="row 7, column 'dose'"):
        read(tmp_path / "a.xlsx", sheet="data Copy")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        *((CLEAN.replace("1200", gap), r"a\.csv, row 4, column 'dose'.*missing") for gap in ("", "NA", "nan", "#N/A")),
        (CLEAN.replace("1200", "high"), "row 4, column 'dose': 'high' is not a number"),
        (CLEAN.replace("1200", '"1,234"'), "ambiguous"),
        (GERMAN.replace("1200", "1.234"), "ambiguous"),
        (CLEAN + "Total,1210.28,33.5\n", "row 8.*totals"),
        (CLEAN + "x,1210.28,33.5\n", "row 8.*totals"),
        (CLEAN.replace("y\n", "y\n,mg,kg\n"), "row 2.*units"),
        (CLEAN + "Bern,1.", "row 8.*cut off"),
        (CLEAN.replace("dose", "y"), "several columns named 'y'"),
        ("site,id,y\n" + "".join(f"a,p{i},1\n" for i in range(99)), "identifier"),
        ("site,day,y\n" + "".join(f"a,{1900 + i % 40}-01-01,1\n" for i in range(400)), "dates"),
        (LINES[0], "no rows"),
        ("", "empty"),
    ],
)
def test_messages_name_the_cause(content, message, tmp_path):
    with pytest.raises(InputError, match=message):
        read(tmp_path / "a.csv", content)


def test_late_cells_are_read_strictly_and_placed_exactly(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "_PIECE_BYTES", 1)
    text = "site,dose,y\n" + "a,1,2\n\n" * 5000
    assert read(tmp_path / "a.csv", text + "a,41.7,2\n")["dose"].iloc[-1] == 41.7
    with pytest.raises(InputError, match="row 10002, column 'dose'"):
        read(tmp_path / "a.csv", text + "a,oops,2\n")


def test_options(tmp_path):
    assert read(tmp_path / "a.csv", CLEAN.replace("1200", '"1,234"'), decimal=".")["dose"][2] == 1234
    assert read(tmp_path / "a.csv", CLEAN.replace("1200", "NA"), drop_missing=True).attrs["dropped"] == {"1": 1}


@given(st.text(alphabet=',;\t"\n\r 01.e-ay\0é', max_size=60))
def test_any_text_gives_finite_numbers_or_a_clear_error(tmp_path_factory, junk):
    try:
        table = read(tmp_path_factory.getbasetemp() / "junk.csv", CLEAN[:40] + junk)
    except InputError as error:
        assert "junk.csv" in str(error) or "Column" in str(error)
    else:
        assert np.isfinite(table["y"]).all()


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix, sparse.csc_matrix])
@pytest.mark.parametrize("layer", [None, "counts"])
def test_anndata(form, layer, frame, cli, tmp_path):
    anndata = pytest.importorskip("anndata")
    values = frame.drop(columns="site").clip(0)
    obs = frame[["site"]].assign(depth=1.0).astype({"site": "category"}).rename(index=str)
    data = anndata.AnnData(
        form(values.to_numpy()), obs, pd.DataFrame(index=values.columns), layers={"counts": form(2 * values.to_numpy())}
    )
    data.write_h5ad(tmp_path / "a.h5ad")
    assert_allclose(read(tmp_path / "a.h5ad", layer=layer)[values.columns], values * (2 if layer else 1))
    printed = cli("fit", tmp_path / "a.h5ad", "--target", "y", "--environment", "site", "--json")
    assert list(json.loads(printed)["coef"]) == list("abcd")


def test_files_join_by_name_and_can_be_the_environments(frame, cli, tmp_path):
    for site, rows in frame.groupby("site"):
        rows[list("yabcd" if site < "s3" else "dcbay")].to_csv(tmp_path / f"{site}.csv", index=False)
    cli("fit", tmp_path / "s*.csv", "--target", "y", "--environment-from-filename", "--output", tmp_path / "m")
    assert_allclose(
        load(tmp_path / "m").predict(frame),
        DRIG().fit(frame[list("abcd")], frame.y, environment=frame.site).predict(frame),
    )
    assert list(json.loads(cli("evaluate", tmp_path / "m", tmp_path / "s[12].csv", "--json"))["environments"]) == [
        "s1",
        "s2",
    ]


def test_streaming_gives_the_fit_in_memory(frame, cli, tmp_path, monkeypatch):
    frame.assign(kind=np.where(frame.index > 800, "late", "early")).to_csv(tmp_path / "a.csv", index=False)
    command = ("fit", tmp_path / "a.csv", "--target", "y", "--environment", "site", "--output")
    cli(*command, tmp_path / "whole")
    monkeypatch.setattr(delimited, "_PIECE_BYTES", 1)
    monkeypatch.setattr(fit, "_SMALL_CELLS", 0)
    monkeypatch.setattr(fit, "concatenate", None)
    cli(*command, tmp_path / "streamed")
    assert_allclose(
        *(load(tmp_path / name).predict_interval(frame.assign(kind="late")) for name in ("whole", "streamed"))
    )


def test_predict_keeps_text_as_text_and_writes_all_or_nothing(frame, cli, tmp_path):
    data, model, out = tmp_path / "a.csv", tmp_path / "m", tmp_path / "out.csv"
    frame.to_csv(data, index=False)
    cli("fit", data, "--target", "y", "--environment", "site", "--features", "a", "--output", model)
    data.write_text("id,a,site\n=1+1,1,\n007,2,\n-3,3,\n")
    cli("predict", model, data, "--output", out, "--keep", "id")
    assert list(pd.read_csv(out, dtype=str)["id"]) == ["'=1+1", "007", "-3"]
    before = out.read_bytes()
    data.write_text("id,a\nx,1\ny,\n")
    assert "row 3" in cli("predict", model, data, "--output", out, status=2)
    assert out.read_bytes() == before


@pytest.mark.parametrize(
    "limit", ["COLUMNS", "ENVIRONMENTS", "CATEGORIES", "SQUARE_SIDE", "MOMENT_BYTES", "MODEL_BYTES"]
)
def test_limits(limit, frame, cli, tmp_path, monkeypatch):
    frame.assign(kind=np.resize(list("pqrs"), len(frame))).to_csv(tmp_path / "a.csv", index=False)
    monkeypatch.setattr(limits, limit, 3)
    options = ("--target", "y", "--environment", "site", "--output", tmp_path / "m")
    assert "past the limit" in cli("fit", tmp_path / "a.csv", *options, status=2)


@pytest.mark.parametrize("other", ["ZÜRICH", "Zürich.", "Ｚürich"])
@pytest.mark.parametrize("environment", ["site", None])
def test_one_label_typed_in_two_ways_is_no_new_group(other, environment, tmp_path):
    files = [tmp_path / "a.csv", tmp_path / "b.csv"]
    for file, label in zip(files, ("Zürich", other), strict=True):
        file.write_text(f"site,dose,y\nBern,1,2\n{label},3,5\n", "utf-8")
    with pytest.raises(InputError, match=r"b\.csv: column 'site' .* --exact-labels"):
        read(files, environment=environment)
    assert set(read(files, environment=environment, exact_labels=True)["site"]) == {"Bern", "Zürich", other}

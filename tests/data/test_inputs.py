import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from causalshift import DRIG, AnchorRegression, InputError, Moments
from causalshift.base.labels import encode_labels
from causalshift.data.partial_labels import has_label

LIBRARIES = {
    "polars": pl.from_pandas,
    "arrow": pa.Table.from_pandas,
    "polars categorical": lambda f: pl.from_pandas(f).cast({"site": pl.Categorical, "kind": pl.Categorical}),
    "pandas categorical": lambda f: f.astype({"site": "category", "kind": "category"}),
    "pandas nullable": lambda f: f.convert_dtypes(),
    "pandas arrow": lambda f: f.convert_dtypes(dtype_backend="pyarrow"),
    "pandas objects": lambda f: f.astype(object),
}


@pytest.mark.parametrize("library", LIBRARIES)
def test_every_frame_gives_the_same_fit(library, frame):
    frame = frame.assign(kind=np.where(frame.d > 0, "high", "low"), flag=frame.c > 0)
    names = ["a", "b", "kind", "flag"]
    expected = DRIG(0.5).fit(frame[names], frame.y, environment=frame.site)
    table = LIBRARIES[library](frame)
    X = table.select(names) if library == "arrow" else table[names]
    model = DRIG(0.5).fit(X, table["y"], environment=table["site"])
    assert_allclose(model.predict(table), expected.predict(frame))
    assert model.environments_ == expected.environments_


@pytest.mark.parametrize("rows", [900, 3])
def test_sparse_equals_dense(rows, sample):
    X, y, _ = (part[:rows] for part in sample)
    e, X = np.arange(rows) % 2, X * (X > 0)
    fits = [DRIG(0.5, alpha=0.1).fit(form, y, environment=e).predict(form) for form in (X, sparse.coo_matrix(X))]
    assert_allclose(*fits)


@pytest.mark.parametrize(
    ("values", "labels"),
    [
        ([1, "1", 1], (1, "1")),
        (np.array(["b", "a", "b"]), ("a", "b")),
        (np.array(["bb", "x", "a", "x", "bb"])[::2], ("a", "bb")),
        (pd.Categorical(["b", "a", "b"], ["z", "b", "a"]), ("a", "b")),
        (np.array(["2020-01-02", "2020-01-01", "2020-01-02"], "M8[D]"), ("2020-01-01", "2020-01-02")),
        (pa.chunked_array([[7], [-3, 7]]), (-3, 7)),
        (pl.Series([True, False, True]), (False, True)),
    ],
)
def test_labels(values, labels):
    encoded = encode_labels(values, "environment")
    assert encoded.labels == labels
    assert encoded.codes[0] == encoded.codes[2] != encoded.codes[1]


@pytest.mark.parametrize(
    ("column", "message"),
    [
        (["oops", *map(str, range(899))], "numbers as text, among them 'oops'"),
        ([f"id{i}" for i in range(900)], "identifier"),
        (pd.date_range("2020", periods=900), "dates"),
        (pd.date_range("2020", periods=90).strftime("%d/%m/%Y").repeat(10), "dates"),
        (["a", None] * 450, "missing in row 1"),
        (pd.array([1, None] * 450, "Int64"), "NaN"),
    ],
)
def test_columns_that_are_no_categories(column, message, frame):
    with pytest.raises(InputError, match=message):
        DRIG(1).fit(frame[["a"]].assign(x=column), frame.y, environment=frame.site)


def test_integer_weights_are_repeated_rows(sample):
    X, y, e = sample
    weights = np.where(e == 5, 0, np.arange(len(y)) % 3)
    weighted = Moments.from_data(X, y, environment=e, sample_weight=weights)
    repeated = Moments.from_data(X.repeat(weights, 0), y.repeat(weights), environment=e.repeat(weights))
    assert_allclose(weighted.covariances, repeated.covariances)


class Exporter:
    """A frame of a library that only Arrow's C interface knows."""

    def __init__(self, frame):
        self.table = pa.Table.from_pandas(frame)

    def __arrow_c_stream__(self, requested_schema=None):
        return self.table.__arrow_c_stream__(requested_schema)


@pytest.mark.parametrize(
    "form",
    [
        pa.RecordBatch.from_pandas,
        Exporter,
        lambda f: pa.RecordBatch.from_pandas(f).to_struct_array(),
        lambda f: f.to_records(index=False),
    ],
)
def test_whatever_has_named_columns_is_matched_by_name(form, frame):
    model = DRIG(0.5).fit(form(frame[["a", "b"]]), frame.y, environment=frame.site)
    expected = DRIG(0.5).fit(frame[["a", "b"]], frame.y, environment=frame.site).predict(frame)
    assert_allclose(model.predict(form(frame[["b", "a"]])), expected)


@pytest.mark.parametrize("values", [[0, 1, 1], [0.5, 1.5, 1.5], ["a", "b", "b"], [[7], [8], [8]]])
def test_masked_labels_are_missing(values):
    with pytest.raises(InputError, match="missing in row 2"):
        encode_labels(np.ma.array(values, mask=[False, False, True]), "environment")
    assert encode_labels(np.ma.array(values), "environment").counts.tolist() == [1, 2]


def test_masked_text_anchors_are_missing(frame):
    anchors = np.ma.array(frame.site.to_numpy(str), mask=frame.index == 4)
    with pytest.raises(InputError, match="missing in row 4"):
        AnchorRegression(2).fit(frame[["a"]], frame.y, anchors=anchors)


@pytest.mark.parametrize("library", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas])
def test_a_date_keeps_its_day_in_any_time_zone(library):
    days = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=2, tz="Asia/Tokyo")})
    assert encode_labels(library(days)["day"], "environment").labels == ("2020-01-01", "2020-01-02")


@pytest.mark.parametrize("kind", ["period[M]", "category"])
def test_a_period_in_an_arrow_table_is_its_text(kind):
    months = pd.DataFrame({"month": pd.period_range("2020-01", periods=2, freq="M")}).astype(kind)
    assert encode_labels(pa.Table.from_pandas(months)["month"], "environment").labels == ("2020-01", "2020-02")


@pytest.mark.parametrize("kind", [object, "boolean", "category", str])
def test_truth_values_of_any_type_predict_alike(kind, frame):
    X = frame[["a"]].assign(flag=frame.c > 0)
    forms = (X, X.astype({"flag": kind}))
    expected = DRIG(1).fit(X, frame.y, environment=frame.site).predict(X)
    for train, new in (forms, forms[::-1]):
        assert_allclose(DRIG(1).fit(train, frame.y, environment=frame.site).predict(new), expected)


def test_anndata_is_pointed_to_read_table(sample):
    anndata = pytest.importorskip("anndata")
    with pytest.raises(InputError, match=r"AnnData.*read_table"):
        DRIG(1).fit(anndata.AnnData(sample.X), sample.y, environment=sample.environment)


def test_a_missing_category_in_arrow_is_no_label():
    labels = pa.chunked_array([pa.array(["a", None, "b"]).dictionary_encode()])
    assert has_label(labels).tolist() == [True, False, True]

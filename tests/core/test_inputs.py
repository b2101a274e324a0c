import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from causalshift import DRIG, InputError, Moments
from causalshift.base.labels import encode_labels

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

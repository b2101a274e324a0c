"""A few rows with other values for one predictor, to see how a model responds."""

from dataclasses import replace
from functools import partial
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from scipy import sparse

from causalshift.base.arrays import Floats, Integers
from causalshift.data.matrix import Matrix, rows_of
from causalshift.data.predictor_columns import predictor_values, with_predictor
from causalshift.data.schema import Schema


def altered(X: Matrix, features: Schema, position: int, values: Floats) -> Matrix:
    """X with other values (n,) for one predictor, which are codes for a category. The user's own form follows suit."""
    source = X.source and partial(_altered_as_given, X, features, position, values)
    return replace(with_predictor(X, position, values), source=source)


def _altered_as_given(X: Matrix, features: Schema, position: int, values: Floats, rows: Integers | None) -> Any:
    given = X.as_given()
    frame = nw.from_native(given, eager_only=True, pass_through=True)
    if not isinstance(frame, nw.DataFrame):
        table: Any = given.astype(float).tolil() if sparse.issparse(given) else np.array(given, float)
        table[:, position] = values
        return rows_of(table.tocsr() if sparse.issparse(table) else table, rows)
    keys = {str(key): key for key in frame.columns}
    column = frame.get_column(keys[features.names[position]] if features.named else frame.columns[position])
    # Values are taken from rows that have them, which keeps the column's type. A category can come from nowhere else.
    present, first = np.unique(predictor_values(X, np.array([position])), return_index=True)
    places = pd.Index(present).get_indexer(pd.Index(values))
    if features.levels[position] or (places >= 0).all():
        column = column[np.where(places >= 0, first[places], np.arange(len(values))).tolist()]
    else:
        column = column.cast(nw.Float64).scatter(range(len(values)), values)
    return rows_of(frame.with_columns(column).to_native(), rows)

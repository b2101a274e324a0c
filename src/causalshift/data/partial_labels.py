"""A response that only some rows have."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn.utils import _safe_indexing  # public, despite its name: it is in scikit-learn's API reference

from causalshift.base.arrays import Floats, Integers, Mask
from causalshift.base.errors import InputError
from causalshift.data.dataset import ResponseEncoder, check_length
from causalshift.data.schema import Schema


def has_label(y: Any) -> Mask:
    """Which rows (n,) have every response. NaN, None or a mask marks one that is absent."""
    values = _as_objects(y)
    if not values.ndim:
        raise InputError("y must hold a label, or NaN, for each row of X.")
    absent = pd.isna(values.data) | np.ma.getmaskarray(values)
    return ~absent.any(axis=tuple(range(1, values.ndim)))


def labelled_rows(outcome: ResponseEncoder, responses: Schema, y: Any, count: int) -> tuple[Integers, Floats]:
    """Of `count` rows, the positions (r,) of those that have a label, and the labels (r, k) as they are encoded."""
    present = np.zeros(count, bool) if y is None else has_label(y)
    check_length("y", len(present), count)
    rows = np.flatnonzero(present)
    if not len(rows):
        return rows, np.empty((0, responses.width))
    # Gaps may have turned a single column of numbers into objects. Several responses are matched by name.
    values = _as_objects(y)
    y = np.array(values.data[rows].tolist()) if values.ndim == 1 else _safe_indexing(y, rows)
    labels = outcome.encode(y, responses)[0]
    labels.check_finite(responses.term_names)
    return rows, labels.take()


def _as_objects(y: Any) -> Any:
    """y as a masked array. Arrow's own conversion to NumPy would give a missing category the value of another."""
    return np.ma.asarray(y.to_pandas() if isinstance(y, pa.Array | pa.ChunkedArray | pa.Table) else y, dtype=object)

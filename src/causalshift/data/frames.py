"""Arrays, sparse matrices and data frames as a `Matrix` with its `Schema`."""

from collections import Counter
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from narwhals.exceptions import DuplicateError
from scipy import sparse

from causalshift.data import limits
from causalshift.data.categories import check_categories, indicators, level_name
from causalshift.data.errors import InputError, listing, suggest
from causalshift.data.labels import encode_labels
from causalshift.data.matrix import Matrix
from causalshift.data.schema import Levels, Schema

_SMALL_FRAME = 2**18  # cells; copying so few is quicker than visiting the columns one by one


def to_matrix(values: Any, role: str, known: Schema | None = None) -> tuple[Matrix, Schema]:
    """Wrap `values` without copying. With `known`, columns are matched to it, by name where both have names.

    `role` is the argument's name. Only X must be 2-D.
    """
    if is_lazy(values):
        raise InputError(
            f"{role} is a Dask collection, which only `fit` of the methods that work from moments, and of IPP, can "
            "take. Call .compute() on it, or predict with X.map_partitions(model.predict)."
        )
    frame = as_frame(values, role)
    if frame is None:
        matrix, schema = _from_array(values, role, known)
    else:
        matrix, schema = _from_frame(frame, role, known)
    if matrix.length == 0:
        raise InputError(f"{role} has no rows.")
    return matrix, schema


def is_lazy(values: Any) -> bool:
    return hasattr(type(values), "__dask_graph__") and hasattr(type(values), "to_delayed")


def as_frame(values: Any, role: str) -> nw.DataFrame[Any] | None:
    if isinstance(values, np.ndarray | list | pd.Categorical):
        is_text = role not in ("X", "y") and np.ndim(values) == 1 and np.asarray(values).dtype.kind in "UO"
        if not is_text and not isinstance(values, pd.Categorical):
            return None
        values = pd.Series(values)
    if isinstance(values, pd.Series) and not isinstance(values.name, str):
        return None if role in ("X", "y") else as_frame(values.rename(role), role)
    try:
        native = nw.from_native(values, pass_through=True, allow_series=True)
    except DuplicateError:
        names = Counter(getattr(values, "column_names", None) or list(values.columns))
        repeated = [name for name, count in names.items() if count > 1]
        raise InputError(f"{role} has several columns named {listing(repeated)}. Rename them.") from None
    if isinstance(native, nw.LazyFrame):
        raise InputError(f"{role} is a lazy frame. Collect it first.")
    if isinstance(native, nw.Series):
        return native.to_frame() if role != "X" and (native.name or role != "y") else None
    return native if isinstance(native, nw.DataFrame) else None


def _check_width(shape: tuple[int, ...], role: str, known: Schema | None) -> None:
    if shape[1] == 0:
        raise InputError(f"{role} has 0 feature(s) (shape={shape}) while a minimum of 1 is required.")
    if shape[1] > limits.COLUMNS:
        raise InputError(f"{role} has {shape[1]:,} columns, past the limit of {limits.COLUMNS:,}. Select fewer.")
    if known is not None:
        known.check_count(role, shape[1])


def _from_array(values: Any, role: str, known: Schema | None) -> tuple[Matrix, Schema]:
    if np.ma.isMaskedArray(values):
        values = np.ma.filled(values.astype(float), np.nan)
    array = sparse.csr_array(values) if sparse.issparse(values) else np.asarray(values)
    if array.dtype.kind == "c":
        raise InputError(f"Complex data not supported: {role} must be real.")
    if array.ndim == 1 and role != "X":
        array = array[:, None]
    if array.ndim != 2:
        raise InputError(
            f"{role} must have rows and columns, but has shape {array.shape}. Reshape your data: "
            f"{role}.reshape(-1, 1) for one column, {role}.reshape(1, -1) for one row."
        )
    _check_width(array.shape, role, known)
    if known is not None and any(known.levels):
        raise InputError(f"The model has categorical columns, so {role} must be a data frame.")
    if array.dtype.kind in "mM":
        raise InputError(f"{role} holds dates or times. Turn them into numbers.")
    if array.dtype.kind not in "fiub":
        try:
            array = np.where(pd.isna(array), np.nan, array.astype(object)).astype(float)
        except ValueError as error:
            raise InputError(f"{role} is not numeric ({error}). Text predictors must come in a data frame.") from None
    return Matrix((array,), array.shape[0]), known or Schema.numbered(role[0].lower(), array.shape[1])


def _from_frame(frame: nw.DataFrame[Any], role: str, known: Schema | None) -> tuple[Matrix, Schema]:
    keys = {str(key): key for key in frame.columns}
    if known is not None and known.named:
        if absent := [name for name in known.names if name not in keys]:
            raise InputError(
                f"{role} lacks the column {listing(absent)}, which the model was fitted on. "
                f"{suggest(absent[0], keys.keys() - set(known.names))} Add or rename it."
            )
        keys = {name: keys[name] for name in known.names}
    _check_width((len(frame), len(keys)), role, known)
    names = tuple(keys)
    block = _single_block(frame, list(keys.values())) if known is None or not any(known.levels) else None
    if block is not None:
        return Matrix((block,), len(frame)), known or Schema(names, (None,) * len(names), named=True)

    parts: list[Any] = []
    found: list[Levels] = []
    for j, (name, key) in enumerate(keys.items()):
        series = frame.get_column(key)
        levels = None if known is None else known.levels[j]
        numbers = None if levels else _numbers(series, name)
        if numbers is not None:
            parts.append(numbers)
        elif role == "y" or (known is not None and levels is None):
            raise InputError(f"Column {name!r} must be numeric, but has type {series.dtype}. Convert it.")
        else:
            column = encode_labels(series.to_native(), f"Column {name!r}")
            if levels is None:
                check_categories(name, column, declared=series.dtype in (nw.Categorical, nw.Enum))
                levels = tuple(sorted({level_name(label) for label in column.labels}))
            parts.append(indicators(name, column, levels))
        found.append(levels)
    return Matrix(tuple(parts), len(frame)), known or Schema(names, tuple(found), named=True)


def _single_block(frame: nw.DataFrame[Any], keys: list[Any]) -> np.ndarray | None:
    """A numeric pandas frame as one array, where that is a view or a small copy, or the frame is very wide."""
    if not frame.implementation.is_pandas():
        return None
    native = frame.to_native()
    whole = list(native.columns) == keys
    small = len(native) * len(keys) <= _SMALL_FRAME or len(keys) > len(native)
    # Strided columns mean that the frame wraps one row-major array.
    if not small and not (whole and not native[keys[0]].to_numpy().flags.c_contiguous):
        return None
    chosen = native if whole else native[keys]
    types = set(chosen.dtypes)
    if not all(isinstance(kind, np.dtype) and kind.kind in "fiub" for kind in types):
        return None
    return chosen.to_numpy() if len(types) == 1 else chosen.to_numpy(float) if small else None


def _numbers(series: nw.Series[Any], name: str) -> np.ndarray | None:
    """The values of a numeric column, with NaN for missing ones; None for text and categories."""
    kind = series.dtype
    if kind.is_temporal():
        raise InputError(
            f"Column {name!r} holds dates or times. Leave it out of the predictors, or turn it into numbers."
        )
    if series.implementation.is_pandas():
        native = series.to_native()
        inferred = pd.api.types.infer_dtype(native)
        if inferred == "complex":
            raise InputError(f"Complex data not supported: column {name!r} must be real.")
        if inferred not in ("integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty"):
            return None
        plain = isinstance(native.dtype, np.dtype) and native.dtype.kind != "O"
        return native.to_numpy() if plain else native.to_numpy(float, na_value=np.nan)
    if not (kind.is_numeric() or kind == nw.Boolean):
        return None
    return (series.cast(nw.Float64) if kind.is_decimal() or series.null_count() else series).to_numpy()

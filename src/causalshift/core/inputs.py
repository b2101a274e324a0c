"""Arrays, sparse matrices and data frames as a `Matrix` with its `Schema`."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from causalshift.base import limits
from causalshift.base.categories import check_categories, level_name, sorted_levels
from causalshift.base.errors import InputError, listing, suggest
from causalshift.base.labels import Labelled, encode_labels
from causalshift.core.frames import as_frame, column_keys, is_categorical, numbers_of, single_block, type_of
from causalshift.core.matrix import Indicators, Matrix
from causalshift.core.schema import Levels, Schema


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
    """Whether `values` is a Dask array, frame or series."""
    return is_dask_array(values) or _is_dask_table(values)


def is_dask_array(values: Any) -> bool:
    """Whether `values` is a Dask array. None can exist unless its module is loaded, so Dask is not imported."""
    module = sys.modules.get("dask.array")
    return module is not None and isinstance(values, module.Array)


def _is_dask_table(values: Any) -> bool:
    module = sys.modules.get("dask.dataframe")
    return module is not None and isinstance(values, module.DataFrame | module.Series | module.Index)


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


def _from_frame(frame: Any, role: str, known: Schema | None) -> tuple[Matrix, Schema]:
    keys = column_keys(frame, role)
    if known is not None and known.named:
        if absent := [name for name in known.names if name not in keys]:
            raise InputError(
                f"{role} lacks the column {listing(absent)}, which the model was fitted on. "
                f"{suggest(absent[0], keys.keys() - set(known.names))} Add or rename it."
            )
        keys = {name: keys[name] for name in known.names}
    _check_width((len(frame), len(keys)), role, known)
    names = tuple(keys)
    block = single_block(frame, list(keys.values())) if known is None or not any(known.levels) else None
    if block is not None:
        return Matrix((block,), len(frame)), known or Schema(names, (None,) * len(names), named=True)

    parts: list[Any] = []
    found: list[Levels] = []
    for j, (name, key) in enumerate(keys.items()):
        values = frame[key]
        levels = None if known is None else known.levels[j]
        numbers = None if levels else numbers_of(values, name)
        if numbers is not None:
            parts.append(numbers)
        elif role == "y" or (known is not None and levels is None):
            raise InputError(f"Column {name!r} must be numeric, but has type {type_of(values)}. Convert it.")
        else:
            column = encode_labels(values, f"Column {name!r}")
            if levels is None:
                check_categories(name, column, declared=is_categorical(values))
                levels = sorted_levels(map(level_name, column.labels))
            parts.append(_indicators(name, column, levels))
        found.append(levels)
    return Matrix(tuple(parts), len(frame)), known or Schema(names, tuple(found), named=True)


def _indicators(name: str, column: Labelled, levels: Sequence[str]) -> Indicators:
    place = {level: i for i, level in enumerate(levels)}
    seen = [level_name(label) for label in column.labels]
    if unknown := [level for level in seen if level not in place]:
        raise InputError(
            f"Column {name!r} has the category {listing(unknown, 3)}, which the model was not fitted on. "
            f"{suggest(unknown[0], levels)} Recode or drop those rows, or fit again with them."
        )
    return Indicators(np.array([place[level] for level in seen], np.int16)[column.codes], len(levels))

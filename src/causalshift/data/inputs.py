"""Arrays, sparse matrices and data frames as a `Matrix` with its `Schema`."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from causalshift.base import limits
from causalshift.base.arrays import Floats, Mask
from causalshift.base.canonical import TRUTH_VALUES
from causalshift.base.categories import check_categories, sorted_levels
from causalshift.base.errors import ALLOW_MISSING, InputError, listing, suggest
from causalshift.base.labels import Label, Labelled, declared_order, encode_labels_with_gaps, label_text, match_labels
from causalshift.data.frames import as_frame, column_keys, is_categorical, numbers_of, single_block, type_of
from causalshift.data.matrix import MISSING, UNKNOWN, Indicators, Matrix, no_columns, rows_of
from causalshift.data.schema import Levels, Schema
from causalshift.tables.h5ad import is_anndata


def to_matrix(
    values: Any, role: str, known: Schema | None = None, *, gaps: bool = False, any_kind: bool = False
) -> tuple[Matrix, Schema]:
    """Wrap `values` without copying. With `known`, columns are matched to it, by name where both have names.

    `role` is the argument's name. Only X must be 2-D. With `gaps`, a missing or unknown category is no error.
    With `any_kind`, values that are no table of ours, such as texts, give a matrix without columns.
    """
    if is_lazy(values):
        raise InputError(
            f"{role} is a Dask collection, which only `fit` of the linear methods, IPP and the blend can take, and not "
            "for a time to event. Call .compute() on it, or predict with X.map_partitions(model.predict)."
        )
    if is_anndata(values):
        raise InputError(
            f"{role} is an AnnData object, which does not say which genes are predictors. Make a data frame of it with "
            "causalshift.read_table(adata, target=..., environment=...), and pass that frame's columns."
        )
    if role == "X" and known is not None and not known.names:
        matrix, schema = _unread(values)
    else:
        try:
            frame = as_frame(values, role)
            matrix, schema = (
                _from_array(values, role, known) if frame is None else _from_frame(frame, role, known, gaps)
            )
        except (ValueError, TypeError):
            if not any_kind:
                raise
            matrix, schema = _unread(values)
    if matrix.length == 0:
        raise InputError(f"{role} has no rows.")
    return replace(matrix, source=partial(rows_of, values)), schema


def _unread(values: Any) -> tuple[Matrix, Schema]:
    return no_columns(values.shape[0] if sparse.issparse(values) else len(values)), Schema()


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
    array = _summed_csr(values) if sparse.issparse(values) else np.asarray(values)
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


def _summed_csr(values: Any) -> Any:
    """A CSR array with one entry for each cell. SciPy adds repeated entries, where LightGBM would keep the last."""
    array = sparse.csr_array(values)
    if not array.has_canonical_format:
        array = array.copy()  # the user's own arrays stay as they are
        array.sum_duplicates()
    return array


def _from_frame(frame: Any, role: str, known: Schema | None, gaps: bool) -> tuple[Matrix, Schema]:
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
        schema = known or _new_schema(names, [None] * len(names), block.T, gaps)
        return Matrix((block,), len(frame)), schema

    parts: list[Any] = []
    found: list[Levels] = []
    for j, (name, key) in enumerate(keys.items()):
        if known is None:
            part, levels = _new_column(frame[key], name, role, gaps)
        else:
            part, levels = _known_column(frame[key], name, known.levels[j], gaps), known.levels[j]
        parts.append(part)
        found.append(levels)
    matrix = Matrix(tuple(parts), len(frame))
    if known is not None:
        return matrix, known
    categorical = compress(names, found)
    orders = {name: order for name in categorical if (order := declared_order(frame[keys[name]]))}
    return matrix, replace(_new_schema(names, found, parts, gaps), orders=orders)


def _new_schema(names: tuple[str, ...], levels: list[Levels], columns: Iterable[Any], gaps: bool) -> Schema:
    empty = [name for name, column in zip(names, columns, strict=True) if _is_empty(column)] if gaps else []
    return Schema(names, tuple(levels), named=True, empty=frozenset(empty))


def _is_empty(column: np.ndarray | Indicators) -> bool:
    """Whether no row has a value. Whatever its type was, such a column has been read as numbers."""
    if isinstance(column, Indicators):
        return False
    return bool(np.isnan(column[:1]).all() and np.isnan(column).all())  # the first row settles most columns


def _new_column(values: Any, name: str, role: str, gaps: bool) -> tuple[np.ndarray | Indicators, Levels]:
    """A column as numbers, or as indicators with their levels."""
    if (numbers := numbers_of(values, name)) is not None:
        return numbers, None
    if role == "y":
        raise _not_numeric(values, name)
    column, present = _labels(values, name, gaps)
    declared = is_categorical(values) and bool(column.labels)
    if not holds_categories(name, column.rows, declared=declared):
        return _spread(_truth_values(column), present, np.nan), None
    levels = sorted_levels(map(label_text, column.labels))
    return _indicators(name, column, present, levels, gaps), levels


def holds_categories(name: str, counts: Mapping[Label, int], *, declared: bool) -> bool:
    """Whether labels with these numbers of rows are categories, and not true and false. Other text is refused."""
    if not declared and _are_truth_values(counts):
        return False
    check_categories(name, counts, declared=declared)
    return True


def _known_column(values: Any, name: str, levels: Levels, gaps: bool) -> np.ndarray | Indicators:
    """A column in the form that a model was fitted on: numbers, or indicators of `levels`."""
    if not levels and (numbers := numbers_of(values, name)) is not None:
        return numbers
    column, present = _labels(values, name, gaps)
    if levels:
        return _indicators(name, column, present, levels, gaps)
    if not any(isinstance(label, str) for label in column.labels):  # numbers in a categorical type
        return _spread(np.array(column.labels, float)[column.codes], present, np.nan)
    if not _are_truth_values(column.labels):
        raise _not_numeric(values, name)
    return _spread(_truth_values(column), present, np.nan)


def _labels(values: Any, name: str, gaps: bool) -> tuple[Labelled, Mask]:
    """The labels of the rows that have one, and which rows those are."""
    column, present = encode_labels_with_gaps(values, f"Column {name!r}")
    if not gaps and not present.all():
        raise InputError(
            f"Column {name!r} is missing in row {int(present.argmin())} (counting from 0). Give every row a label, "
            f"or drop the rows without one. {ALLOW_MISSING}"
        )
    return column, present


def _spread(values: np.ndarray, present: Mask, absent: float) -> np.ndarray:
    """The `values` of the `present` rows, laid out over all rows."""
    if len(values) == len(present):
        return values
    result = np.full(len(present), absent, values.dtype)
    result[present] = values
    return result


def _not_numeric(values: Any, name: str) -> InputError:
    return InputError(f"Column {name!r} must be numeric, but has type {type_of(values)}. Convert it.")


def _are_truth_values(labels: Iterable[Label]) -> bool:
    return all(label_text(label).lower() in TRUTH_VALUES for label in labels)


def _truth_values(column: Labelled) -> Floats:
    """1 and 0 for a column that only says true and false, as in a file."""
    return np.array([TRUTH_VALUES[label_text(label).lower()] for label in column.labels], float)[column.codes]


def _indicators(name: str, column: Labelled, present: Mask, levels: Sequence[str], gaps: bool) -> Indicators:
    places = match_labels(column.labels, levels)
    unknown = [label_text(label) for label, place in zip(column.labels, places, strict=True) if place is None]
    if unknown and not gaps:
        raise InputError(
            f"Column {name!r} has the category {listing(unknown, 3)}, which the model was not fitted on. "
            f"{suggest(unknown[0], levels)} Recode or drop those rows, or fit again with them. {ALLOW_MISSING}"
        )
    codes = np.array([UNKNOWN if place is None else place for place in places], np.int16)[column.codes]
    return Indicators(_spread(codes, present, MISSING), len(levels))

"""The columns of pandas, polars and Arrow frames.

narwhals describes them all alike, but takes longer to wrap a frame than a model takes to predict from thousands of
rows. Plain numbers are therefore taken straight from the three libraries, and narwhals deals with the rest.
"""

from collections import Counter
from typing import Any, Protocol, runtime_checkable

import narwhals as nw
import numpy as np
import pandas as pd
import pyarrow as pa
from narwhals.dependencies import is_polars_dataframe, is_polars_series
from scipy import sparse

from causalshift.base.errors import InputError, listing

_SMALL_FRAME = 2**18  # cells; copying so few is quicker than visiting the columns one by one
_FEW_COLUMNS = 12  # but visiting so few is quicker than having pandas select them


@runtime_checkable
class _ArrowStream(Protocol):
    def __arrow_c_stream__(self, requested_schema: object = None) -> object: ...


@runtime_checkable
class _ArrowArray(Protocol):
    def __arrow_c_array__(self, requested_schema: object = None) -> object: ...


def as_frame(values: Any, role: str) -> Any:
    """A frame in its own library's type, or None for what is better read as an array."""
    if isinstance(values, pd.DataFrame | pa.Table) or is_polars_dataframe(values):
        return values
    if isinstance(values, np.ndarray) and values.dtype.names:
        return pd.DataFrame(values)
    if isinstance(values, np.ndarray | list | pd.Categorical):
        is_text = role not in ("X", "y") and np.ndim(values) == 1 and np.asarray(values).dtype.kind in "UO"
        if not is_text and not isinstance(values, pd.Categorical):
            return None
        values = pd.Series(values)
    if isinstance(values, pd.Series):
        named = isinstance(values.name, str) and values.name
        return None if role == "X" or (role == "y" and not named) else values.to_frame(named or role)
    if sparse.issparse(values):  # asking narwhals and Arrow would only cost time
        return None
    if isinstance(values, pa.RecordBatch):
        return pa.Table.from_batches([values])
    wrapped = nw.from_native(values, pass_through=True, allow_series=True)
    if isinstance(wrapped, nw.LazyFrame):
        raise InputError(f"{role} is a lazy frame. Collect it first.")
    if isinstance(wrapped, nw.Series):
        return wrapped.to_frame().to_native() if role != "X" and (wrapped.name or role != "y") else None
    return wrapped.to_native() if isinstance(wrapped, nw.DataFrame) else _exported_table(values)


def _exported_table(values: Any) -> pa.Table | None:
    """The named columns of any object that exports them through Arrow's C interface."""
    if not isinstance(values, _ArrowStream | _ArrowArray):
        return None
    try:
        return pa.table(values)
    except pa.ArrowInvalid:  # it exports one column, and no table
        return None


def column_keys(frame: Any, role: str) -> dict[str, Any]:
    """From each column's name, as text, to the key that the frame knows it by."""
    given = frame.column_names if isinstance(frame, pa.Table) else list(frame.columns)
    keys = {str(key): key for key in given}
    if len(keys) < len(given):
        repeated = [name for name, count in Counter(map(str, given)).items() if count > 1]
        raise InputError(f"{role} has several columns named {listing(repeated)}. Rename them.")
    return keys


def single_block(frame: Any, keys: list[Any]) -> np.ndarray | None:
    """A numeric pandas frame as one array, where that is a view or a small copy, or the frame is very wide."""
    if not isinstance(frame, pd.DataFrame) or len(keys) == 1:
        return None
    whole = frame.columns.tolist() == keys
    small = len(frame) * len(keys) <= _SMALL_FRAME or len(keys) > len(frame)
    if not whole and (not small or len(keys) <= _FEW_COLUMNS):
        return None
    # Strided columns mean that the frame wraps one row-major array.
    if not small and frame[keys[0]].to_numpy().flags.c_contiguous:
        return None
    chosen = frame if whole else frame[keys]
    types = set(chosen.dtypes.to_numpy())
    if not all(map(_is_plain, types)):
        return None
    return chosen.to_numpy() if len(types) == 1 else chosen.to_numpy(float) if small else None


def numbers_of(column: Any, name: str) -> np.ndarray | None:
    """The values of a numeric column, with NaN for missing ones; None for text, dates and categories."""
    if isinstance(column, pa.ChunkedArray):
        plain = pa.types.is_floating(column.type)
    else:
        plain = column.dtype.is_float() if is_polars_series(column) else _is_plain(column.dtype)
    if plain:
        return column.to_numpy()
    series = nw.from_native(column, series_only=True)
    kind = series.dtype
    if kind == nw.Duration:
        raise InputError(
            f"Column {name!r} holds lengths of time. Leave it out of the predictors, or turn it into numbers."
        )
    if isinstance(column, pd.Series):
        inferred = pd.api.types.infer_dtype(column)
        if inferred == "complex":
            raise InputError(f"Complex data not supported: column {name!r} must be real.")
        numeric = inferred in ("integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty")
        return column.to_numpy(float, na_value=np.nan) if numeric else None
    if not (kind.is_numeric() or kind == nw.Boolean):
        return None
    return (series.cast(nw.Float64) if kind.is_decimal() or series.null_count() else series).to_numpy()


def type_of(column: Any) -> Any:
    """The narwhals type of a column."""
    return nw.from_native(column, series_only=True).dtype


def is_categorical(column: Any) -> bool:
    """Whether the column's type declares it to hold groups."""
    return type_of(column) in (nw.Categorical, nw.Enum)


def _is_plain(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "fiub"

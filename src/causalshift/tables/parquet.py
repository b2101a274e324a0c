"""Parquet, a batch of rows at a time."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote
from uuid import UUID

import pandas as pd
import pyarrow as pa
from pyarrow import parquet

from causalshift.base.errors import InputError, listing
from causalshift.base.labels import label_text
from causalshift.tables.header import folded, tidy_names
from causalshift.tables.source import Cells, NoRows, Piece, Source, numbered

_BATCH_CELLS = 2**22
_MOST_ROWS = 2**18  # of a batch, so that a look at the start of one column is quick
_COMPUTABLE = {pa.string_view(): pa.large_string(), pa.float16(): pa.float32()}  # Arrow has few kernels for these
_MISSING_KEY = "__HIVE_DEFAULT_PARTITION__"


def is_parquet(path: Path) -> bool:
    """Tell whether a file's ending says Parquet."""
    return path.suffix.lower() in (".parquet", ".pq")


def holds_parquet(path: Path) -> bool:
    """Tell whether an existing file is Parquet. Hive and Trino write such files with no ending."""
    if is_parquet(path):
        return True
    with path.open("rb") as file:
        return not path.suffix and file.read(5) == b"PAR1\x15"  # the signature, and the first byte of a page


def row_group_ranges(path: Path) -> list[range]:
    """Split a file into runs of row groups that each make a task of reasonable size."""
    metadata = parquet.read_metadata(path)
    groups = metadata.num_row_groups
    step = max(8 * _BATCH_CELLS * groups // max(metadata.num_rows * metadata.num_columns, 1), 1)
    return [range(first, min(first + step, groups)) for first in range(0, groups, step)]


def open_parquet(path: Path, groups: range | None, folder: Path | None) -> Source:
    """Open a file, or some of its row groups.

    Folders named key=value above the file add columns. Those inside `folder`, which the user named in place of its
    files, are predictors like any other. The rest are read only when named, as are a pandas index and raw bytes.
    """
    with parquet.ParquetFile(path) as file:
        schema, length = file.schema_arrow, file.metadata.num_rows
    if not length:
        raise NoRows(f"{path} has a header but no rows.")
    in_pandas = schema.pandas_metadata or {}
    described = _pandas_columns(schema)
    keys = {key: value for key, value in _partition_keys(path.absolute()).items() if key not in schema.names}
    keys = {key: _in_own_zone(value, described.get(key, {})) for key, value in keys.items()}
    columns = [*schema.names, *keys]

    not_predictors = {name for name in in_pandas.get("index_columns", []) if isinstance(name, str)}
    not_predictors |= {field.name for field in schema if _is_bytes(field.type)}
    not_predictors |= keys.keys() - (_partition_keys(path.relative_to(folder)) if folder else {}).keys()

    def cells(batch: pa.RecordBatch, names: list[str], first: int) -> Cells:
        stored = [pa.repeat(keys[name], len(batch)) if name in keys else batch.column(name) for name in names]
        restored = [_restore(column, described.get(name, {})) for name, column in zip(names, stored, strict=True)]
        return Cells(restored, numbered(first, len(batch)))

    def pieces(positions: Sequence[int]) -> Iterator[Piece]:
        names, row = [columns[i] for i in positions], 1
        in_file = [name for name in names if name not in keys]
        # Arrow rounds a column's memory up to a power of two rows, so a batch may as well fill it.
        size = 2 ** math.ceil(math.log2(min(max(_BATCH_CELLS // len(names), 1000), _MOST_ROWS)))
        # Without these two settings, whole row groups are held in memory.
        with parquet.ParquetFile(path, buffer_size=2**18, pre_buffer=False) as file:
            row += sum(file.metadata.row_group(i).num_rows for i in range(groups.start if groups else 0))
            for batch in file.iter_batches(size, groups and list(groups), in_file):
                yield partial(cells, batch, names, row)
                row += len(batch)

    return Source(
        path, tidy_names(path, columns), pieces, typed_by_hand=False, not_predictors=frozenset(not_predictors)
    )


def check_order_is_kept(paths: Sequence[Path], name: str) -> None:
    """Refuse a column that was an ordered pandas category, if the files do not tell its order.

    Parquet keeps the order of text categories only, and not in the names of folders. Others are taken to rise where
    they first appear in rising order.
    """
    seen: dict[Any, None] = {}
    for path in filter(holds_parquet, paths):
        schema = parquet.read_schema(path)
        for key, in_pandas in _pandas_columns(schema).items():
            if folded(str(key)) != folded(name) or not (in_pandas.get("metadata") or {}).get("ordered"):
                continue
            if key not in schema.names:
                seen[_partition_keys(path.absolute()).get(key, pa.scalar(None)).as_py()] = None
            elif pa.types.is_integer(kind := schema.field(key).type) or pa.types.is_floating(kind):
                with parquet.ParquetFile(path) as file:
                    seen |= dict.fromkeys(file.read([key])[key].unique().to_pylist())
    labels = [label_text(label) for label in seen if label is not None]
    if not pd.Series(pd.to_numeric(labels, errors="coerce")).is_monotonic_increasing:
        raise InputError(
            f"Column {name!r} ({listing(labels, 6)}) was saved as an ordered category, but Parquet keeps such an order "
            "only for text, and only inside a file. Save it after .cat.rename_categories(str), and not as a partition "
            "column; or save it as dates or plain numbers that rise with time."
        )


def _pandas_columns(schema: pa.Schema) -> dict[str, dict[str, Any]]:
    """What pandas noted of each column, those that became folders included."""
    return {column.get("field_name"): column for column in (schema.pandas_metadata or {}).get("columns", [])}


def _in_own_zone(key: pa.Scalar, in_pandas: dict[str, Any]) -> pa.Scalar:
    """A folder's name holds a date-time in UTC, which may be another day than on the column's own clock."""
    zone = (in_pandas.get("metadata") or {}).get("timezone")
    return key.cast(pa.timestamp("ns", zone)) if zone else key


def _partition_keys(path: Path) -> dict[str, pa.Scalar]:
    """Read the folders named key=value on the way to a file, as text."""
    pairs = (name.split("=", 1) for name in path.parent.parts if "=" in name)
    return {
        unquote(key): pa.scalar(None if value == _MISSING_KEY else unquote(value), pa.string()) for key, value in pairs
    }


def _restore(column: pa.Array, in_pandas: dict[str, Any]) -> pa.Array:
    """Give a column the meaning that its stored type lacks: periods and bytes as text, categories as a dictionary."""
    is_uuid = column.type == pa.uuid()
    if isinstance(column, pa.ExtensionArray):
        column = column.storage
    column = column.cast(_COMPUTABLE.get(column.type, column.type))
    pandas_dtype = str(in_pandas.get("numpy_type"))
    if pandas_dtype.startswith("period[") and pa.types.is_integer(column.type):
        ordinals = column.fill_null(pd.NaT.value).to_numpy()
        periods = pd.PeriodIndex.from_ordinals(ordinals, freq=pd.PeriodDtype(pandas_dtype).freq)
        column = pa.array(periods.astype(str), pa.string(), mask=periods.isna())
    elif _is_bytes(column.type):
        texts = [None if value is None else _bytes_as_text(value, is_uuid) for value in column.to_pylist()]
        column = pa.array(texts, pa.string())
    return column.dictionary_encode() if in_pandas.get("pandas_type") == "categorical" else column


def _is_bytes(kind: pa.DataType) -> bool:
    if isinstance(kind, pa.BaseExtensionType):
        kind = kind.storage_type
    return kind in (pa.binary(), pa.large_binary(), pa.binary_view()) or kind.id == pa.binary(1).id


def _bytes_as_text(value: bytes, is_uuid: bool) -> str:
    if is_uuid:
        return str(UUID(bytes=value))
    try:
        return value.decode()
    except UnicodeDecodeError:
        return value.hex()

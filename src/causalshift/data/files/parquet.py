"""Parquet, a batch of rows at a time."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from pyarrow import parquet

from causalshift.data.files.header import tidy_names
from causalshift.data.files.source import Cells, Piece, Source, numbered

_BATCH_CELLS = 2**22


def open_parquet(path: Path) -> Source:
    schema = parquet.read_schema(path)
    index = frozenset(name for name in (schema.pandas_metadata or {}).get("index_columns", []) if isinstance(name, str))

    def pieces(positions: Sequence[int]) -> Iterator[Piece]:
        names, row = [schema.names[i] for i in positions], 1
        # Without these two settings, whole row groups are held in memory.
        with parquet.ParquetFile(path, buffer_size=2**18, pre_buffer=False) as file:
            for batch in file.iter_batches(max(_BATCH_CELLS // len(names), 1000), columns=names):
                yield partial(Cells, [batch.column(name) for name in names], numbered(row, len(batch)))
                row += len(batch)

    return Source(path, tidy_names(path, schema.names), pieces, typed_by_hand=False, not_predictors=index)

"""Parquet, a batch of rows at a time."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from pyarrow import parquet

from causalshift.tables.header import tidy_names
from causalshift.tables.source import Cells, Piece, Source, numbered

_BATCH_CELLS = 2**22


def is_parquet(path: Path) -> bool:
    return path.suffix.lower() in (".parquet", ".pq")


def row_group_ranges(path: Path) -> list[range]:
    """Runs of row groups that each make a task of reasonable size."""
    metadata = parquet.read_metadata(path)
    groups = metadata.num_row_groups
    step = max(8 * _BATCH_CELLS * groups // max(metadata.num_rows * metadata.num_columns, 1), 1)
    return [range(first, min(first + step, groups)) for first in range(0, max(groups, 1), step)]


def open_parquet(path: Path, groups: range | None) -> Source:
    schema = parquet.read_schema(path)
    index = frozenset(name for name in (schema.pandas_metadata or {}).get("index_columns", []) if isinstance(name, str))

    def pieces(positions: Sequence[int]) -> Iterator[Piece]:
        names, row = [schema.names[i] for i in positions], 1
        # Without these two settings, whole row groups are held in memory.
        with parquet.ParquetFile(path, buffer_size=2**18, pre_buffer=False) as file:
            row += sum(file.metadata.row_group(i).num_rows for i in range(groups.start if groups else 0))
            for batch in file.iter_batches(max(_BATCH_CELLS // len(names), 1000), groups and list(groups), names):
                yield partial(Cells, [batch.column(name) for name in names], numbered(row, len(batch)))
                row += len(batch)

    return Source(path, tidy_names(path, schema.names), pieces, typed_by_hand=False, not_predictors=index)

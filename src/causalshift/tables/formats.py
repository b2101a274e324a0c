"""From a file's ending to its reader."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from json import JSONDecodeError
from pathlib import Path

import pyarrow as pa

from causalshift.base.errors import InputError
from causalshift.tables.delimited import open_delimited
from causalshift.tables.h5ad import open_h5ad
from causalshift.tables.parquet import is_parquet, open_parquet, row_group_ranges
from causalshift.tables.source import Dialect, Source
from causalshift.tables.workbook import open_workbook

Part = tuple[Path, range | None]  # a file, or some row groups of a Parquet file


def parts_of(path: Path) -> list[Part]:
    return [(path, groups) for groups in row_group_ranges(path)] if is_parquet(path) else [(path, None)]


@contextmanager
def opened(part: Part, wanted: Collection[str], dialect: Dialect) -> Iterator[Source]:
    """`wanted` names help to find the header. A library's failure inside the block becomes an error with the path."""
    path, groups = part
    ending = path.suffix.lower()
    if dialect.layer is not None and ending != ".h5ad":
        raise InputError(f"--layer applies to .h5ad files, and {path} is not one. Remove it.")
    try:
        if is_parquet(path):
            yield open_parquet(path, groups)
        elif ending == ".h5ad":
            yield open_h5ad(path, dialect.layer)
        elif ending in (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"):
            yield open_workbook(path, wanted, dialect.sheet)
        else:
            yield open_delimited(path, wanted)
    except (pa.ArrowException, OSError, UnicodeError, JSONDecodeError) as error:
        raise InputError(f"Could not read {path}: {error}. If it is damaged or cut off, copy it again.") from error

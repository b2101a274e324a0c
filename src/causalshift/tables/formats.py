"""From a file's ending to its reader."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from json import JSONDecodeError
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import pyarrow as pa

from causalshift.base.errors import InputError
from causalshift.tables.delimited import open_delimited
from causalshift.tables.h5ad import is_anndata, open_anndata, open_h5ad
from causalshift.tables.parquet import holds_parquet, open_parquet, row_group_ranges
from causalshift.tables.paths import Paths, find_files
from causalshift.tables.source import Dialect, NoRows, Source
from causalshift.tables.workbook import open_workbook

if TYPE_CHECKING:
    from anndata import AnnData

Readable: TypeAlias = "Paths | AnnData"


@dataclass(frozen=True)
class Part:
    """Rows that can be read on their own: a file, some row groups of a Parquet file, or an AnnData object."""

    path: Path
    folder: Path | None = None  # the folder that the user named in place of its files
    groups: range | None = None
    data: "AnnData | None" = None


def whole_parts(given: Readable) -> list[Part]:
    """Make one part of each file that the user names, or of an object in memory."""
    if is_anndata(given):
        return [Part(Path("AnnData"), data=given)]
    return [Part(path, folder) for path, folder in find_files(given).items()]


def split_part(part: Part) -> list[Part]:
    """Split a file into tasks of reasonable size, which can be read from any working folder."""
    part = replace(part, path=part.path.absolute(), folder=part.folder and part.folder.absolute())
    with _reading(part.path):
        if holds_parquet(part.path) and part.path.stat().st_size:
            return [replace(part, groups=groups) for groups in row_group_ranges(part.path)]
    return [part]


@contextmanager
def opened(part: Part, wanted: Collection[str], dialect: Dialect) -> Iterator[Source]:
    """Open a part with the reader for its format. `wanted` names help to find the header."""
    path, ending = part.path, part.path.suffix.lower()
    with _reading(path):
        if part.data is not None:
            yield open_anndata(path, part.data, dialect.layer)
        elif not path.stat().st_size:
            raise NoRows(f"{path} is empty.")
        elif ending == ".h5ad":
            with open_h5ad(path, dialect.layer) as source:
                yield source
        elif dialect.layer is not None:
            raise InputError(f"--layer applies to .h5ad files, and {path} is not one. Remove it.")
        elif holds_parquet(path):
            yield open_parquet(path, part.groups, part.folder)
        elif ending in (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"):
            yield open_workbook(path, wanted, dialect.sheet)
        else:
            yield open_delimited(path, wanted)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    """Turn a library's failure inside the block into an error that names the file."""
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeError, JSONDecodeError) as error:
        raise InputError(f"Could not read {path}: {error}. If it is damaged or cut off, copy it again.") from error

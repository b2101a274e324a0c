"""What each file format is told, and what it provides."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pyarrow as pa

from causalshift.base.arrays import Integers
from causalshift.base.errors import InputError
from causalshift.tables.header import folded


@dataclass(frozen=True)
class Dialect:
    """What the user may have to tell about the files."""

    decimal: str | None = None
    drop_missing: bool = False
    environment_from_filename: bool = False
    sheet: str | None = None
    layer: str | None = None
    exact_labels: bool = False
    missing: tuple[str, ...] = ()  # codes that stand for a missing value
    trust_values: bool = False  # whether to skip the search for values that are not measurements

    def missing_in(self, column: str) -> tuple[str, ...]:
        """The codes that apply to a column: those for every column, and those given as column=code."""
        parts = [code.rpartition("=") for code in self.missing]
        return tuple(code for name, _, code in parts if folded(name) in ("", folded(column)))


@dataclass(frozen=True)
class Cells:
    """Some rows of the chosen columns, as text or in the file's own types."""

    columns: list[pa.Array | pa.ChunkedArray]
    rows: Integers  # each row's number as the user's editor shows it
    as_numbers: Callable[[int], pa.Array] | None = None  # for a format whose cells depend on their column's role

    def column(self, index: int, *, numbers: bool) -> pa.Array | pa.ChunkedArray:
        """Return a column to be read as numbers, or else as labels."""
        return self.as_numbers(index) if numbers and self.as_numbers else self.columns[index]


Piece = Callable[[], Cells]  # does the parsing, so that several can run at once


@dataclass(frozen=True)
class Source:
    path: Path
    names: list[str]  # "" for a column with no name
    pieces: Callable[[Sequence[int]], Iterator[Piece]]  # the rows of the columns at these positions
    typed_by_hand: bool = True  # may hold a totals row or a units row
    point_is_likely: bool = True  # False where the separator suggests decimal commas
    not_predictors: frozenset[str] = field(default_factory=frozenset)
    ambiguous: Mapping[str, str] = field(default_factory=dict)  # a gene's name, and that of its namesake in `obs`


class NoRows(InputError):
    """A file has no rows, which is an error only if no other file has any."""


def first_rows(source: Source, pieces: Iterable[Cells]) -> Cells:
    for cells in pieces:
        if len(cells.rows):
            return cells
    raise NoRows(f"{source.path} has a header but no rows.")


def numbered(first: int, count: int) -> Integers:
    return np.arange(first, first + count)

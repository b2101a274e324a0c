"""What each file format provides."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pyarrow as pa

from causalshift.data.arrays import Integers


@dataclass(frozen=True)
class Cells:
    """Some rows of the chosen columns, as text or in the file's own types."""

    columns: list[pa.Array | pa.ChunkedArray]
    rows: Integers  # each row's number as the user's editor shows it


Piece = Callable[[], Cells]  # does the parsing, so that several can run at once


@dataclass(frozen=True)
class Source:
    path: Path
    names: list[str]  # "" for a column with no name
    pieces: Callable[[Sequence[int]], Iterator[Piece]]  # the rows of the columns at these positions
    typed_by_hand: bool = True  # may hold a totals row or a units row
    point_is_likely: bool = True  # False where the separator suggests decimal commas
    not_predictors: frozenset[str] = field(default_factory=frozenset)


def numbered(first: int, count: int) -> Integers:
    return np.arange(first, first + count)

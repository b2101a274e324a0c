"""A numeric matrix that is read a block of rows at a time from wherever the user's data lie."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg.blas import daxpy
from sklearn.utils import _safe_indexing, indexable  # the first is public, despite its name

from causalshift.base.arrays import Floats, Integers
from causalshift.base.errors import ALLOW_MISSING, InputError
from causalshift.base.threads import blocks, map_ranges, serial_blas

Rows = slice | Integers
_BLOCK_CELLS = 2**18
MISSING, UNKNOWN = -1, -2


@dataclass(frozen=True)
class Indicators:
    """A categorical column. Its 0/1 columns exist only inside a block."""

    codes: Integers  # MISSING or UNKNOWN where a row has none of the levels
    width: int
    fill: Floats | None = None  # (width,) stands in such rows, which otherwise hold NaN


@dataclass(frozen=True)
class Matrix:
    """Side-by-side parts, none of them copied: 1-D or 2-D arrays, CSR arrays and `Indicators`."""

    parts: tuple[Any, ...]
    length: int
    index: Integers | None = None  # the rows of the parts that belong to this matrix, if not all
    # From such an index to those rows in the user's own form; None where the parts were computed or gathered.
    source: Callable[[Integers | None], Any] | None = field(default=None, repr=False, compare=False)

    @cached_property
    def widths(self) -> list[int]:
        """The number of columns of each part."""
        return [
            part.width if isinstance(part, Indicators) else 1 if part.ndim == 1 else part.shape[1]
            for part in self.parts
        ]

    @cached_property
    def width(self) -> int:
        """The number of columns."""
        return sum(self.widths)

    @property
    def block_rows(self) -> int:
        """Rows of a block that stays in cache yet outweighs the cost of visiting each part."""
        return max(_BLOCK_CELLS // max(self.width, 1), min(4 * len(self.parts), 4096), 16)

    def subset(self, rows: Integers) -> "Matrix":
        """Some rows, given by position. No values are copied."""
        return replace(self, length=len(rows), index=rows if self.index is None else self.index[rows])

    def as_given(self) -> Any:
        """These rows as the user gave them, such as a frame, for another library's estimator."""
        return self.take() if self.source is None else self.source(self.index)

    def copy(self) -> "Matrix":
        """These rows in parts of their own: codes for each category, and otherwise dense tables."""
        parts: list[Any] = []
        for part in self.parts:
            if isinstance(part, Indicators):
                parts.append(replace(part, codes=part.codes.copy() if self.index is None else part.codes[self.index]))
            else:
                parts.append(replace(self, parts=(part,)).take())
        return Matrix(tuple(parts), self.length)

    def like(self, values: Floats) -> "Matrix":
        """Values (n, k) for these rows, laid out so that they can stand beside the other matrices of a data set."""
        if self.index is None:
            return Matrix((values,), self.length)
        scattered = np.zeros((int(self.index.max()) + 1, values.shape[1]))
        scattered[self.index] = values
        return replace(self, parts=(scattered,), source=None)

    def beside(self, *others: "Matrix") -> "Matrix":
        """Join matrices that hold the same rows."""
        return replace(self, parts=self.parts + tuple(part for other in others for part in other.parts))

    @property
    def by_row(self) -> bool:
        """Whether the values of a row lie next to each other in memory."""
        first = self.parts[0]
        return sparse.issparse(first) or (_is_table(first) and not _by_column(first))

    def buffer(self, rows: int) -> Floats:
        """Room for a block, laid out like the data so that filling it writes in sequence."""
        return np.empty((rows, self.width), order="C" if self.by_row else "F")

    def take(self, rows: Rows = slice(None), out: Floats | None = None) -> Floats:
        """A float64 copy of some rows, in the first rows of `out` if given."""
        if self.index is not None:
            rows = self.index[rows]
        count = len(range(self.length)[rows]) if isinstance(rows, slice) else len(rows)
        out = self.buffer(count) if out is None else out[:count]
        start = 0
        for part, width in zip(self.parts, self.widths, strict=True):
            target = out[:, start : start + width]
            start += width
            if isinstance(part, Indicators):
                target[:] = 0
                codes = part.codes[rows]
                target[np.arange(count), np.maximum(codes, 0)] = 1
                target[codes < 0] = np.nan if part.fill is None else part.fill
            elif not isinstance(part, np.ndarray):
                target[:] = part[rows].toarray()
            elif part.ndim == 1:
                _gather(part, rows, target[:, 0])
            elif _by_column(part) and not isinstance(rows, slice):
                for j in range(width):
                    _gather(part[:, j], rows, target[:, j])
            else:
                _gather(part, rows, target)
        return out

    def times(self, coef: Floats) -> Floats:
        """The product with a (width, k) array. NaN or infinity in a row carries into its result."""
        first = self.parts[0]
        if self.index is None and coef.shape[1] <= 3 and all(map(_is_float_column, self.parts)):
            return self._sum_of_columns(coef)
        result = np.empty((self.length, coef.shape[1]))
        direct = len(self.parts) == 1 and self.index is None and _is_table(first)

        def multiply(start: int, stop: int) -> None:
            size = self.block_rows * (8 if direct else 1)
            buffer = None if direct else self.buffer(min(size, stop - start))
            with np.errstate(all="ignore"):
                for rows in blocks(start, stop, size):
                    result[rows] = (first[rows] if direct else self.take(rows, buffer)) @ coef

        map_ranges(multiply, self.length, self.width)
        return result

    def _sum_of_columns(self, coef: Floats) -> Floats:
        """`times`, without first copying separate columns side by side."""
        result = np.zeros((coef.shape[1], self.length))
        with serial_blas:
            for rows in blocks(0, self.length, _BLOCK_CELLS // 4):  # so that the sums stay in cache
                for total, factors in zip(result[:, rows], coef.T.tolist(), strict=True):
                    for part, factor in zip(self.parts, factors, strict=True):
                        daxpy(part[rows], total, a=factor)
        return result.T

    def check_finite(self, names: Sequence[str], *, gaps: bool = False) -> None:
        """Raise at the first infinity and, unless `gaps`, NaN. Fast paths call this once their result shows one."""
        for rows in blocks(0, self.length, self.block_rows):
            block = self.take(rows)
            if (bad := np.isinf(block) if gaps else ~np.isfinite(block)).any():
                row, column = np.argwhere(bad)[0]
                kind = "a missing value (NaN)" if np.isnan(block[row, column]) else "an infinite value (inf)"
                remedy = "Drop such rows or fill the values in."
                if np.isnan(block[row, column]):
                    remedy += f" {ALLOW_MISSING}"
                row += rows.start
                raise InputError(
                    f"Column {names[column]!r} has {kind} in row "
                    f"{row if self.index is None else self.index[row]} (counting from 0). {remedy}"
                )


def rows_of(values: Any, rows: Integers | None) -> Any:
    """Some rows of an array, sparse matrix, frame or list, in its own type. None stands for all."""
    return values if rows is None else _safe_indexing(indexable(values)[0], rows)


def no_columns(rows: int) -> Matrix:
    """What stands for an X that cannot be read."""
    return Matrix((np.empty((rows, 0)),), rows)


def _is_table(part: Any) -> bool:
    return not isinstance(part, Indicators) and part.ndim == 2


def _is_float_column(part: Any) -> bool:
    return isinstance(part, np.ndarray) and part.ndim == 1 and part.dtype == np.float64


def _by_column(array: np.ndarray) -> bool:
    return abs(array.strides[0]) < abs(array.strides[1])


def _gather(array: np.ndarray, rows: Rows, out: Floats) -> None:
    # `take` would first copy all of an array that is strided, or unaligned as one off the network can be.
    if isinstance(rows, slice) or not (array.flags.c_contiguous and array.flags.aligned):
        out[:] = array[rows]
    elif array.dtype == out.dtype and out.flags.c_contiguous:
        array.take(rows, axis=0, out=out, mode="clip")  # the default mode writes through a buffer
    else:
        out[:] = array.take(rows, axis=0)

"""Sums over the rows: by block, by thread, by part and by environment."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from operator import add

import numpy as np
from scipy import sparse

from causalshift.base.arrays import Floats, Integers, totals
from causalshift.base.threads import blocks, map_ranges

_BLOCK_CELLS = 2**18
_FEWEST_ROWS, _MOST_ROWS = 512, 2**14


@dataclass(frozen=True)
class Sums:
    """Arrays that are added term by term."""

    terms: tuple[Floats, ...]

    def __add__(self, other: "Sums") -> "Sums":
        return Sums(tuple(mine + theirs for mine, theirs in zip(self.terms, other.terms, strict=True)))


def sum_blocks(task: Callable[[slice], Sums], length: int, width: int) -> Sums:
    """The total of `task` over blocks of rows that stay in cache, on several threads."""
    size = min(max(_BLOCK_CELLS // width, _FEWEST_ROWS), _MOST_ROWS)

    def over_range(start: int, stop: int) -> Sums:
        with np.errstate(all="ignore"):  # a trial step may overflow, and is then shortened
            return reduce(add, map(task, blocks(start, stop, size)))

    return reduce(add, map_ranges(over_range, length, width))


def products_by_code(codes: Integers, left: Floats, right: Floats, count: int) -> Floats:
    """For each of `count` codes, the sum (count, a, b) of the outer products of its rows of (n, a) and (n, b)."""
    rows, width = left.shape
    if width == right.shape[1] == 1:
        return totals(codes, left[:, 0] * right[:, 0], count).reshape(count, 1, 1)
    places = codes[:, None] * width + np.arange(width)
    starts = np.arange(rows + 1) * width
    spread = sparse.csc_array((left.ravel(), places.ravel(), starts), shape=(count * width, rows))
    return (spread @ right).reshape(count, width, right.shape[1])

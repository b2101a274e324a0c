"""Rows that people add to a table and that are not data: units and totals."""

import re
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from causalshift.base.arrays import Floats
from causalshift.tables.numbers import FORMULA_ERRORS, is_missing, is_number

_WORDS = r"\W*({})\b(\W*| \(.*| of .*)"
_TOTAL = re.compile(_WORDS.format("(grand |sub-?)?totals?|sums?|summe|gesamt"), re.IGNORECASE)
_AVERAGE = re.compile(_WORDS.format("mean|average|overall"), re.IGNORECASE)  # these also name ordinary levels
_ACCOUNTING = re.compile(r"\(\d+[.,][\d.,]+\)|\d[\d.,]*-")  # negative numbers, which are refused cell by cell
_DASHES = ("-", "--", "—")
TOTALS = "This looks like a totals row, not an observation. Remove it."
UNITS = "This looks like a row of units or a second header, not an observation. Remove it."


def explain(cells: Sequence[str], number_cells: Sequence[str]) -> str | None:
    """Why a whole row, and not one cell of it, may be at fault."""
    if any(_TOTAL.fullmatch(cell) for cell in cells):
        return TOTALS
    if any(cell in FORMULA_ERRORS or _ACCOUNTING.fullmatch(cell) for cell in number_cells):
        return None
    words = any(cell.strip() in _DASHES or not is_missing(cell) for cell in number_cells)
    return UNITS if words and len(number_cells) > 1 and not any(map(is_number, number_cells)) else None


def holds_only_dashes(cells: Sequence[str]) -> bool:
    """Whether several cells are dashes, and the others empty."""
    filled = [cell for cell in cells if cell]
    return len(filled) > 1 and all(cell in _DASHES for cell in filled)


class TotalsWatch:
    """Tells, once a file has been read, whether its last row sums up or averages the others."""

    def __init__(self) -> None:
        self._sums: Floats | float = 0.0
        self._count = 0
        self._last_numbers: Floats = np.empty(0)
        self._last_texts: list[Any] = []  # the text columns of the last batch

    def see(self, columns: Collection[Any]) -> None:
        """Take in a batch of NumPy floats and Arrow arrays."""
        numbers = [column for column in columns if isinstance(column, np.ndarray)]
        self._sums = self._sums + np.array([column.sum() for column in numbers])
        self._count += len(next(iter(columns)))
        self._last_numbers = np.array([column[-1] for column in numbers])
        self._last_texts = [column for column in columns if not isinstance(column, np.ndarray)]

    def ends_in_totals(self) -> bool:
        """Whether the last row is called a total, is the sum in every column, or is called and is the average."""
        if self._count < 4:
            return False
        last = self._last_numbers
        others = self._sums - last
        summed = np.isclose(last, others, rtol=1e-4, atol=0) & (last != 0)
        averaged = np.isclose(last, others / (self._count - 1), rtol=0.01, atol=0.005)
        if self._called(_TOTAL) or (len(last) > 1 and summed.all()):
            return True
        return self._called(_AVERAGE) and averaged.sum() > len(last) / 2

    def _called(self, words: re.Pattern[str]) -> bool:
        for column in self._last_texts:
            last = str(column[-1].as_py())
            # An environment may be called "total", but then it has more than one row.
            if words.fullmatch(last) and column.to_pylist().count(last) == 1:
                return True
        return False

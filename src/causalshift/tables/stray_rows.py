"""Rows that people add to a table and that are not data: units and totals."""

import re
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from causalshift.base.arrays import Floats
from causalshift.tables.numbers import is_missing, is_number

_TOTAL = re.compile(
    r"\W*((grand |sub-?)?totals?|sums?|summe|gesamt|mean|average|overall)\b(\W*| \(.*| of .*)", re.IGNORECASE
)
TOTALS = "This looks like a totals row, not an observation. Remove it."
UNITS = "This looks like a row of units or a second header, not an observation. Remove it."


def explain(cells: Sequence[str], number_cells: Sequence[str]) -> str | None:
    """Why a whole row, and not one cell of it, may be at fault."""
    if any(_TOTAL.fullmatch(cell) for cell in cells):
        return TOTALS
    words = any(cell.strip() in ("-", "—") or not is_missing(cell) for cell in number_cells)
    return UNITS if words and len(number_cells) > 1 and not any(map(is_number, number_cells)) else None


class TotalsWatch:
    """Tells, once a file has been read, whether its last row sums up the others."""

    def __init__(self) -> None:
        self._sums: Floats | float = 0.0
        self._count = 0
        self._last: tuple[Floats, bool] | None = None

    def see(self, columns: Collection[Any]) -> None:
        """Take in a batch of NumPy floats and Arrow arrays."""
        numbers = [column for column in columns if isinstance(column, np.ndarray)]
        self._sums = self._sums + np.array([column.sum() for column in numbers])
        self._count += len(next(iter(columns)))
        named = False
        for column in columns:
            if not isinstance(column, np.ndarray):
                last = str(column[-1].as_py())
                # An environment may be called "total", but then it has more than one row.
                named |= bool(_TOTAL.fullmatch(last)) and column.to_pylist().count(last) == 1
        self._last = np.array([column[-1] for column in numbers]), named

    def ends_in_totals(self) -> bool:
        if self._last is None or self._count < 4:
            return False
        last, named = self._last
        summed = np.isclose(last, self._sums - last, rtol=1e-4, atol=0) & (last != 0)
        return bool(named or (len(last) > 1 and summed.all()))

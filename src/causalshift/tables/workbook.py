"""Excel and OpenDocument workbooks."""

import datetime
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook

from causalshift.base.errors import InputError, listing
from causalshift.base.labels import plain_label
from causalshift.tables.header import LOOK_AHEAD, find_header, tidy_names
from causalshift.tables.source import Cells, Piece, Source


def open_workbook(path: Path, wanted: Collection[str], sheet: str | None) -> Source:
    """Unless `sheet` names one, the sheet is the only one whose header holds the most `wanted` names."""
    try:
        with CalamineWorkbook.from_path(path) as book:
            if sheet is not None and sheet not in book.sheet_names:
                raise InputError(f"{path} has no sheet {sheet!r}. Its sheets are {listing(book.sheet_names)}.")
            names = [sheet] if sheet else book.sheet_names
            sheets = {name: book.get_sheet_by_name(name, load_merged_cells=False) for name in names}
    except CalamineError as error:
        raise InputError(f"{path} is not a readable workbook ({error}). Save it again, with no password.") from None
    headers = {}
    for name, each in sheets.items():
        top = [list(map(_text, row)) for row in each.to_python(nrows=LOOK_AHEAD)]
        if any(cell.strip() for row in top for cell in row):
            headers[name] = find_header(top, wanted)
    if not headers:
        raise InputError(f"{path} is empty.")
    most = max(matched for _, matched in headers.values())
    chosen, *others = (name for name, (_, matched) in headers.items() if matched == most)
    if others:
        raise InputError(
            f"{path} has several sheets that could hold the table: {listing([chosen, *others])}. Name one with --sheet."
        )
    rows, at = sheets[chosen].to_python(), headers[chosen][0]
    first = (sheets[chosen].start or (0, 0))[0] + 1
    filled = [i for i in range(at + 1, len(rows)) if any(cell != "" and str(cell).strip() for cell in rows[i])]

    def pieces(positions: Sequence[int]) -> Iterator[Piece]:
        yield partial(Cells, [_column([rows[i][j] for i in filled]) for j in positions], np.array(filled, int) + first)

    return Source(path, tidy_names(path, list(map(_text, rows[at]))), pieces)


def _column(cells: list[Any]) -> pa.Array:
    numeric = all(type(cell) in (float, int) for cell in cells)
    return pa.array(cells, pa.float64()) if numeric else pa.array(list(map(_text, cells)), pa.string())


def _text(cell: Any) -> str:
    """As the sheet shows it, near enough: a whole number has no decimal point."""
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return str(plain_label(cell) if isinstance(cell, datetime.date) else cell)

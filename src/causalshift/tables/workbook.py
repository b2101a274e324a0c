"""Excel and OpenDocument workbooks."""

import datetime
from collections.abc import Collection, Iterator, Sequence
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, CellError

from causalshift.base.errors import InputError, listing
from causalshift.base.labels import plain_label
from causalshift.tables.header import LOOK_AHEAD, find_header, tidy_names
from causalshift.tables.numbers import is_missing
from causalshift.tables.source import Cells, NoRows, Piece, Source

_LONG_CODE = 1e10  # from here on, a number that is copied to a text file would be written with an exponent


def open_workbook(path: Path, wanted: Collection[str], sheet: str | None) -> Source:
    """Read the table on `sheet`, or else on the only sheet whose header holds the most `wanted` names.

    A cell that is merged down several rows labels each of them, but is refused as a measurement.
    """
    knows_merges = path.suffix.lower() != ".ods"
    try:
        with CalamineWorkbook.from_path(path) as book:
            if sheet is not None and sheet not in book.sheet_names:
                raise InputError(f"{path} has no sheet {sheet!r}. Its sheets are {listing(book.sheet_names)}.")
            titles = [sheet] if sheet else book.sheet_names
            sheets = {title: book.get_sheet_by_name(title, load_merged_cells=knows_merges) for title in titles}
    except CalamineError as error:
        raise InputError(f"{path} is not a readable workbook ({error}). Save it again, with no password.") from None
    chosen, header = _find_table(path, sheets, wanted)
    rows = [list(map(_error_as_text, row)) for row in chosen.to_python(preserve_errors=True)]
    names = tidy_names(path, list(map(_text, rows[header])))
    first = (chosen.start or (0, 0))[0] + 1
    filled = [i for i in range(header + 1, len(rows)) if not all(map(_is_blank, rows[i]))]
    merged = _fill_merged_cells(chosen, rows, header) if knows_merges else set()

    def as_numbers(positions: Sequence[int], index: int) -> pa.Array:
        j = positions[index]
        for i in filled:
            if (i, j) in merged and not is_missing(_text(rows[i][j])):
                raise InputError(
                    f"{path}, row {first + i}, column {names[j]!r}: the cell is merged with the one above, so one "
                    "number would count for several rows. Unmerge the cells and fill in each; or, if the column is a "
                    "predictor that holds groups, name it in --categorical when fitting."
                )
        return _column([rows[i][j] for i in filled], as_numbers=True)

    def pieces(positions: Sequence[int]) -> Iterator[Piece]:
        columns = [_column([rows[i][j] for i in filled]) for j in positions]
        yield partial(Cells, columns, np.array(filled, int) + first, partial(as_numbers, positions))

    return Source(path, names, pieces)


def _find_table(path: Path, sheets: dict[str, CalamineSheet], wanted: Collection[str]) -> tuple[CalamineSheet, int]:
    """Find the sheet that holds the table, and the position of its header."""
    headers = {}
    for title, sheet in sheets.items():
        top = [list(map(_text, row)) for row in sheet.to_python(nrows=LOOK_AHEAD)]
        if any(cell.strip() for row in top for cell in row):
            headers[title] = find_header(top, wanted)
    if not headers:
        raise NoRows(f"{path} is empty.")
    most = max(matched for _, matched in headers.values())
    chosen, *others = (title for title, (_, matched) in headers.items() if matched == most)
    if others:
        raise InputError(
            f"{path} has several sheets that could hold the table: {listing([chosen, *others])}. Name one with --sheet."
        )
    return sheets[chosen], headers[chosen][0]


def _fill_merged_cells(sheet: CalamineSheet, rows: list[list[Any]], header: int) -> set[tuple[int, int]]:
    """Copy each merged cell below the header down its first column, and return the places that were filled."""
    first_row, first_column = sheet.start or (0, 0)
    places = set()
    for (top, left), (bottom, _) in sheet.merged_cell_ranges:
        top, bottom, j = top - first_row, bottom - first_row, left - first_column
        if top > header and 0 <= j < sheet.width:
            for i in range(top + 1, min(bottom + 1, len(rows))):
                rows[i][j] = rows[top][j]
                places.add((i, j))
    return places


def _column(cells: list[Any], *, as_numbers: bool = False) -> pa.Array:
    """Gather cells as numbers or as booleans if, blanks aside, they are nothing else; otherwise as text."""
    values = [None if _is_blank(cell) else cell for cell in cells]
    types = {type(value) for value in values if value is not None}
    if types == {bool}:
        return pa.array(values, pa.bool_())
    is_code = not as_numbers and any(isinstance(value, float | int) and abs(value) >= _LONG_CODE for value in values)
    if types and types <= {float, int} and not is_code:
        return pa.array(values, pa.float64())
    return pa.array(list(map(_text_without_decimal_mark if as_numbers else _text, cells)), pa.string())


def _error_as_text(cell: Any) -> Any:
    """A failed formula as the sheet shows it, such as #REF!. Only #N/A means that the value is missing."""
    if not isinstance(cell, CellError):
        return cell
    return "" if cell.value == "#N/A" else cell.value


def _is_blank(cell: Any) -> bool:
    return isinstance(cell, str) and not cell.strip()


def _text(cell: Any) -> str:
    """Write a cell as the sheet shows it, near enough: a whole number has no decimal point."""
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return str(plain_label(cell) if isinstance(cell, datetime.date) else cell)


def _text_without_decimal_mark(cell: Any) -> str:
    """Write the number 1.234 as 1234e-3, which means the same whichever mark the text cells beside it use."""
    if not isinstance(cell, float) or cell.is_integer():
        return _text(cell)
    negative, digits, exponent = Decimal(repr(cell)).as_tuple()
    return f"{'-' if negative else ''}{''.join(map(str, digits))}e{exponent}"

"""Text cells as numbers. Nothing is rounded or guessed: a cell is a number, missing, or an error."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from causalshift.base.arrays import Floats

MISSING = (
    "",
    "na",
    "n/a",
    "n.a.",
    "nan",
    "null",
    "none",
    "<na>",
    "#n/a",
    "#na",
    "missing",
    ".",
    "-",
    "--",
    "—",
    "?",
    "\\n",
)

_AMBIGUOUS = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}")
_PLAIN = re.compile(r"[-+]?(?:\d+([.,])?\d*|([.,])\d+)(?:e[-+]?\d+)?", re.IGNORECASE)
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([., '’\u00a0\u202f])\d{3}(?:\1\d{3})*(?:(?!\1)([.,])\d+)?")


class BadCell(Exception):
    """The first cell of a column that is not a number, and why."""

    def __init__(self, index: int, problem: str) -> None:
        self.index, self.problem = index, problem


@dataclass(frozen=True)
class Notation:
    """How a file writes numbers. `decimal` is None where its cells do not tell."""

    decimal: str | None
    stated: bool = False  # the user said so, and the other mark can only group thousands


def is_missing(cell: str) -> bool:
    return cell.strip().casefold() in MISSING


def is_number(cell: str) -> bool:
    cell = cell.strip().replace("−", "-")
    return bool(_PLAIN.fullmatch(cell) or _GROUPED.fullmatch(cell))


def infer_notation(cells: Iterable[str], point_is_likely: bool) -> Notation:
    marks = {_decimal_mark(cell.strip()) for cell in cells}
    if "." in marks or "," in marks:
        return Notation("." if "." in marks else ",")
    return Notation("." if point_is_likely else None)


def _decimal_mark(cell: str) -> str | None:
    """The decimal mark that a cell proves."""
    if _AMBIGUOUS.fullmatch(cell):
        return None
    if plain := _PLAIN.fullmatch(cell):
        return plain[1] or plain[2]
    grouped = _GROUPED.fullmatch(cell)
    return grouped and (grouped[2] or {",": ".", ".": ","}.get(grouped[1]))


def to_numbers(column: pa.Array | pa.ChunkedArray, notation: Notation) -> Floats:
    """NaN where a cell is missing."""
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if not is_text(column.type):
        if pa.types.is_temporal(column.type) or pa.types.is_nested(column.type):
            raise BadCell(0, f"the column's type is {column.type}, not a number. Leave it out, or convert it.")
        return _cast(column)
    # Three tries, from the fastest to the most forgiving.
    if notation.decimal == ".":
        try:
            return _cast(column)
        except pa.ArrowInvalid:
            pass
    column = pc.utf8_trim_whitespace(column.cast(pa.string()))
    column = pc.if_else(pc.is_in(pc.utf8_lower(column), pa.array(MISSING)), None, column)
    if notation.decimal == "." or not pc.any(pc.match_substring(column, ".")).as_py():
        try:
            return _cast(pc.replace_substring(column, ",", ".") if notation.decimal == "," else column)
        except pa.ArrowInvalid:
            pass
    cells = column.to_pylist()
    grouping = {match[1] for cell in cells if cell and _decimal_mark(cell) and (match := _GROUPED.fullmatch(cell))}
    return np.array([np.nan if cell is None else _parse(i, cell, notation, grouping) for i, cell in enumerate(cells)])


def is_text(kind: pa.DataType) -> bool:
    return bool(pa.types.is_string(kind) or pa.types.is_large_string(kind) or pa.types.is_string_view(kind))


def _cast(column: pa.Array | pa.ChunkedArray) -> Floats:
    return column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)


def _parse(index: int, written: str, notation: Notation, grouping: set[str]) -> float:
    cell = written.replace("−", "-")
    if (ambiguous := _AMBIGUOUS.fullmatch(cell)) and (mark := ambiguous[1]) != notation.decimal:
        if notation.stated or mark in grouping:
            return float(cell.replace(mark, ""))
        raise BadCell(
            index,
            f"{written!r} is ambiguous: it could be {cell.replace(mark, '')} or {float(cell.replace(',', '.'))}. "
            "Name the file's decimal mark with --decimal . or --decimal ,",
        )
    if _PLAIN.fullmatch(cell):
        return float(cell.replace(",", "."))
    if grouped := _GROUPED.fullmatch(cell):
        return float(cell.replace(grouped[1], "").replace(",", "."))
    raise BadCell(
        index,
        f"{written[:60]!r} is not a number. Mend the cell; or, if the column is a predictor that holds groups, "
        "name it in --categorical when fitting.",
    )

"""Text cells as numbers. Nothing is rounded or guessed: a cell is a number, true or false, missing, or an error."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from causalshift.base.arrays import Floats
from causalshift.base.canonical import TRUTH_VALUES, with_decimal_point

_MISSING_WORDS = (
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
FORMULA_ERRORS = ("#REF!", "#DIV/0!", "#VALUE!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!")  # but #N/A

_MEND = (
    "Mend the cell; or, if it stands for a missing value, name it in --missing; or, if the column is a predictor "
    "that holds groups, name it in --categorical when fitting."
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


def is_missing(cell: str, codes: Sequence[str] = ()) -> bool:
    """Whether a cell is a usual word for a missing number, or one of the user's `codes` for it."""
    if cell.strip().lower() in _missing_words(codes):
        return True
    return bool(codes) and _code_number(cell) in map(_code_number, codes)


def _missing_words(codes: Sequence[str]) -> tuple[str, ...]:
    return _MISSING_WORDS + tuple(code.strip().lower() for code in codes) if codes else _MISSING_WORDS


def _code_number(code: str) -> float:
    """The number that a missing-value code stands for, or NaN, which equals nothing, for a word."""
    try:
        return float(with_decimal_point(code.strip().replace("−", "-")))
    except ValueError:
        return float("nan")


def is_truth_value(cell: str) -> bool:
    """Whether a cell says true or false, in any case."""
    return cell.strip().lower() in TRUTH_VALUES


def is_number(cell: str) -> bool:
    """Whether a cell is a number in some notation."""
    cell = cell.strip().replace("−", "-")
    return bool(_PLAIN.fullmatch(cell) or _GROUPED.fullmatch(cell))


def infer_notation(cells: Iterable[str], point_is_likely: bool) -> Notation:
    """The notation that some cells prove, or else the likely one."""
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


def to_numbers(column: pa.Array | pa.ChunkedArray, notation: Notation, codes: Sequence[str] = ()) -> Floats:
    """A column's numbers, with 1 and 0 for true and false, and NaN where a cell is missing or one of `codes`."""
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if pa.types.is_temporal(column.type) or pa.types.is_nested(column.type):
        raise BadCell(0, f"the column's type is {column.type}, not a number. Leave it out, or convert it.")
    numbers = _read_text(column, notation, codes) if is_text(column.type) else _cast(column)
    if not codes:
        return numbers
    precision = np.float32 if pa.types.is_float32(column.type) else np.float64  # -999.9 differs between them
    return np.where(np.isin(numbers, np.array([_code_number(code) for code in codes], precision)), np.nan, numbers)


def _read_text(column: pa.Array | pa.ChunkedArray, notation: Notation, codes: Sequence[str]) -> Floats:
    # The tries go from the fastest to the most forgiving.
    with suppress(pa.ArrowInvalid):
        if len(column) and is_truth_value(column[0].as_py() or ""):
            return _cast(column.cast(pa.bool_()))
        if notation.decimal == ".":
            return _cast(column)
    column = pc.utf8_trim_whitespace(column.cast(pa.string()))
    lowered = pc.utf8_lower(column)
    column = pc.if_else(pc.is_in(lowered, pa.array(_missing_words(codes))), None, column)
    if notation.decimal == "." or not pc.any(pc.match_substring(column, ".")).as_py():
        try:
            return _cast(pc.replace_substring(column, ",", ".") if notation.decimal == "," else column)
        except pa.ArrowInvalid:
            pass
    is_truth = pc.is_in(lowered, pa.array(list(TRUTH_VALUES)))
    if 2 * pc.sum(is_truth).as_py() > len(column) - column.null_count:  # a stray TRUE among numbers is no 1
        return _read_truth_values(column, is_truth)
    cells = column.to_pylist()
    grouping = {match[1] for cell in cells if cell and _decimal_mark(cell) and (match := _GROUPED.fullmatch(cell))}
    return np.array([np.nan if cell is None else _parse(i, cell, notation, grouping) for i, cell in enumerate(cells)])


def _read_truth_values(column: pa.Array | pa.ChunkedArray, is_truth: pa.Array | pa.ChunkedArray) -> Floats:
    stray = pc.index(pc.and_not(column.is_valid(), is_truth), True).as_py()
    if stray >= 0:
        raise BadCell(stray, f"{column[stray].as_py()[:60]!r} is neither true nor false. {_MEND}")
    return _cast(column.cast(pa.bool_()))


def is_text(kind: pa.DataType) -> bool:
    """Whether an Arrow type is one of those for strings."""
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
    raise BadCell(index, f"{written[:60]!r} is not a number. {_MEND}")

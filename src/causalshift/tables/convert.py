"""One file's cells as checked numbers and labels, with errors that name the file, row and column."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from causalshift.base.arrays import Integers, Mask
from causalshift.base.canonical import with_decimal_point
from causalshift.base.categories import check_categories
from causalshift.base.errors import ALLOW_MISSING, InputError
from causalshift.base.labels import encode_labels, factorize_arrow, is_ordered, label_text
from causalshift.tables import stray_rows
from causalshift.tables.numbers import (
    FORMULA_ERRORS,
    BadCell,
    Notation,
    is_missing,
    is_number,
    is_text,
    is_truth_value,
    to_numbers,
)
from causalshift.tables.source import Cells, Dialect, Source

Kind = Literal["number", "label", "number or missing", "label or missing", "verbatim"]
_SAMPLE_CELLS = 20_000
TELLING_CELLS = 2000  # so many of a column's first cells tell its kind
_SCANNED_CELLS = 2**14
_MISSING = "the value is missing. Fill it in, or leave such rows out with --drop-missing."


@dataclass(frozen=True)
class Batch:
    """Some rows of one file, converted and checked."""

    columns: dict[str, Any]  # NumPy floats; Arrow dictionaries of labels, and arrays of verbatim cells
    rows: Integers
    complete: np.ndarray | None  # None where no value is missing

    def subset(self, chosen: Mask) -> "Batch":
        """The rows that `chosen` marks."""
        columns = {
            name: values[chosen] if isinstance(values, np.ndarray) else values.filter(chosen)
            for name, values in self.columns.items()
        }
        return Batch(columns, self.rows[chosen], None if self.complete is None else self.complete[chosen])


def first_text_cells(column: Any, width: int) -> list[str]:
    """A column's first cells, if it is text."""
    head = column[: max(_SAMPLE_CELLS // width, 10)]
    return head.drop_null().to_pylist()[:TELLING_CELLS] if is_text(column.type) else []


def from_first_value(column: Any, missing: Sequence[str]) -> Any:
    """A column from its first cell that is not missing; empty if there is none."""
    if pa.types.is_nested(column.type):  # lists and records, which `convert` refuses by name
        return column
    for start in range(0, len(column), _SCANNED_CELLS):
        cells = column[start : start + _SCANNED_CELLS]
        if not start and not _is_gap(cells[0].as_py(), missing):
            return column
        codes, distinct = factorize_arrow(cells)
        present = np.array([*(not _is_gap(value, missing) for value in distinct), False])[codes]
        if present.any():
            return column[start + int(present.argmax()) :]
    return column[:0]


def _is_gap(value: Any, missing: Sequence[str]) -> bool:
    return value is None or is_missing(str(value), missing)


def infer_kind(name: str, column: Any, width: int, missing: Sequence[str]) -> Kind:
    """Whether a predictor holds numbers or labels, judged by its first cells that are not `missing` codes."""
    declared = pa.types.is_dictionary(column.type)
    if not declared and _holds_numbers(column, width, missing):
        return "number"
    labels = to_labels(column, missing).drop_null()
    try:
        check_categories(name, encode_labels(labels, name).rows, declared=declared)
    except InputError as error:
        raise InputError(f"{error} Choose the predictors with --features or --exclude.") from None
    return "label"


def _holds_numbers(column: Any, width: int, codes: Sequence[str]) -> bool:
    """Text does, unless most cells and most distinct cells are words: a stray word never makes a category."""
    if not is_text(column.type):
        is_date = pa.types.is_temporal(column.type) and not pa.types.is_duration(column.type)
        return not is_date
    counts = Counter(first_text_cells(column, width))
    cells = [cell for cell in counts if not is_missing(cell, codes)]
    if all(map(is_truth_value, cells)):
        return True
    numbers = [cell for cell in cells if is_number(cell)]
    most_cells = 2 * sum(counts[cell] for cell in numbers) >= sum(counts[cell] for cell in cells)
    return most_cells or 2 * len(numbers) > len(cells)


def convert(
    source: Source,
    cells: Cells,
    kinds: dict[str, Kind],
    notation: Notation,
    dialect: Dialect,
    predictors: Collection[str],
) -> Batch:
    """Read each column as its kind. A missing value is an error, unless the kind or the dialect allows it."""
    columns: dict[str, Any] = {}
    complete = None
    for (name, kind), column in zip(kinds.items(), cells.columns, strict=True):
        try:
            if kind == "verbatim":
                columns[name] = column
                continue
            if kind in ("label", "label or missing"):
                values: Any = to_labels(column, dialect.missing_in(name), decimal_comma=notation.decimal == ",")
                _check_no_formula_errors(values)
                present = values.is_valid().to_numpy(zero_copy_only=False) | (kind == "label or missing")
            else:
                values = to_numbers(column, notation, dialect.missing_in(name))
                present = np.isfinite(values) if kind == "number" else ~np.isinf(values)
            if not present.all():
                if kind != "label" and np.isinf(values).any():
                    raise BadCell(int(np.isinf(values).argmax()), "the value is infinite. Mend or remove it.")
                if not dialect.drop_missing:
                    raise BadCell(
                        int(present.argmin()), f"{_MISSING} {ALLOW_MISSING}" if name in predictors else _MISSING
                    )
                complete = present if complete is None else complete & present
        except BadCell as bad:
            raise _locate(source, cells, list(kinds.values()), name, bad) from None
        columns[name] = values
    return Batch(columns, cells.rows, complete)


def to_labels(column: Any, missing: Sequence[str], *, decimal_comma: bool = False) -> pa.DictionaryArray:
    """Each cell's canonical text. Only an empty cell or one of the codes in `missing` is null: NA is a label."""
    if pa.types.is_nested(column.type):
        raise BadCell(0, f"the column's type is {column.type}, not a label. Leave it out, or convert it.")

    def text_of(value: Any) -> str:
        return with_decimal_point(label_text(value)) if decimal_comma else label_text(value)

    absent = {"", *map(text_of, missing)}
    codes, distinct = factorize_arrow(column)
    texts = [None if text in absent else text for text in map(text_of, distinct)]
    recode, labels = pd.factorize(np.array([*texts, None], dtype=object))  # the last is for the code -1
    codes = recode.astype(np.int32)[codes]
    return pa.DictionaryArray.from_arrays(
        codes, pa.array(labels, pa.string()), mask=codes < 0, ordered=is_ordered(column.type)
    )


def _check_no_formula_errors(labels: pa.DictionaryArray) -> None:
    errors = pa.array(FORMULA_ERRORS)
    if pc.any(pc.is_in(labels.dictionary, errors)).as_py():
        row = pc.index(pc.is_in(labels.dictionary_decode(), errors), True).as_py()
        if row >= 0:
            raise BadCell(
                row,
                f"{labels[row].as_py()!r} is a spreadsheet's error, not a label. Mend the formula or, if it stands "
                "for a missing value, name it in --missing.",
            )


def check_first_row(source: Source, head: Cells) -> None:
    """Refuse dashes under the header, and nothing else: units of no dimension, which would pass for a row of gaps."""
    row = ["" if column[0].as_py() is None else str(column[0].as_py()).strip() for column in head.columns]
    if stray_rows.holds_only_dashes(row):
        raise InputError(f"{source.path}, row {head.rows[0]}: {stray_rows.UNITS} If it is data, write NA for its gaps.")


def _locate(source: Source, cells: Cells, kinds: Sequence[Kind], name: str, bad: BadCell) -> InputError:
    where = f"{source.path}, row {cells.rows[bad.index]}, column {name!r}"
    row = [str(column[bad.index].as_py()) for column in cells.columns]
    number_cells = [cell for cell, kind in zip(row, kinds, strict=True) if kind.startswith("number")]
    cause = stray_rows.explain(row, number_cells) if source.typed_by_hand else None
    if cause == stray_rows.TOTALS:  # "Total" is also a kind of surgery
        cause = f"{bad.problem} If this is a totals row, remove it."
    return InputError(f"{where}: {bad.problem}" if cause is None else f"{where}: {cause}")

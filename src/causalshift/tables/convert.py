"""One file's cells as checked numbers and labels, with errors that name the file, row and column."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal
from unicodedata import normalize

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from causalshift.base.arrays import Integers
from causalshift.base.categories import check_categories
from causalshift.base.errors import InputError
from causalshift.base.labels import encode_labels
from causalshift.tables import stray_rows
from causalshift.tables.numbers import BadCell, Notation, is_missing, is_number, is_text, to_numbers
from causalshift.tables.source import Cells, Source

Kind = Literal["number", "label", "gappy", "tag", "verbatim"]  # gappy numbers and tags (labels) may be missing
_SAMPLE_CELLS = 20_000


@dataclass(frozen=True)
class Batch:
    columns: dict[str, Any]  # NumPy floats; Arrow dictionaries of labels, and arrays of verbatim cells
    rows: Integers
    complete: np.ndarray | None  # None where no value is missing


def sample_of(column: Any, width: int) -> list[str]:
    """A column's first cells, if it is text."""
    head = column[: max(_SAMPLE_CELLS // width, 10)]
    return head.drop_null().to_pylist()[:2000] if is_text(column.type) else []


def infer_kind(name: str, column: Any, width: int) -> Kind:
    """Numbers, unless most cells and most distinct cells are words: a stray word never makes a category."""
    declared = pa.types.is_dictionary(column.type)
    if not (declared or is_text(column.type)):
        return "number"
    cells = [cell for cell in sample_of(column, width) if not is_missing(cell)]
    numeric = {cell: is_number(cell) for cell in set(cells)}
    if not declared and (
        2 * sum(map(numeric.__getitem__, cells)) >= len(cells) or 2 * sum(numeric.values()) > len(numeric)
    ):
        return "number"
    try:
        check_categories(name, encode_labels(_to_labels(column).drop_null(), name), declared=declared)
    except InputError as error:
        raise InputError(f"{error} Choose the predictors with --features or --exclude.") from None
    return "label"


def convert(source: Source, cells: Cells, kinds: dict[str, Kind], notation: Notation, *, drop_missing: bool) -> Batch:
    columns: dict[str, Any] = {}
    complete = None
    for (name, kind), column in zip(kinds.items(), cells.columns, strict=True):
        try:
            if kind == "verbatim":
                columns[name] = column
                continue
            if kind in ("label", "tag"):
                values: Any = _to_labels(column)
                present = values.is_valid().to_numpy(zero_copy_only=False) | (kind == "tag")
            else:
                values = to_numbers(column, notation)
                present = np.isfinite(values) if kind == "number" else ~np.isinf(values)
            if not present.all():
                if kind != "label" and np.isinf(values).any():
                    raise BadCell(int(np.isinf(values).argmax()), "the value is infinite. Mend or remove it.")
                if not drop_missing:
                    raise BadCell(
                        int(present.argmin()),
                        "the value is missing. Fill it in, or leave such rows out with --drop-missing.",
                    )
                complete = present if complete is None else complete & present
        except BadCell as bad:
            raise _locate(source, cells, list(kinds.values()), name, bad) from None
        columns[name] = values
    return Batch(columns, cells.rows, complete)


def _to_labels(column: Any) -> pa.DictionaryArray:
    """Text without surrounding spaces, with accents composed. Only an empty cell is missing: NA is a label."""
    encoded = pc.dictionary_encode(column)
    encoded = encoded.combine_chunks() if isinstance(encoded, pa.ChunkedArray) else encoded
    distinct = encoded.dictionary
    if pa.types.is_floating(distinct.type):
        distinct = pc.if_else(pc.is_nan(distinct), None, distinct)
    texts = [normalize("NFC", text or "").strip() or None for text in distinct.cast(pa.string()).to_pylist()]
    recode, labels = pd.factorize(np.array([*texts, None], dtype=object))
    codes = recode.astype(np.int32)[encoded.indices.cast(pa.int32()).fill_null(-1).to_numpy()]
    return pa.DictionaryArray.from_arrays(codes, pa.array(labels, pa.string()), mask=codes < 0)


def _locate(source: Source, cells: Cells, kinds: Sequence[Kind], name: str, bad: BadCell) -> InputError:
    where = f"{source.path}, row {cells.rows[bad.index]}, column {name!r}"
    row = [str(column[bad.index].as_py()) for column in cells.columns]
    number_cells = [cell for cell, kind in zip(row, kinds, strict=True) if kind == "number"]
    cause = stray_rows.explain(row, number_cells) if source.typed_by_hand else None
    return InputError(f"{where}: {bad.problem}" if cause is None else f"{where}: {cause}")

"""What a target column holds, found without reading the other columns."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from causalshift.base.arrays import Floats
from causalshift.base.errors import InputError
from causalshift.tables.convert import first_text_cells, infer_kind
from causalshift.tables.formats import Readable, whole_parts
from causalshift.tables.layout import first_values
from causalshift.tables.numbers import is_truth_value
from causalshift.tables.selection import Selection
from causalshift.tables.source import Dialect
from causalshift.tables.table import Table

_PADDED_CODE = re.compile(r"0\d+")


@dataclass(frozen=True)
class TargetValues:
    """A look at a target.

    Attributes
    ----------
    text : bool
        Whether it holds words, or has a categorical type.
    numbers : ndarray
        Otherwise its distinct values: all of them if they are at most two, and else those of its first batches.
    spellings : dict
        How the file writes those values that are no plain numbers: true and false, and codes such as 01.
    """

    text: bool = False
    numbers: Floats = field(default_factory=lambda: np.empty(0))
    spellings: dict[float, str | bool] = field(default_factory=dict)


def target_values(files: Readable, name: str, dialect: Dialect, others: Sequence[str]) -> TargetValues:
    """Look at the column `name`. One that cannot be read gives no values: reading the whole table then says why.

    The `others` that the user named help to find the sheet and the header, as they will when the table is read.
    """
    cells = _first_cells(files, name, dialect, others)
    if _are_labels(cells, name, dialect):
        return TargetValues(text=True)
    try:
        numbers = np.empty(0)
        for frame in Table(files, Selection(numbers=[name], gaps=[name], features=(), hints=others), dialect):
            values = frame[name].to_numpy()
            numbers = np.union1d(numbers, values[~np.isnan(values)])
            if len(numbers) > 2:
                break
    except InputError:
        return TargetValues()
    return TargetValues(numbers=numbers, spellings=_spellings(cells, numbers))


def holds_labels(files: Readable, name: str, dialect: Dialect, others: Sequence[str]) -> bool:
    """Whether the target `name` holds words, or has a categorical type."""
    return _are_labels(_first_cells(files, name, dialect, others), name, dialect)


def _first_cells(files: Readable, name: str, dialect: Dialect, others: Sequence[str]) -> pa.Array | pa.ChunkedArray:
    try:
        return first_values(whole_parts(files), [name], [name, *others], dialect).get(name, pa.nulls(0))
    except InputError:
        return pa.nulls(0)


def _are_labels(cells: pa.Array | pa.ChunkedArray, name: str, dialect: Dialect) -> bool:
    """Numbers with stray words among them are not, and nor are amounts, dates or identifiers."""
    try:
        return not pa.types.is_temporal(cells.type) and infer_kind(name, cells, 1, dialect.missing_in(name)) == "label"
    except InputError:
        return False


def _spellings(cells: pa.Array | pa.ChunkedArray, numbers: Floats) -> dict[float, str | bool]:
    if pa.types.is_boolean(cells.type):
        return {0: False, 1: True}
    texts = [text.strip() for text in first_text_cells(cells, 1)]
    first = next(iter(texts), "")
    if is_truth_value(first):
        case = str.upper if first.isupper() else str.lower if first.islower() else str.capitalize
        return {0: case("false"), 1: case("true")}
    codes = {float(text): text for text in texts if text.isdecimal()}
    if not any(map(_PADDED_CODE.fullmatch, codes.values())):
        return {}
    width = min(map(len, codes.values()))  # for the codes that the first cells do not show
    return {**{number: f"{number:0{width}g}" for number in numbers.tolist()}, **codes}

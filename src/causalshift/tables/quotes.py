"""Where the quoted cells of delimited text lie, and whether a stray quote has swallowed rows.

pyarrow lets a quote that is never closed run on in silence. These functions follow its rules: a quote opens a cell
only as the cell's first character, two quotes inside stand for one, and any other quote, as in 5" pipe, is plain text.
"""

import csv
import re
from pathlib import Path

import numpy as np

from causalshift.base.arrays import Integers, Mask
from causalshift.base.errors import InputError
from causalshift.tables.numbers import is_number

_TAIL_BYTES = 2**14


def ends_inside_quotes(block: bytes, separator: str) -> bool:
    """Tell whether a block that starts with a row ends in the middle of a quoted cell."""
    if b'"' not in block:
        return False
    tail = block[block.rfind(b"\n", 0, -_TAIL_BYTES) + 1 :]
    _, _, starts_cell = _odd_runs(tail, separator)
    if starts_cell.all():  # nothing in the tail is sure to lie outside quotes
        _, _, starts_cell = _odd_runs(block, separator)
    return bool(_opens_cell(starts_cell)[-1:].any())


def row_lines(path: Path, block: bytes, first: int, separator: str, width: int) -> Integers:
    """Find the line on which each row starts, and check the quoted cells that hold line breaks.

    Parameters
    ----------
    path : Path
        The file, for messages.
    block : bytes
        Whole rows, in UTF-8.
    first : int
        The number of the block's first line.
    separator : str
    width : int
        The number of columns.

    Returns
    -------
    array of shape (rows,)

    Raises
    ------
    InputError
        If a quote is never closed, or is closed only by another stray quote.
    """
    if b"\r" in block:
        block = block.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    block = block if block.endswith(b"\n") else block + b"\n"
    text = np.frombuffer(block, np.uint8)
    line_ends = np.flatnonzero(text == ord("\n"))
    starts, stops, starts_cell = _odd_runs(block, separator)
    runs = np.flatnonzero(_opens_cell(starts_cell))
    opening, closing = starts[runs], np.append(stops, len(block))[runs + 1]
    top, bottom = np.searchsorted(line_ends, opening), np.searchsorted(line_ends, closing)
    spanning = top < bottom
    opening, closing, top, bottom = opening[spanning], closing[spanning], top[spanning], bottom[spanning]

    separators = np.flatnonzero(text == ord(separator))
    holds_a_row = np.searchsorted(separators, closing) - np.searchsorted(separators, opening) >= width - 1
    ends_cell = np.isin(text.take(closing, mode="clip"), [ord(separator), ord("\n")]) & (closing < len(block))
    for i in np.flatnonzero(holds_a_row | ~ends_cell):
        if _is_stray(block, int(opening[i]), int(closing[i]), separator, width):
            cell = block[opening[i] :][:40].decode(errors="replace").partition("\n")[0]
            reach = "the rest of the file" if closing[i] == len(block) else f"the lines up to {first + bottom[i]}"
            raise InputError(
                f"{path}, row {first + top[i]}: the quote in {cell!r} is not closed, so {reach} would be read as one "
                'cell. Close or remove it. Inside a quoted cell, write a quote twice: "".'
            )

    count = len(line_ends)
    open_cells = np.cumsum(np.bincount(top + 1, minlength=count) - np.bincount(bottom + 1, minlength=count + 1)[:count])
    return first + np.flatnonzero(open_cells == 0)


def _odd_runs(block: bytes, separator: str) -> tuple[Integers, Integers, Mask]:
    """Find where each run of an odd number of quotes starts and stops, and whether a cell could start there.

    An even run never changes whether the text after it is quoted.
    """
    text = np.frombuffer(block, np.uint8)
    quotes = np.flatnonzero(text == ord('"'))
    starts = quotes[np.diff(quotes, prepend=-2) > 1]
    stops = quotes[np.diff(quotes, append=len(text) + 1) > 1] + 1
    odd = (stops - starts) % 2 == 1
    starts, stops = starts[odd], stops[odd]
    return starts, stops, (starts == 0) | np.isin(text[starts - 1], list(f"{separator}\r\n".encode()))


def _opens_cell(starts_cell: Mask) -> Mask:
    """Mark the runs that open a cell. Text after a run in mid-cell is never quoted; other runs take turns."""
    index = np.arange(len(starts_cell))
    last_in_mid_cell = np.maximum.accumulate(np.where(starts_cell, -1, index))
    return (index - last_in_mid_cell) % 2 == 1


def _is_stray(block: bytes, opening: int, closing: int, separator: str, width: int) -> bool:
    """Tell whether a quoted stretch of several lines ends in mid-cell, or is made of rows of the table."""
    after = block[closing : block.find(b"\n", closing) + 1]
    if not re.match(rf" *[{separator}\n]".encode(), after):
        return True
    before = block[block.rfind(b"\n", 0, opening) + 1 : opening]
    unquoted = (before + block[opening + 1 : closing - 1] + after).decode(errors="replace")
    own, *later = (_number_columns(line, separator, width) for line in unquoted.split("\n", 100)[:100])
    return any(own & columns for columns in later)


def _number_columns(line: str, separator: str, width: int) -> set[int]:
    """Find the columns in which a line has numbers. A line that is not as wide as the table has none."""
    if line.count(separator) < width - 1:
        return set()
    try:
        cells = next(csv.reader([line], delimiter=separator))
    except csv.Error:  # a cell of more than 128 KiB
        return set()
    return {j for j, cell in enumerate(cells) if is_number(cell)} if len(cells) == width else set()

"""CSV and its relatives, cut at line ends into pieces that are parsed as text, side by side."""

import csv
import io
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from charset_normalizer import from_bytes
from pyarrow import csv as arrow_csv

from causalshift.base.arrays import Integers, Mask
from causalshift.base.errors import InputError
from causalshift.tables.header import LOOK_AHEAD, find_header, tidy_names
from causalshift.tables.quotes import ends_inside_quotes, row_lines
from causalshift.tables.source import Cells, NoRows, Piece, Source, numbered

_SEPARATORS = "\t;|, "  # by preference: a comma may be a decimal mark, and a space part of a label
_SAMPLE_BYTES = 2**22
_PIECE_BYTES = 2**23
_CHUNK_BYTES, _CHUNK_ROWS = 2**20, 500  # at least, since each chunk has a cost for every column
_LINES_IN_A_CELL = 100_000  # a quote that is open for longer counts as never closed


def open_delimited(path: Path, wanted: Collection[str]) -> Source:
    """Find a text file's encoding, separator and header. Its rows are numbered by the line on which they start."""
    with _open(path) as stream:
        sample = stream.read(_SAMPLE_BYTES)
    if len(sample) == _SAMPLE_BYTES and (end := sample.rfind(b"\n") + 1):  # do not split a character
        sample = sample[: end + (sample[end : end + 1] == b"\0")]
    # A table is mostly punctuation, which the default threshold takes for mojibake.
    matches = from_bytes(sample, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=10)
    match = min(matches, key=lambda match: match.encoding != "utf_8", default=None)  # valid UTF-8 is no accident
    if match is None or "\0" in str(match):
        raise InputError(f"{path} is not text in UTF-8, UTF-16 or Windows-1252. Save it as CSV in UTF-8.")
    lines = list(islice(io.StringIO(str(match), newline=None), LOOK_AHEAD))
    if not any(line.strip(_SEPARATORS + '"\n') for line in lines):
        raise NoRows(f"{path} is empty.")

    layouts = {separator: _layout(lines, separator, wanted) for separator in _SEPARATORS}
    separator = max(_SEPARATORS, key=lambda separator: layouts[separator][0])
    _, names, skip = layouts[separator]
    row_lines(path, "".join(lines[:skip]).encode(), 1, separator, len(names))  # a header may have a stray quote too
    # Plain UTF-8 needs no decoding in Python, which would cost a quarter of the reading time.
    encoding = None if match.encoding == "utf_8" and b"\r" not in sample.replace(b"\r\n", b"") else match.encoding

    def pieces(positions: Sequence[int]) -> Iterator[Piece]:
        row = skip + 1
        for block in _blocks(path, encoding, separator, skip, max(_PIECE_BYTES, 2000 * len(names))):
            ends = np.flatnonzero(np.frombuffer(block, np.uint8) == ord("\n"))
            count = len(ends) + (not block.endswith(b"\n"))
            parse = partial(_parse, path, block, _chunk_bytes(block, ends), numbered(row, count), separator, len(names))
            yield partial(_filled_rows, parse, positions, len(names))
            row += count

    return Source(path, tidy_names(path, names), pieces, point_is_likely=separator != ";")


def _open(path: Path) -> io.BufferedReader:
    return io.BufferedReader(pa.input_stream(str(path)))  # decompresses according to the file's ending


def _layout(lines: list[str], separator: str, wanted: Collection[str]) -> tuple[tuple[int, float], list[str], int]:
    """How well a separator fits, the column names it gives, and the number of lines before the data."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=separator != " ")
    try:
        rows, ends = zip(*((row, reader.line_num) for row in reader), strict=True)
    except csv.Error:  # one field of more than 128 KiB: this separator does not occur
        return (-1, 0), [], 0
    at, matched = find_header(rows, wanted)
    names, body = rows[at], [row for row in rows[at + 1 :] if any(cell.strip() for cell in row)]
    width, agreeing = Counter(map(len, body or [names])).most_common(1)[0]
    if width == len(names) + 1:  # R's row names, or a separator at the end of each line
        names = ["", *names] if any(row[-1].strip() for row in body) else [*names, ""]
    elif width < len(names) and not any(name.strip() for name in names[width:]):
        names = names[:width]
    evenness = agreeing / max(len(body), 1) if 1 < width == len(names) and separator != " " else 0
    return (matched, evenness), names, ends[at]


def _blocks(path: Path, encoding: str | None, separator: str, skip: int, size: int) -> Iterator[bytes]:
    """Yield UTF-8 blocks of whole rows. Only a quote that is never closed leaves a block in mid-row."""
    with _open(path) as raw:
        stream = raw if encoding is None else io.TextIOWrapper(raw, encoding)

        def read(count: int | None = None) -> bytes:
            data = stream.readline() if count is None else stream.read(count)
            return data.encode() if isinstance(data, str) else data

        try:
            for _ in range(skip):
                read()
            while block := read(size):
                parts = [block + read()]
                quoted = ends_inside_quotes(parts[0], separator)
                while quoted and len(parts) < _LINES_IN_A_CELL and (line := read()):
                    parts.append(line)
                    quoted = b'"' not in line or ends_inside_quotes(b'"\n' + line, separator)
                yield b"".join(parts)
        except UnicodeError:
            raise _mixed_encoding(path) from None


def _chunk_bytes(block: bytes, line_ends: Integers) -> int:
    """How much of a block pyarrow parses at a time. Small chunks stay in cache, but each must hold any row."""
    longest_row = len(block) if b'"' in block else np.diff(line_ends, prepend=-1, append=len(block)).max()
    return min(max(_CHUNK_BYTES, _CHUNK_ROWS * int(longest_row)), len(block) + 1)


def _parse(
    path: Path, block: bytes, chunk: int, lines: Integers, separator: str, width: int, positions: Sequence[int]
) -> Cells:
    """Parse the columns at `positions` as text, `chunk` bytes at a time. `lines` holds the number of each line."""
    blank: list[int] = []
    ragged: list[arrow_csv.InvalidRow] = []

    def invalid(row: arrow_csv.InvalidRow) -> str:
        if row.text.strip(separator + ' \t"\x1a'):
            ragged.append(row)
            return "error"
        blank.append(row.number - 1)
        return "skip"

    names = [str(i) for i in range(width)]
    chosen = [names[i] for i in positions]
    types = dict.fromkeys(chosen, pa.string())
    try:  # checking the encoding cell by cell would double the time
        table = arrow_csv.read_csv(
            pa.BufferReader(block),
            arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=chunk),
            arrow_csv.ParseOptions(delimiter=separator, ignore_empty_lines=False, invalid_row_handler=invalid),
            arrow_csv.ConvertOptions(column_types=types, include_columns=chosen, check_utf8=not block.isascii()),
        )
    except pa.ArrowInvalid as error:
        lines = row_lines(path, block, lines[0], separator, width)
        if not ragged:
            raise _mixed_encoding(path) if "UTF8" in str(error) else InputError(f"{path}: {error}") from None
        row = ragged[0]
        cause = "If a value holds the separator, put it in quotes."
        if row.actual_columns < width:
            last = block.rstrip().endswith(row.text.rstrip().encode())
            cause = "The line is cut off, or is a footnote: mend or remove it." if last else "Mend or remove it."
        raise InputError(
            f"{path}, row {lines[row.number - 1]}: {row.actual_columns} values where the header has {width} "
            f"({row.text[:60]!r}). {cause}"
        ) from None
    if len(table) + len(blank) != len(lines) or ends_inside_quotes(block, separator):
        lines = row_lines(path, block, lines[0], separator, width)
    return Cells(table.columns, np.delete(lines, blank))


def _filled_rows(parse: Callable[[Sequence[int]], Cells], positions: Sequence[int], width: int) -> Cells:
    """Drop the empty rows. A row is not empty while any column, chosen or not, has a value."""
    cells = parse(positions)
    blank = _blank(cells)
    if blank.any() and len(positions) < width:
        blank = _blank(parse(range(width)))
    return Cells([column.filter(~blank) for column in cells.columns], cells.rows[~blank]) if blank.any() else cells


def _blank(cells: Cells) -> Mask:
    blank = np.ones(len(cells.rows), bool)
    for column in cells.columns:
        if blank.any():
            blank &= pc.equal(pc.utf8_trim_whitespace(column), "").to_numpy(zero_copy_only=False)
    return blank


def _mixed_encoding(path: Path) -> InputError:
    return InputError(f"{path} changes its text encoding part-way, or is cut off. Save it again as UTF-8.")

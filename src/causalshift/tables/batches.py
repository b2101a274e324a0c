"""One file as checked batches, parsed side by side and handed on in order."""

from collections.abc import Collection, Iterator
from itertools import chain

from causalshift.base.errors import InputError
from causalshift.base.threads import map_ahead
from causalshift.tables.convert import Batch, Kind, check_first_row, convert, first_text_cells
from causalshift.tables.header import Header
from causalshift.tables.numbers import Notation, infer_notation
from causalshift.tables.selection import KEPT
from causalshift.tables.source import Cells, Dialect, Piece, Source, first_rows
from causalshift.tables.stray_rows import TOTALS, TotalsWatch


def read_batches(
    source: Source, kinds: dict[str, Kind], dialect: Dialect, predictors: Collection[str]
) -> Iterator[Batch]:
    """No batch is empty. Each has the columns of `kinds`, and may have one more, with no name."""
    header = Header(source.path, source.names)
    names = [name.removeprefix(KEPT) if kind == "verbatim" else name for name, kind in kinds.items()]
    positions = [header.position(name) for name in names]
    if source.typed_by_hand:  # a totals row often says so in a first column that is not otherwise read
        positions, kinds = [*positions, 0], {**kinds, "": "verbatim"}
    place = {position: i for i, position in enumerate(dict.fromkeys(positions))}

    def parse(piece: Piece) -> Cells:
        cells = piece()
        roles = zip(positions, kinds.values(), strict=True)
        return Cells([cells.column(place[i], numbers=kind.startswith("number")) for i, kind in roles], cells.rows)

    pieces = source.pieces(list(place))
    head = first_rows(source, map(parse, pieces))
    if source.typed_by_hand and len(place) > 1 and not dialect.drop_missing:
        check_first_row(source, head)
    notation = Notation(dialect.decimal, stated=True) if dialect.decimal else _notation(source, head, kinds)

    def work(piece: Piece | Cells) -> Batch:
        cells = piece if isinstance(piece, Cells) else parse(piece)
        return convert(source, cells, kinds, notation, dialect, predictors)

    watch, last_row = TotalsWatch(), 0
    parsed_or_not: Iterator[Piece | Cells] = chain([head], pieces)
    for batch in map_ahead(work, parsed_or_not):
        if len(batch.rows):
            if source.typed_by_hand:
                watch.see(batch.columns.values())
            last_row = batch.rows[-1]
            yield batch
    if not dialect.trust_values and watch.ends_in_totals():
        raise InputError(f"{source.path}, row {last_row}: {TOTALS}")


def _notation(source: Source, head: Cells, kinds: dict[str, Kind]) -> Notation:
    pairs = zip(head.columns, kinds.values(), strict=True)
    columns = [column for column, kind in pairs if kind in ("number", "number or missing")]
    cells = (cell for column in columns for cell in first_text_cells(column, len(columns)))
    return infer_notation(cells, source.point_is_likely)

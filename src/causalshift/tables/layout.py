"""The columns of a table and their kinds, found from the headers and the first values of its files."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pyarrow as pa

from causalshift.base.errors import InputError, listing
from causalshift.tables.convert import TELLING_CELLS, Kind, first_text_cells, from_first_value, infer_kind, to_labels
from causalshift.tables.formats import Part, opened
from causalshift.tables.gaps import gap_words
from causalshift.tables.header import Header
from causalshift.tables.numbers import BadCell, is_text
from causalshift.tables.periods import AmbiguousDays, dates_behind, find_date_format
from causalshift.tables.selection import KEPT, Selection, find_features, fit_to_header
from causalshift.tables.source import Dialect, NoRows, Source, first_rows


@dataclass
class Layout:
    """What is read from each file of a table.

    Attributes
    ----------
    features : list of str
        The predictors whose kind was judged by their cells.
    kinds : dict
        Every column to read, with its kind.
    companions : dict
        For each of `features`, the names in the first file that has it. None of them is that column misspelt.
    gap_codes : list of str
        As column=word, the words such as NA that stand for a missing label in a text file.
    date_format : str or None
        How the dates behind an environment such as "date:month" are written, where they are not ISO.
    """

    selection: Selection
    first_path: Path
    features: list[str] = field(default_factory=list)
    kinds: dict[str, Kind] = field(default_factory=dict)
    companions: dict[str, frozenset[str]] = field(default_factory=dict)
    gap_codes: list[str] = field(default_factory=list)
    date_format: str | None = None

    @property
    def predictors(self) -> list[str]:
        """The features, or those of a fitted model."""
        return [*self.features, *self.selection.fitted]


def find_layout(parts: Sequence[Part], selection: Selection, dialect: Dialect) -> Layout:
    """The first file with rows settles the columns. Where predictors may have gaps, later files can add some."""
    layout, unseen = None, {*(selection.features or ()), *selection.exclude, *selection.categorical}
    for part in parts:
        try:
            with opened(part, selection.wanted, dialect) as source:
                header = Header(source.path, source.names)
                if layout is None:
                    settled, first_header = fit_to_header(selection, source), header
                    layout = Layout(settled, source.path)
                _add_features(layout, source)
        except NoRows as error:
            if len(parts) == 1:
                raise InputError(str(error)) from None
            layout = layout if layout and layout.first_path != part.path else None
            continue
        unseen = {name for name in unseen if name not in header}
        if not selection.keep_missing or not (unseen or selection.features is None):
            break
    if layout is None:
        raise InputError(f"None of the files has any rows: {listing(str(part.path) for part in parts)}.")
    for name in sorted(unseen):
        first_header.position(name)  # raises, and suggests another name
    if selection.features is not None:
        layout.features = [name for name in dict.fromkeys(selection.features) if name in layout.companions]
    if layout.selection.environment_parts and dates_behind(layout.selection.environment):
        try:
            layout.date_format = _date_format(parts, layout.selection, dialect)
        except AmbiguousDays:
            if selection.labelled or selection.screening or selection.environment not in selection.optional:
                raise
            # Plain prediction, which would only have counted its dropped rows by environment.
            layout.selection = replace(layout.selection, environment=None, environment_parts=None)
    layout.kinds = _named_kinds(layout.selection, first_header)
    _add_kinds(layout, parts, dialect)
    return layout


def first_values(
    parts: Sequence[Part], names: Sequence[str], wanted: Sequence[str], dialect: Dialect
) -> dict[str, Any]:
    """For each column that has a value anywhere, a batch of its cells from the first value on.

    Text goes on into later files where the first is short, since a few rows of towns look like identifiers.
    """
    found: dict[str, Any] = {}
    for part in parts:
        if not (lacking := [name for name in names if name not in found or _is_short_text(found[name])]):
            break
        with suppress(NoRows), opened(part, wanted, dialect) as source:
            for name, cells in _first_in_file(source, lacking, dialect).items():
                if name not in found:
                    found[name] = cells
                elif is_text(cells.type):
                    found[name] = pa.array(found[name].to_pylist() + cells[:TELLING_CELLS].to_pylist(), pa.string())
    return found


def _is_short_text(cells: Any) -> bool:
    return is_text(cells.type) and len(cells) < TELLING_CELLS


def _date_format(parts: Sequence[Part], selection: Selection, dialect: Dialect) -> str | None:
    """The format of the dates whose periods are the environments."""
    (name,) = selection.environment_columns

    def batches(part: Part) -> Iterator[list[str]]:
        with suppress(NoRows, BadCell), opened(part, selection.wanted, dialect) as source:
            for piece in source.pieces([Header(source.path, source.names).position(name)]):
                yield to_labels(piece().columns[0], dialect.missing_in(name)).dictionary.to_pylist()

    return find_date_format(map(batches, parts), name)


def _first_in_file(source: Source, names: Sequence[str], dialect: Dialect) -> dict[str, Any]:
    header = Header(source.path, source.names)
    places = {name: header.position(name) for name in names if name in header}
    positions = list(dict.fromkeys(places.values()))
    found: dict[str, Any] = {}
    for piece in source.pieces(positions) if positions else ():
        columns = dict(zip(positions, piece().columns, strict=True))
        for name in places.keys() - found.keys():
            if len(cells := from_first_value(columns[places[name]], dialect.missing_in(name))):
                found[name] = cells
        if len(found) == len(places):
            break
    return found


def _add_features(layout: Layout, source: Source) -> None:
    """Add the predictors that this file has, and the earlier ones lack."""
    selection, header = layout.selection, Header(source.path, source.names)
    if selection.keep_missing:
        listed = None if selection.features is None else [name for name in selection.features if name in header]
        selection = replace(selection, features=listed, exclude=[name for name in selection.exclude if name in header])
    earlier, names = Header(layout.first_path, layout.features), frozenset(source.names)
    if new := [name for name in find_features(selection, source) if name not in earlier]:
        _check_first_rows(selection, source, header.position(new[0]))
        layout.features += new
        layout.companions |= dict.fromkeys(new, names)


def _check_first_rows(selection: Selection, source: Source, predictor: int) -> None:
    """Raise `NoRows` for a file without any, and refuse a column that has values but no name."""
    unnamed = [i for i, name in enumerate(source.names) if not name and any(source.names[:i])]
    if selection.features is not None:
        unnamed = []
    columns = first_rows(source, (piece() for piece in source.pieces([*unnamed, predictor]))).columns
    for i, column in zip(unnamed, columns, strict=False):
        has_text = any(cell.strip() for cell in first_text_cells(column, len(columns)))
        has_numbers = source.typed_by_hand and column.type == "double"  # a workbook's
        if has_text or has_numbers:
            raise InputError(f"{source.path}: column number {i + 1} has values but no name. Name or remove it.")


def _named_kinds(selection: Selection, header: Header) -> dict[str, Kind]:
    kinds = {name: kind for name, kind in selection.named.items() if name in header}
    grouping = {*selection.environment_columns, *([selection.rows.column] if selection.rows else [])}
    twice = grouping & {*selection.numbers, *selection.classes}
    if twice or len({header.position(name) for name in kinds}) < len(kinds):
        raise InputError("One column is named for two roles, such as target and environment. Choose one.")
    return kinds


def _add_kinds(layout: Layout, parts: Sequence[Part], dialect: Dialect) -> None:
    """Judge the features by their first values, and say which columns may have gaps."""
    selection, kinds = layout.selection, layout.kinds
    inferred = [*layout.features, *selection.beside]
    cells = first_values(parts, inferred, selection.wanted, dialect)
    categorical = Header(layout.first_path, selection.categorical)
    for name in inferred:
        if name in categorical:
            kinds[name] = "label"
        elif name in cells:
            kinds[name] = infer_kind(name, cells[name], len(inferred), dialect.missing_in(name))
        else:
            kinds[name] = "number"
    for name in selection.gaps:
        if name in kinds:
            kinds[name] = "label or missing" if name in selection.classes else "number or missing"
    kinds.update({KEPT + name: "verbatim" for name in selection.verbatim})

    with_gap_words = list(selection.classes)
    if selection.keep_missing:
        for name, levels in selection.fitted.items():
            kinds[name] = "label" if levels else "number"
        with_gap_words += [name for name in layout.predictors if kinds[name] == "label"]
        for name in layout.predictors:
            kinds[name] = "label or missing" if kinds[name] == "label" else "number or missing"
    for name in with_gap_words:
        known = selection.fitted.get(name) or selection.classes.get(name)
        if known or not dialect.exact_labels:
            layout.gap_codes += [f"{name}={word}" for word in gap_words(known or (), cells.get(name))]

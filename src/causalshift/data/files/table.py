"""Files joined by column name into one table, read in batches or whole."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import chain
from json import JSONDecodeError
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from causalshift.data.errors import InputError, check_choice, listing
from causalshift.data.files.convert import Batch, Kind, convert, infer_kind, sample_of
from causalshift.data.files.delimited import open_delimited
from causalshift.data.files.h5ad import open_h5ad
from causalshift.data.files.header import Header
from causalshift.data.files.numbers import Notation, infer_notation
from causalshift.data.files.parquet import open_parquet, row_group_ranges
from causalshift.data.files.paths import Paths, expand, file_labels
from causalshift.data.files.source import Cells, Source
from causalshift.data.files.stray_rows import TOTALS, TotalsWatch
from causalshift.data.files.workbook import open_workbook
from causalshift.data.threads import map_ahead


@dataclass(frozen=True)
class Selection:
    """Which columns to read, and as what."""

    numbers: Sequence[str] = ()
    labels: Sequence[str] = ()
    features: Sequence[str] | None = None  # read as their cells suggest; None for every other column
    beside: Sequence[str] = ()  # read like features, for another role
    exclude: Sequence[str] = ()
    environment: str | None = None
    categorical: Sequence[str] = ()  # features that are labels whatever they look like
    verbatim: Sequence[str] = ()  # carried through as they stand, under the name "kept " + name
    gaps: Sequence[str] = ()  # number columns that keep their missing values, as NaN
    labelled: bool = True  # False lets a row lack its environment, which then only serves to count dropped rows
    optional: Sequence[str] = ()  # of the above, those that a file may lack


@dataclass(frozen=True)
class Dialect:
    """What the user may have to tell about the files."""

    decimal: str | None = None
    drop_missing: bool = False
    environment_from_filename: bool = False
    sheet: str | None = None
    layer: str | None = None


Part = tuple[Path, range | None]  # a file, or some row groups of a Parquet file
FILENAME = "filename"  # the column of labels that are taken from file names


class Table:
    """Iterate for checked pandas frames. `dropped` then counts the rows left out, by environment."""

    def __init__(self, paths: Paths, selection: Selection, dialect: Dialect) -> None:
        if dialect.decimal is not None:
            check_choice("The decimal mark", dialect.decimal, (".", ","))
        if dialect.environment_from_filename and selection.environment is not None:
            if selection.environment not in selection.optional:
                raise InputError("Give either --environment or --environment-from-filename, not both.")
            selection = replace(selection, environment=None)
        self.paths, self.selection, self.dialect = expand(paths), selection, dialect
        self.environment = selection.environment
        self.dropped: Counter[str] = Counter()
        with _reading(self.paths[0]):
            source = self._open(self.paths[0])
            header = Header(source.path, source.names)
            self.features = self._features(source, header)
            self.kinds = self._kinds(source, header)
        if self.environment not in self.kinds:
            self.environment = None
        if dialect.environment_from_filename:
            if FILENAME in self.kinds:
                raise InputError(f"The files have a column {FILENAME!r} already. Leave it out with --exclude.")
            self.environment, self._labels = FILENAME, file_labels(self.paths)

    def __iter__(self) -> Iterator[pd.DataFrame]:
        self.dropped.clear()
        rows = 0
        for path in self.paths:
            for frame in self.frames((path, None), self.dropped):
                rows += len(frame)
                yield frame
        if not rows:
            raise InputError("Every row has a missing value. Leave out the columns that are mostly empty.")

    def read(self) -> pd.DataFrame:
        return concatenate(list(self))

    def parts(self) -> list[Part]:
        """The table in parts that can be read apart, from any working folder."""
        paths = [path.absolute() for path in self.paths]
        return [
            (path, groups) for path in paths for groups in (row_group_ranges(path) if _is_parquet(path) else [None])
        ]

    def frames(self, part: Part, dropped: Counter[str]) -> Iterator[pd.DataFrame]:
        with _reading(part[0]):
            yield from self._frames(self._open(*part), dropped)

    def _open(self, path: Path, groups: range | None = None) -> Source:
        ending = path.suffix.lower()
        if self.dialect.layer is not None and ending != ".h5ad":
            raise InputError(f"--layer applies to .h5ad files, and {path} is not one. Remove it.")
        wanted = [*self._named(), *self.selection.beside, *(self.selection.features or ())]
        if _is_parquet(path):
            return open_parquet(path, groups)
        if ending == ".h5ad":
            return open_h5ad(path, self.dialect.layer)
        if ending in (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"):
            return open_workbook(path, wanted, self.dialect.sheet)
        return open_delimited(path, wanted)

    def _named(self) -> dict[str, Kind]:
        """The columns that the selection gives a kind, features aside."""
        labels = [*self.selection.labels, *filter(None, [self.selection.environment])]
        kinds: dict[str, Kind] = dict.fromkeys(self.selection.numbers, "number")
        return {**kinds, **dict.fromkeys(labels, "label")}

    def _features(self, source: Source, header: Header) -> list[str]:
        selection = self.selection
        taken = {header.position(name) for name in self._named() if name in header or name not in selection.optional}
        if twice := [name for name in selection.beside if header.position(name) in taken]:
            raise InputError(f"{listing(twice)} is named for two roles. Choose one.")
        taken |= {header.position(name) for name in selection.beside}
        excluded = {header.position(name) for name in selection.exclude}
        if selection.features is None:
            rest = (name for i, name in enumerate(source.names) if i not in taken and i not in excluded)
            return [name for name in rest if name and name not in source.not_predictors]
        if twice := [name for name in selection.features if header.position(name) in taken]:
            raise InputError(f"{listing(twice)} cannot be a predictor and have another role too. Choose one.")
        return [name for name in dict.fromkeys(selection.features) if header.position(name) not in excluded]

    def _kinds(self, source: Source, header: Header) -> dict[str, Kind]:
        selection = self.selection
        kinds = {name: kind for name, kind in self._named().items() if name in header}
        if len({header.position(name) for name in kinds}) < len(kinds) or selection.environment in selection.numbers:
            raise InputError("One column is named for two roles, such as target and environment. Choose one.")
        categorical = {header.position(name) for name in selection.categorical}
        inferred = [*self.features, *selection.beside]
        positions = [header.position(name) for name in inferred]
        unnamed = [i for i, name in enumerate(source.names) if i and not name and selection.features is None]
        if positions:
            pieces = (piece() for piece in source.pieces(positions + unnamed))
            columns = _first(source, pieces).columns
            for i, column in zip(unnamed, columns[len(positions) :], strict=True):
                if any(cell.strip() for cell in sample_of(column, len(columns))) and any(source.names[:i]):
                    raise InputError(f"{source.path}: column number {i + 1} has values but no name. Name or remove it.")
            for name, i, column in zip(inferred, positions, columns, strict=False):
                kinds[name] = "label" if i in categorical else infer_kind(name, column, len(columns))
        kinds.update(dict.fromkeys(selection.gaps, "gappy"))
        if not selection.labelled and selection.environment in kinds:
            kinds[selection.environment] = "tag"
        return kinds | {f"kept {name}": "verbatim" for name in selection.verbatim}

    def _frames(self, source: Source, dropped: Counter[str]) -> Iterator[pd.DataFrame]:
        header = Header(source.path, source.names)
        if self.selection.features is None and len(own := self._features(source, header)) > len(self.features):
            first = Header(self.paths[0], self.features)
            raise InputError(
                f"{source.path} has the column {listing(name for name in own if name not in first)}, which "
                f"{self.paths[0]} lacks. Choose the predictors with --features."
            )
        names = [name.removeprefix("kept ") if kind == "verbatim" else name for name, kind in self.kinds.items()]
        positions = [header.position(name) for name in names]
        # A totals row often says so in a first column that is not otherwise read.
        watched = [0] if source.typed_by_hand else []
        distinct = list(dict.fromkeys(positions + watched))
        place = {position: i for i, position in enumerate(distinct)}

        def parse(piece: Any) -> Cells:
            cells = piece()
            return Cells([cells.columns[place[i]] for i in positions + watched], cells.rows)

        kinds: dict[str, Kind] = {**self.kinds, "": "verbatim"} if watched else self.kinds
        pieces = source.pieces(distinct)
        head = _first(source, map(parse, pieces))
        notation = self._notation(source, head)

        def work(piece: Any) -> Batch:
            cells = piece if piece is head else parse(piece)
            return convert(source, cells, kinds, notation, drop_missing=self.dialect.drop_missing)

        watch, last_row = TotalsWatch(), 0
        for batch in map_ahead(work, chain([head], pieces)):
            if len(batch.rows):
                if watched:
                    watch.see(batch.columns.values())
                last_row = batch.rows[-1]
                if len(frame := self._frame(source, batch, dropped)):
                    yield frame
        if watch.ends_in_totals():
            raise InputError(f"{source.path}, row {last_row}: {TOTALS}")

    def _notation(self, source: Source, head: Cells) -> Notation:
        if self.dialect.decimal:
            return Notation(self.dialect.decimal, stated=True)
        columns = [
            column
            for column, kind in zip(head.columns, self.kinds.values(), strict=False)
            if kind in ("number", "gappy")
        ]
        cells = (cell for column in columns for cell in sample_of(column, len(columns)))
        return infer_notation(cells, source.point_is_likely)

    def _frame(self, source: Source, batch: Batch, dropped: Counter[str]) -> pd.DataFrame:
        columns = {
            name: pd.arrays.ArrowExtensionArray(batch.columns[name]) if kind == "verbatim" else batch.columns[name]
            for name, kind in self.kinds.items()
        }
        if self.dialect.environment_from_filename:
            columns[FILENAME] = pd.Categorical.from_codes(
                np.zeros(len(batch.rows), np.int8), [self._labels[source.path.resolve()]]
            )
        frame = pd.DataFrame(columns, copy=False)
        if batch.complete is None:
            return frame
        lost = frame[~batch.complete]
        environment = self.environment
        dropped.update(
            lost[environment].astype(object).fillna("(no label)") if environment in lost else ["all"] * len(lost)
        )
        return frame[batch.complete].reset_index(drop=True)


def _is_parquet(path: Path) -> bool:
    return path.suffix.lower() in (".parquet", ".pq")


def concatenate(frames: list[pd.DataFrame]) -> pd.DataFrame:
    """Stack batches, keeping label columns categorical although each batch has its own categories."""
    if len(frames) == 1:
        return frames[0]
    for name in frames[0].select_dtypes("category"):
        labels = sorted({label for frame in frames for label in frame[name].cat.categories})
        frames = [frame.copy(deep=False) for frame in frames]
        for frame in frames:
            frame[name] = frame[name].cat.set_categories(labels)
    return pd.concat(frames, ignore_index=True)


def _first(source: Source, pieces: Iterable[Cells]) -> Cells:
    for cells in pieces:
        if len(cells.rows):
            return cells
    raise InputError(f"{source.path} has a header but no rows.")


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeError, JSONDecodeError) as error:
        raise InputError(f"Could not read {path}: {error}. If it is damaged or cut off, copy it again.") from error

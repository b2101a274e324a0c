"""Files joined by column name into one table, read in batches or whole."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from causalshift.base.errors import InputError, listing
from causalshift.base.labels import ALL_ROWS
from causalshift.base.settings import check_choice
from causalshift.tables.batches import read_batches
from causalshift.tables.convert import Batch
from causalshift.tables.formats import Part, opened, parts_of
from causalshift.tables.header import Header
from causalshift.tables.paths import Paths, expand, file_labels
from causalshift.tables.selection import Selection, find_features, find_kinds, fit_to_header
from causalshift.tables.source import Dialect, Source
from causalshift.tables.spellings import Spellings

FILENAME = "filename"  # the column of labels that are taken from file names
COMPLETE = " complete"  # no column's name starts with a space
_JOINT = " / "  # between the parts of a label that comes from several columns


class Table:
    """Iterate for checked Arrow tables. `dropped` then counts the rows left out, by environment.

    With `in_place` such rows stay, and a batch that has any gets the column COMPLETE, which is false in them.
    """

    def __init__(self, paths: Paths, selection: Selection, dialect: Dialect, *, in_place: bool = False) -> None:
        if dialect.decimal is not None:
            check_choice("The decimal mark", dialect.decimal, (".", ","))
        if dialect.environment_from_filename and selection.environment is not None:
            if selection.environment not in selection.optional:
                raise InputError("Give either --environment or --environment-from-filename, not both.")
            selection = replace(selection, environment=None)
        self.paths, self._dialect, self._in_place = expand(paths), dialect, in_place
        self.dropped: Counter[str] = Counter()
        with opened((self.paths[0], None), selection.wanted, dialect) as source:
            self._selection = selection = fit_to_header(selection, source)
            self.features = find_features(selection, source)
            self._kinds = find_kinds(selection, source, self.features)
        self.environment = selection.environment
        watched = [name for name in (*self.features, *selection.beside) if self._kinds[name] == "label"]
        watched += [self.environment] if self.environment and selection.labelled else []
        self.spellings = Spellings(() if dialect.exact_labels else watched)
        if dialect.environment_from_filename:
            if FILENAME in self._kinds:
                raise InputError(f"The files have a column {FILENAME!r} already. Leave it out with --exclude.")
            self.environment, self._labels = FILENAME, file_labels(self.paths)

    def __iter__(self) -> Iterator[pa.Table]:
        self.dropped.clear()
        rows = 0
        for path in self.paths:
            for frame in self.frames((path, None), self.dropped):
                rows += len(frame)
                yield frame
        if not rows:
            raise InputError("Every row has a missing value. Leave out the columns that are mostly empty.")

    def read(self) -> pa.Table:
        return concatenate(self)

    def parts(self) -> list[Part]:
        """The table in parts that can be read apart, from any working folder."""
        return [part for path in self.paths for part in parts_of(path.absolute())]

    def frames(self, part: Part, dropped: Counter[str]) -> Iterator[pa.Table]:
        with opened(part, self._selection.wanted, self._dialect) as source:
            self._check_same_features(source)
            for batch in read_batches(source, self._kinds, self._dialect):
                if len(frame := self._frame(source.path, batch, dropped)):
                    for name in self.spellings.names:
                        self.spellings.see(source.path, name, frame[name].unique().drop_null().to_pylist())
                    yield frame

    def _check_same_features(self, source: Source) -> None:
        if self._selection.features is None and len(own := find_features(self._selection, source)) > len(self.features):
            first = Header(self.paths[0], self.features)
            raise InputError(
                f"{source.path} has the column {listing(name for name in own if name not in first)}, which "
                f"{self.paths[0]} lacks. Choose the predictors with --features."
            )

    def _frame(self, path: Path, batch: Batch, dropped: Counter[str]) -> pa.Table:
        columns = {name: batch.columns[name] for name in self._kinds}
        if self._dialect.environment_from_filename:
            codes = np.zeros(len(batch.rows), np.int32)
            columns[FILENAME] = pa.DictionaryArray.from_arrays(codes, [self._labels[path.resolve()]])
        elif self.environment and (parts := self._selection.environment_parts):
            texts = [columns[name].cast(pa.string()) for name in parts]
            columns[self.environment] = pc.binary_join_element_wise(*texts, _JOINT).dictionary_encode()
        frame = pa.table(columns)
        if batch.complete is None:
            return frame
        if self.environment is None:
            dropped[ALL_ROWS] += int(np.count_nonzero(~batch.complete))
        else:
            dropped.update(
                label or "(no label)" for label in frame[self.environment].filter(~batch.complete).to_pylist()
            )
        return (
            frame.append_column(COMPLETE, pa.array(batch.complete)) if self._in_place else frame.filter(batch.complete)
        )


def concatenate(frames: Iterable[pa.Table]) -> pa.Table:
    """Stack batches, with each column in one piece so that it can be read without a copy."""
    stacked = pa.concat_tables(frames)
    names, columns = stacked.column_names, stacked.columns
    del stacked
    for j in range(len(columns)):  # one at a time, so that the batches' memory is freed on the way
        columns[j] = columns[j].combine_chunks()
    return pa.table(columns, names)

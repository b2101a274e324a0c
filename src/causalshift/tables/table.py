"""Files joined by column name into one table, read in batches or whole."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from causalshift.base.errors import InputError, listing
from causalshift.base.labels import ALL_ROWS, declared_order, encode_labels, is_ordered
from causalshift.base.settings import check_choice
from causalshift.tables.batches import read_batches
from causalshift.tables.convert import Batch
from causalshift.tables.formats import Part, Readable, opened, split_part, whole_parts
from causalshift.tables.gaps import GapCounts, absent_predictors, empty_column
from causalshift.tables.header import Header
from causalshift.tables.layout import find_layout
from causalshift.tables.paths import file_labels
from causalshift.tables.periods import dates_behind, period_labels
from causalshift.tables.screening.screen import IN_COMMANDS, Screen
from causalshift.tables.selection import KEPT, Selection, find_features
from causalshift.tables.source import Dialect, NoRows, Source
from causalshift.tables.spellings import Spellings

FILENAME = "filename"  # the column of labels that are taken from file names
COMPLETE = " complete"  # no column's name starts with a space
_NO_LABEL = "(no label)"
_JOINT = " / "  # between the parts of a label that comes from several columns


class Table:
    """Iterate for checked Arrow tables. `dropped` then counts the rows left out, and `gaps` the cells lacking.

    With `in_place` such rows stay, and a batch that has any gets the column COMPLETE, which is false in them.
    """

    def __init__(self, paths: Readable, selection: Selection, dialect: Dialect, *, in_place: bool = False) -> None:
        if dialect.decimal is not None:
            check_choice("The decimal mark", dialect.decimal, (".", ","))
        if dialect.environment_from_filename and selection.environment is not None:
            if selection.environment not in selection.optional:
                raise InputError("Give either --environment or --environment-from-filename, not both.")
            selection = replace(selection, environment=None)
        self._wholes, self._dialect, self._in_place = whole_parts(paths), dialect, in_place
        self.paths = [part.path for part in self._wholes]
        self.dropped: Counter[str] = Counter()
        self.gaps = GapCounts()
        self._layout = layout = find_layout(self._wholes, selection, dialect)
        self._selection = selection = layout.selection
        self._kinds, self._first_path = layout.kinds, layout.first_path
        self.features, self.environment = layout.features, selection.environment
        watched = [name for name in (*self.features, *selection.beside) if self._kinds[name].startswith("label")]
        watched += [name for name, known in selection.classes.items() if not known and name in self._kinds]
        watched += [self.environment] if self.environment and selection.labelled else []
        self.spellings = Spellings(() if dialect.exact_labels else watched)
        if dialect.environment_from_filename:
            if FILENAME in self._kinds:
                raise InputError(f"The files have a column {FILENAME!r} already. Leave it out with --exclude.")
            self.environment = FILENAME
            self._labels = file_labels(part.folder or part.path for part in self._wholes)

    def __contains__(self, name: str) -> bool:
        return name in self._kinds

    def __iter__(self) -> Iterator[pa.Table]:
        self.dropped.clear()
        self.gaps = GapCounts()
        rows, screen = 0, self.new_screen()
        for part in self._wholes:
            for frame in self.frames(part, self.dropped, self.gaps, screen):
                rows += len(frame)
                yield frame
        screen.check()
        if not rows and not self.dropped:
            raise InputError(f"{self._first_path} has a header but no rows.")
        if not rows:
            raise InputError("Every row has a missing value. Leave out the columns that are mostly empty.")

    def read(self) -> pa.Table:
        """All rows at once."""
        return concatenate(self)

    def parts(self) -> list[Part]:
        """The table in parts that can be read apart, from any working folder."""
        return [part for whole in self._wholes for part in split_part(whole)]

    def new_screen(self) -> Screen:
        """A screen for `frames` to fill. Call its `check` once all parts are read."""
        selection = self._selection
        responses = [name for name in selection.numbers if name not in {*selection.weights, *selection.fitted}]
        if selection.screening != "training":
            return Screen(IN_COMMANDS, responses, weights=selection.weights, compare_units=False)
        return Screen(IN_COMMANDS, responses, self.features if selection.features is None else (), selection.weights)

    def frames(self, part: Part, dropped: Counter[str], gaps: GapCounts, screen: Screen) -> Iterator[pa.Table]:
        """One part's batches. `dropped`, `gaps` and `screen` take note of them on the way."""
        with suppress(NoRows), opened(part, self._selection.wanted, self._dialect) as source:
            for number, batch in enumerate(self._chosen_rows(self._batches(source, gaps))):
                frame = self._frame(part, batch)
                if self._selection.screening and not self._dialect.trust_values:
                    self._show_to(screen, source, batch, frame, first=number == 0)
                if len(frame := self._drop_incomplete(frame, batch, dropped)):
                    for name in self.spellings.names:
                        self.spellings.see(source.path, name, frame[name].unique().drop_null().to_pylist())
                    self._count_gaps(frame, gaps)
                    yield frame

    def _batches(self, source: Source, gaps: GapCounts) -> Iterator[Batch]:
        """A file's batches, with an empty column for each predictor that it may lack, and does."""
        layout, dialect, absent = self._layout, self._dialect, []
        if self._selection.keep_missing:
            absent = absent_predictors(source, layout.predictors, self._kinds, layout.companions)
        else:
            self._check_same_features(source)
        if source.typed_by_hand:  # other formats have a null of their own
            dialect = replace(dialect, missing=(*dialect.missing, *layout.gap_codes))
        kinds = {name: kind for name, kind in self._kinds.items() if name not in absent}
        for batch in read_batches(source, kinds, dialect, layout.predictors):
            if not absent:
                yield batch
                continue
            gaps.absent[str(source.path)] = absent
            columns = batch.columns | {name: empty_column(self._kinds[name], len(batch.rows)) for name in absent}
            yield replace(batch, columns={name: columns[name] for name in self._kinds})

    def _chosen_rows(self, batches: Iterator[Batch]) -> Iterator[Batch]:
        if self._selection.rows is None:
            yield from batches
            return
        name, labels = self._selection.rows
        for batch in batches:
            chosen = pc.is_in(batch.columns[name].cast(pa.string()), pa.array(labels, pa.string()))
            if pc.any(chosen).as_py():
                yield batch.subset(chosen.to_numpy(zero_copy_only=False))

    def _count_gaps(self, frame: pa.Table, gaps: GapCounts) -> None:
        if self._selection.keep_missing:
            gaps.see_missing(frame, self._layout.predictors)
        for name, levels in self._selection.fitted.items():
            if levels:
                gaps.see_unseen(frame, name, levels)

    def _check_same_features(self, source: Source) -> None:
        if self._selection.features is None and len(own := find_features(self._selection, source)) > len(self.features):
            first = Header(self._first_path, self.features)
            raise InputError(
                f"{source.path} has the column {listing(name for name in own if name not in first)}, which "
                f"{self._first_path} lacks. Choose the predictors with --features."
            )

    def _show_to(self, screen: Screen, source: Source, batch: Batch, frame: pa.Table, *, first: bool) -> None:
        numbers = {name: values for name, values in batch.columns.items() if isinstance(values, np.ndarray)}
        labels = np.full(len(frame), ALL_ROWS) if self.environment is None else frame[self.environment]
        if isinstance(labels, pa.ChunkedArray) and labels.null_count:
            labels = labels.cast(pa.string()).fill_null(_NO_LABEL)
        environments = encode_labels(labels, "environment")
        screen.see(numbers, environments, lambda position: f"{source.path}, row {batch.rows[position]}", first=first)

    def _frame(self, part: Part, batch: Batch) -> pa.Table:
        columns = {name: batch.columns[name] for name in self._kinds}
        if self._dialect.environment_from_filename:
            codes = np.zeros(len(batch.rows), np.int32)
            label = self._labels[(part.folder or part.path).resolve()]
            columns[FILENAME] = pa.DictionaryArray.from_arrays(codes, [label])
        elif self.environment and (parts := self._selection.environment_parts):
            if dates_behind(self.environment):
                columns[self.environment] = period_labels(columns[parts[0]], self.environment, self._layout.date_format)
            else:
                texts = [columns[name].cast(pa.string()) for name in parts]
                columns[self.environment] = pc.binary_join_element_wise(*texts, _JOINT).dictionary_encode()
        return pa.table(columns)

    def _drop_incomplete(self, frame: pa.Table, batch: Batch, dropped: Counter[str]) -> pa.Table:
        if batch.complete is None:
            return frame
        if self.environment is None:
            dropped[ALL_ROWS] += int(np.count_nonzero(~batch.complete))
        else:
            dropped.update(label or _NO_LABEL for label in frame[self.environment].filter(~batch.complete).to_pylist())
        return (
            frame.append_column(COMPLETE, pa.array(batch.complete)) if self._in_place else frame.filter(batch.complete)
        )


def _with_common_orders(frames: list[pa.Table]) -> list[pa.Table]:
    """As in pandas, a column keeps its declared order only if every batch declares the same one."""
    ordered = {j for frame in frames for j, kind in enumerate(frame.schema.types) if is_ordered(kind)}
    for j in ordered:
        if len({declared_order(frame.column(j)) for frame in frames}) > 1:
            field = frames[0].field(j).with_type(pa.dictionary(pa.int32(), pa.string()))
            frames = [frame.set_column(j, field, frame.column(j).cast(field.type)) for frame in frames]
    return frames


def _with_common_kept_types(frames: list[pa.Table]) -> list[pa.Table]:
    """A verbatim column becomes text if the files give it several types."""
    for j, name in enumerate(frames[0].column_names):
        if name.startswith(KEPT) and len({frame.field(j).type for frame in frames}) > 1:
            frames = [frame.set_column(j, name, frame.column(j).cast(pa.string())) for frame in frames]
    return frames


def concatenate(frames: Iterable[pa.Table]) -> pa.Table:
    """Stack batches, with each column in one piece so that it can be read without a copy."""
    stacked = pa.concat_tables(_with_common_orders(_with_common_kept_types(list(frames))))
    names, columns = stacked.column_names, stacked.columns
    del stacked
    for j in range(len(columns)):  # one at a time, so that the batches' memory is freed on the way
        columns[j] = columns[j].combine_chunks()
    return pa.table(columns, names)

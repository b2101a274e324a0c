"""`fit --scheduler`: workers read the files themselves, so they must see them at the same paths."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from causalshift.base.errors import InputError, require
from causalshift.cli.notes import report_reading
from causalshift.cli.streaming import NO_WEIGHT, Arguments, StreamSummary, as_partition, summarise_stream, takes_moments
from causalshift.cli.workers import needing_workers
from causalshift.data.partitions import Partition, Partitions
from causalshift.data.protocols import Model, Outcome, ReadsPartitions
from causalshift.tables.formats import Part
from causalshift.tables.gaps import GapCounts
from causalshift.tables.screening.screen import Screen
from causalshift.tables.table import Table, concatenate


@dataclass(frozen=True)
class PartBatches:
    """One part's batches. `dropped`, `gaps` and `screen` are complete once they have been gone through."""

    number: int
    frames: Iterable[pa.Table]
    dropped: Counter[str]
    gaps: GapCounts
    screen: Screen


@dataclass(frozen=True)
class PartsRead:
    """What workers found in some parts. Even one in which no row counts has rows to report and to screen."""

    summary: StreamSummary | None
    dropped: Counter[str]
    gaps: GapCounts
    screen: Screen

    def __add__(self, other: "PartsRead") -> "PartsRead":
        summary = self.summary + other.summary if self.summary and other.summary else self.summary or other.summary
        return PartsRead(summary, self.dropped + other.dropped, self.gaps + other.gaps, self.screen + other.screen)


def fit_on_cluster(model: Model, table: Table, arguments: Arguments, address: str) -> StreamSummary:
    """Fit `model` on the cluster at `address`, and return the moments and a sample of the rows."""
    if not isinstance(model, ReadsPartitions):
        raise InputError(
            "--scheduler applies to the methods that work from moments, and to anchor, ipp and blend. Remove it."
        )
    with _connect(address) as client, needing_workers(client, address):
        delayed = require("dask", "dask").delayed
        parts = Partitions([delayed(numbered, traverse=False) for numbered in enumerate(table.parts())])
        if takes_moments(model):
            found = _checked(table, parts.sum(_stream, table, arguments))
            assert found.moments is not None
            model.fit_moments(found.moments)
        else:
            held = parts.map(_hold, table)
            found = _checked(table, held.sum(_summarise, arguments, not model.allows_missing()))
            model.fit_partitions(held.map(_rows, arguments, model.outcome_, model.allows_missing()))
    return found


def _checked(table: Table, found: PartsRead) -> StreamSummary:
    """The summary, after the checks that need the whole table, of which each worker has seen only its own parts."""
    report_reading(found.dropped, found.gaps)
    if found.summary is None:
        gaps = "Every row has a missing value or a weight of zero. Leave out the columns that are mostly empty."
        raise InputError(gaps if found.dropped else NO_WEIGHT)
    found.screen.check()
    for name in table.spellings.names:
        table.spellings.see("The files", name, _labels_of(name, found.summary, table))
    return found.summary


def _labels_of(name: str, summary: StreamSummary, table: Table) -> Iterable[str]:
    """A column's labels in all parts or, where there are no moments to tell, in the sample."""
    if name == table.environment:
        return map(str, summary.rows)
    if summary.moments is None:
        return summary.sample[name].unique().drop_null().to_pylist()
    schemas = summary.moments.columns.schemas
    return [level for schema in schemas for column, level in schema.terms if column == name and level is not None]


def _connect(address: str) -> Any:
    try:
        return require("distributed", "dask").Client(address, timeout=10)
    except (OSError, ValueError) as error:
        raise InputError(f"Could not reach a Dask scheduler at {address} ({error}). Check the address.") from None


def _open(numbered: tuple[int, Part], table: Table) -> PartBatches:
    dropped: Counter[str] = Counter()
    gaps, screen = GapCounts(), table.new_screen()
    return PartBatches(numbered[0], table.frames(numbered[1], dropped, gaps, screen), dropped, gaps, screen)


def _stream(numbered: tuple[int, Part], table: Table, arguments: Arguments) -> PartsRead:
    return _summarise(_open(numbered, table), arguments, with_moments=True)


def _hold(numbered: tuple[int, Part], table: Table) -> PartBatches:
    read = _open(numbered, table)
    frames = list(read.frames)
    return replace(read, frames=[concatenate(frames)] if frames else [])


def _summarise(read: PartBatches, arguments: Arguments, with_moments: bool) -> PartsRead:
    summary = summarise_stream(read.frames, arguments, read.number, with_moments=with_moments)
    return PartsRead(summary, read.dropped, read.gaps, read.screen)


def _rows(read: PartBatches, arguments: Arguments, outcome: Outcome, gaps: bool) -> Partition | None:
    return next((as_partition(frame, arguments, outcome, gaps) for frame in read.frames), None)

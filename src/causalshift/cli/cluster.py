"""`fit --scheduler`: workers read the files themselves, so they must see them at the same paths."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from causalshift.base.errors import InputError, require
from causalshift.cli.streaming import NO_WEIGHT, Arguments, StreamSummary, summarise_stream, weighted_rows
from causalshift.cli.tables import report_dropped
from causalshift.cli.workers import needing_workers
from causalshift.core.partitions import Partition, Partitions, partition_or_none
from causalshift.core.protocols import Model, Outcome, ReadsPartitions
from causalshift.linear.protocols import FitsMoments
from causalshift.tables.formats import Part
from causalshift.tables.screening.screen import Screen
from causalshift.tables.table import Table, concatenate


@dataclass(frozen=True)
class PartBatches:
    """One part's batches. `dropped` and `screen` are complete once they have been gone through."""

    number: int
    frames: Iterable[pa.Table]
    dropped: Counter[str]
    screen: Screen


@dataclass(frozen=True)
class PartsRead:
    """What workers found in some parts. Even one in which no row counts has rows to report and to screen."""

    summary: StreamSummary | None
    dropped: Counter[str]
    screen: Screen

    def __add__(self, other: "PartsRead") -> "PartsRead":
        summary = self.summary + other.summary if self.summary and other.summary else self.summary or other.summary
        return PartsRead(summary, self.dropped + other.dropped, self.screen + other.screen)


def fit_on_cluster(model: Model, table: Table, arguments: Arguments, address: str) -> StreamSummary:
    """Fit `model` on the cluster at `address`, and return the moments and a sample of the rows."""
    if not isinstance(model, ReadsPartitions):
        raise InputError("--scheduler applies to the methods that work from moments, and to ipp. Remove it.")
    with _connect(address) as client, needing_workers(client, address):
        delayed = require("dask", "dask").delayed
        parts = Partitions([delayed(numbered, traverse=False) for numbered in enumerate(table.parts())])
        if isinstance(model, FitsMoments):
            found = _checked(table, parts.sum(_stream, table, arguments))
            model.fit_moments(found.moments)
        else:
            held = parts.map(_hold, table)
            found = _checked(table, held.sum(_summarise, arguments))
            model.fit_partitions(held.map(_rows, arguments, model.outcome_))
    return found


def _checked(table: Table, found: PartsRead) -> StreamSummary:
    """The summary, after the checks that need the whole table, of which each worker has seen only its own parts."""
    report_dropped(found.dropped)
    if found.summary is None:
        gaps = "Every row has a missing value or a weight of zero. Leave out the columns that are mostly empty."
        raise InputError(gaps if found.dropped else NO_WEIGHT)
    found.screen.check()
    moments = found.summary.moments
    labels = {name: each for s in moments.columns.schemas for name, each in zip(s.names, s.levels, strict=True)}
    for name in table.spellings.names:
        table.spellings.see("The files", name, labels.get(name) or map(str, moments.labels))
    return found.summary


def _connect(address: str) -> Any:
    try:
        return require("distributed", "dask").Client(address, timeout=10)
    except (OSError, ValueError) as error:
        raise InputError(f"Could not reach a Dask scheduler at {address} ({error}). Check the address.") from None


def _open(numbered: tuple[int, Part], table: Table) -> PartBatches:
    dropped: Counter[str] = Counter()
    screen = table.new_screen()
    return PartBatches(numbered[0], table.frames(numbered[1], dropped, screen), dropped, screen)


def _stream(numbered: tuple[int, Part], table: Table, arguments: Arguments) -> PartsRead:
    return _summarise(_open(numbered, table), arguments)


def _hold(numbered: tuple[int, Part], table: Table) -> PartBatches:
    read = _open(numbered, table)
    frames = list(read.frames)
    return replace(read, frames=frames and [concatenate(frames)])


def _summarise(read: PartBatches, arguments: Arguments) -> PartsRead:
    return PartsRead(summarise_stream(read.frames, arguments, read.number), read.dropped, read.screen)


def _rows(read: PartBatches, arguments: Arguments, outcome: Outcome) -> Partition | None:
    frames = (weighted_rows(frame, arguments) for frame in read.frames)
    return next((partition_or_none(outcome, **arguments(frame)) for frame in frames), None)

"""`fit --scheduler`: workers read the files themselves, so they must see them at the same paths."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from causalshift.base.errors import InputError, require
from causalshift.cli.streaming import Arguments, StreamSummary, summarise_stream
from causalshift.core.partitions import Partition, Partitions, partition_or_none
from causalshift.core.protocols import Model, Outcome, ReadsPartitions
from causalshift.linear.moments import Moments
from causalshift.linear.protocols import FitsMoments
from causalshift.tables.formats import Part
from causalshift.tables.table import Table, concatenate


@dataclass(frozen=True)
class PartBatches:
    """One part's batches. `dropped` is complete once they have been gone through."""

    number: int
    frames: Iterable[pa.Table]
    dropped: Counter[str]


def fit_on_cluster(model: Model, table: Table, arguments: Arguments, address: str) -> StreamSummary:
    """Fit `model` on the cluster at `address`, and return the moments and a sample of the rows."""
    if not isinstance(model, ReadsPartitions):
        raise InputError("--scheduler applies to the methods that work from moments, and to ipp. Remove it.")
    with _connect(address):
        delayed = require("dask", "dask").delayed
        parts = Partitions([delayed(numbered, traverse=False) for numbered in enumerate(table.parts())])
        if isinstance(model, FitsMoments):
            found = parts.sum(_stream, table, arguments)
            model.fit_moments(found.moments)
        else:
            held = parts.map(_hold, table)
            found = held.sum(_summarise, arguments)
            model.fit_partitions(held.map(_rows, arguments, model.outcome_))
    _check_spellings(table, found.moments)
    return found


def _check_spellings(table: Table, moments: Moments) -> None:
    """Each worker has seen only its own parts."""
    labels = {name: each for s in moments.columns.schemas for name, each in zip(s.names, s.levels, strict=True)}
    for name in table.spellings.names:
        table.spellings.see("The files", name, labels.get(name) or map(str, moments.labels))


def _connect(address: str) -> Any:
    try:
        return require("distributed", "dask").Client(address, timeout=10)
    except (OSError, ValueError) as error:
        raise InputError(f"Could not reach a Dask scheduler at {address} ({error}). Check the address.") from None


def _open(numbered: tuple[int, Part], table: Table) -> PartBatches:
    dropped: Counter[str] = Counter()
    return PartBatches(numbered[0], table.frames(numbered[1], dropped), dropped)


def _stream(numbered: tuple[int, Part], table: Table, arguments: Arguments) -> StreamSummary | None:
    return _summarise(_open(numbered, table), arguments)


def _hold(numbered: tuple[int, Part], table: Table) -> PartBatches:
    read = _open(numbered, table)
    frames = list(read.frames)
    return replace(read, frames=frames and [concatenate(frames)])


def _summarise(read: PartBatches, arguments: Arguments) -> StreamSummary | None:
    found = summarise_stream(read.frames, arguments, read.number)
    return found and replace(found, dropped=read.dropped)


def _rows(read: PartBatches, arguments: Arguments, outcome: Outcome) -> Partition | None:
    return next((partition_or_none(outcome, **arguments(frame)) for frame in read.frames), None)

"""`fit --scheduler`: workers read the files themselves, so they must see them at the same paths."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from causalshift.cli.streaming import Arguments, Digest, digest
from causalshift.data.errors import InputError, require
from causalshift.data.files.formats import Part
from causalshift.data.files.table import Table, concatenate
from causalshift.data.partitions import Partitions, arguments_or_none
from causalshift.linear.moments import Moments


@dataclass(frozen=True)
class Read:
    """One part's batches. `dropped` is complete once they have been gone through."""

    number: int
    frames: Iterable[pa.Table]
    dropped: Counter[str]


def fit_on_cluster(model: Any, table: Table, arguments: Arguments, address: str) -> Digest:
    if not model._reads_parts:
        raise InputError("--scheduler applies to the methods that work from moments, and to ipp. Remove it.")
    with _connect(address):
        delayed = require("dask", "dask").delayed
        parts = Partitions([delayed(numbered, traverse=False) for numbered in enumerate(table.parts())])
        if hasattr(model, "fit_moments"):
            found = parts.sum(_stream, table, arguments)
            model.fit_moments(found.moments)
        else:
            held = parts.map(_hold, table)
            found = held.sum(_digest, arguments)
            model._fit(held.map(_rows, arguments))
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


def _open(numbered: tuple[int, Part], table: Table) -> Read:
    dropped: Counter[str] = Counter()
    return Read(numbered[0], table.frames(numbered[1], dropped), dropped)


def _stream(numbered: tuple[int, Part], table: Table, arguments: Arguments) -> Digest | None:
    return _digest(_open(numbered, table), arguments)


def _hold(numbered: tuple[int, Part], table: Table) -> Read:
    read = _open(numbered, table)
    frames = list(read.frames)
    return replace(read, frames=frames and [concatenate(frames)])


def _digest(read: Read, arguments: Arguments) -> Digest | None:
    found = digest(read.frames, arguments, read.number)
    return found and replace(found, dropped=read.dropped)


def _rows(read: Read, arguments: Arguments) -> dict[str, Any] | None:
    return next((arguments_or_none(**arguments(frame)) for frame in read.frames), None)

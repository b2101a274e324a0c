"""Fitting from files in memory that does not grow with the rows: the moments, and a sample to calibrate on."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from causalshift.data.arrays import Floats
from causalshift.data.dataset import prepare
from causalshift.data.files.table import concatenate
from causalshift.data.labels import Labelled
from causalshift.data.partitions import arguments_or_none
from causalshift.data.threads import map_ahead
from causalshift.linear.moments import Moments, moments_of
from causalshift.selection.folds import sample_quota

Arguments = Callable[[pa.Table], dict[str, Any]]  # from a batch to the arguments of `fit`
_SAMPLE_CELLS = 2**21


@dataclass(frozen=True)
class Drawn:
    """Rows with a uniform key each. A row is in the sample while its key is below its environment's rate."""

    frame: pa.Table
    environments: Labelled
    keys: Floats

    def within(self, moments: Moments) -> "Drawn":
        quota = sample_quota(len(moments.labels), min(50_000, _SAMPLE_CELLS // moments.columns.width))
        counts = moments.rows
        rates = quota / np.array([counts[label] for label in self.environments.labels])
        rows = np.flatnonzero(self.keys < rates[self.environments.codes])
        if len(rows) == len(self.keys):
            return self
        return Drawn(self.frame.take(rows), self.environments.subset(rows), self.keys[rows])


@dataclass(frozen=True)
class Digest:
    moments: Moments
    drawn: list[Drawn]
    dropped: Counter[str]

    def __add__(self, other: "Digest") -> "Digest":
        return Digest(self.moments + other.moments, self.drawn + other.drawn, self.dropped + other.dropped).thinned()

    def thinned(self) -> "Digest":
        drawn = [each for each in (drawn.within(self.moments) for drawn in self.drawn) if len(each.keys)]
        return Digest(self.moments, drawn, self.dropped)

    @property
    def sample(self) -> pa.Table:
        return concatenate([drawn.frame for drawn in self.drawn])


def digest(frames: Iterable[pa.Table], arguments: Arguments, seed: int = 0) -> Digest | None:
    """None if no row counts."""

    def summarise(frame: pa.Table) -> tuple[Moments, pa.Table, Labelled] | None:
        if (given := arguments_or_none(**arguments(frame))) is None:
            return None
        data = prepare(**given)
        return moments_of(data), frame if data.X.index is None else frame.take(data.X.index), data.environments

    rng, total = np.random.default_rng(seed), None
    for count, (moments, frame, environments) in enumerate(filter(None, map_ahead(summarise, frames)), 1):
        moments = moments if total is None else total.moments + moments
        drawn = Drawn(frame, environments, rng.random(len(frame))).within(moments)
        total = Digest(moments, [*(total.drawn if total else ()), drawn], Counter())
        if count.bit_count() == 1:  # each time the batches have doubled
            total = total.thinned()
    return total and total.thinned()

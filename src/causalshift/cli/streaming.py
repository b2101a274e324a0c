"""Fitting from files in memory that does not grow with the rows: the moments, and a sample to calibrate on."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from causalshift.base.arrays import Floats
from causalshift.base.labels import Labelled
from causalshift.base.threads import map_ahead
from causalshift.core.partitions import dataset_of, partition_or_none
from causalshift.linear.moments import Moments, moments_of
from causalshift.outcomes.continuous import CONTINUOUS
from causalshift.selection.folds import sample_quota
from causalshift.tables.table import concatenate

Arguments = Callable[[pa.Table], dict[str, Any]]  # from a batch to the arguments of `fit`
NO_WEIGHT = "All the sample weights are zero. Check the column that --sample-weight names."
_SAMPLE_CELLS = 2**21


@dataclass(frozen=True)
class SampledRows:
    """Rows with a uniform key each. A row is in the sample while its key is below its environment's rate."""

    frame: pa.Table
    environments: Labelled
    keys: Floats

    def within(self, moments: Moments) -> "SampledRows":
        """The rows that stay in the sample, given each environment's size in `moments`."""
        quota = sample_quota(len(moments.labels), min(50_000, _SAMPLE_CELLS // moments.columns.width))
        counts = moments.rows
        rates = quota / np.array([counts[label] for label in self.environments.labels])
        rows = np.flatnonzero(self.keys < rates[self.environments.codes])
        if len(rows) == len(self.keys):
            return self
        return SampledRows(self.frame.take(rows), self.environments.subset(rows), self.keys[rows])


@dataclass(frozen=True)
class StreamSummary:
    """What is kept of some batches. Two add up to the summary of both."""

    moments: Moments
    samples: list[SampledRows]

    def __add__(self, other: "StreamSummary") -> "StreamSummary":
        return StreamSummary(self.moments + other.moments, self.samples + other.samples).thinned()

    def thinned(self) -> "StreamSummary":
        """Drop the sampled rows that the environments' sizes so far leave no room for."""
        thinned = [each.within(self.moments) for each in self.samples]
        samples = [each for each in thinned if len(each.keys)]
        return replace(self, samples=samples)

    @property
    def sample(self) -> pa.Table:
        """The sampled rows as one table."""
        return concatenate([each.frame for each in self.samples])


def weighted_rows(frame: pa.Table, arguments: Arguments) -> pa.Table:
    """The rows whose weight is not 0. The others leave no trace, not even a category, however the batches fall."""
    weights = arguments(frame).get("sample_weight")
    if weights is None:
        return frame
    kept = weights.to_numpy() != 0
    return frame if kept.all() else frame.filter(kept)


def summarise_stream(frames: Iterable[pa.Table], arguments: Arguments, seed: int = 0) -> StreamSummary | None:
    """One pass over the batches. None if no row counts."""

    def summarise(frame: pa.Table) -> tuple[Moments, pa.Table, Labelled] | None:
        frame = weighted_rows(frame, arguments)
        if (part := partition_or_none(CONTINUOUS, **arguments(frame))) is None:
            return None
        data = dataset_of(part)
        return moments_of(data), frame, data.environments

    rng, total = np.random.default_rng(seed), None
    for count, (moments, frame, environments) in enumerate(filter(None, map_ahead(summarise, frames)), 1):
        moments = moments if total is None else total.moments + moments
        samples = SampledRows(frame, environments, rng.random(len(frame))).within(moments)
        total = StreamSummary(moments, [*(total.samples if total else ()), samples])
        if count.bit_count() == 1:  # each time the batches have doubled
            total = total.thinned()
    return total and total.thinned()

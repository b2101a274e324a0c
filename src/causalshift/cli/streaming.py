"""Fitting from files in memory that does not grow with the rows: the moments, and a sample to calibrate on."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, TypeGuard

import numpy as np
import pyarrow as pa

from causalshift.base.arrays import Floats
from causalshift.base.labels import Label, Labelled
from causalshift.base.threads import map_ahead
from causalshift.data.dataset import to_environments
from causalshift.data.partitions import Partition, dataset_of, partition_or_none
from causalshift.data.protocols import Model, Outcome
from causalshift.models.iv.estimator import IVRegression
from causalshift.models.linear.moments import Moments, moments_of
from causalshift.models.linear.protocols import FitsMoments
from causalshift.outcomes.continuous import CONTINUOUS
from causalshift.tables.table import concatenate
from causalshift.validation.folds import sample_quota

Arguments = Callable[[pa.Table], dict[str, Any]]  # from a batch to the arguments of `fit`
NO_WEIGHT = "All the sample weights are zero. Check the column that --sample-weight names."
_SAMPLE_CELLS = 2**21


@dataclass(frozen=True)
class SampledRows:
    """Rows with a uniform key each. A row is in the sample while its key is below its environment's rate."""

    frame: pa.Table
    environments: Labelled
    keys: Floats

    def within(self, summary: "StreamSummary") -> "SampledRows":
        """The rows that stay in the sample, given each environment's size in `summary`."""
        width = self.frame.num_columns if summary.moments is None else summary.moments.columns.width
        quota = sample_quota(len(summary.rows), min(50_000, _SAMPLE_CELLS // width))
        rates = quota / np.array([summary.rows[label] for label in self.environments.labels])
        rows = np.flatnonzero(self.keys < rates[self.environments.codes])
        if len(rows) == len(self.keys):
            return self
        return SampledRows(self.frame.take(rows), self.environments.subset(rows), self.keys[rows])


@dataclass(frozen=True)
class StreamSummary:
    """What is kept of some batches. Two add up to the summary of both."""

    rows: Counter[Label]  # by environment
    moments: Moments | None  # None for a model that has no use for them
    samples: list[SampledRows]

    def __add__(self, other: "StreamSummary") -> "StreamSummary":
        return self.joined(other).thinned()

    def joined(self, other: "StreamSummary") -> "StreamSummary":
        """The summary of both, with all of their sampled rows."""
        moments = None if self.moments is None or other.moments is None else self.moments + other.moments
        return StreamSummary(self.rows + other.rows, moments, self.samples + other.samples)

    def thinned(self) -> "StreamSummary":
        """Drop the sampled rows that the environments' sizes so far leave no room for."""
        thinned = [each.within(self) for each in self.samples]
        samples = [each for each in thinned if len(each.keys)]
        return replace(self, samples=samples)

    @property
    def sample(self) -> pa.Table:
        """The sampled rows as one table."""
        return concatenate([each.frame for each in self.samples])


def takes_moments(model: Model) -> TypeGuard[FitsMoments | IVRegression]:
    """Whether a model, with its settings, needs nothing of the rows but their moments."""
    return model.takes_moments() if isinstance(model, IVRegression) else isinstance(model, FitsMoments)


def weighted_rows(frame: pa.Table, arguments: Arguments) -> pa.Table:
    """The rows whose weight is not 0. The others leave no trace, not even a category, however the batches fall."""
    weights = arguments(frame).get("sample_weight")
    if weights is None:
        return frame
    kept = weights.to_numpy() != 0
    return frame if kept.all() else frame.filter(kept)


def as_partition(frame: pa.Table, arguments: Arguments, outcome: Outcome, gaps: bool) -> Partition | None:
    """A batch as the arguments of `fit`, or None if no row of it counts."""
    return partition_or_none(outcome, gaps, **arguments(weighted_rows(frame, arguments)))


def summarise_stream(
    frames: Iterable[pa.Table], arguments: Arguments, seed: int = 0, *, with_moments: bool = True
) -> StreamSummary | None:
    """One pass over the batches. None if no row counts."""

    def summarise(frame: pa.Table) -> tuple[Moments | None, pa.Table, Labelled] | None:
        frame = weighted_rows(frame, arguments)
        if (part := partition_or_none(CONTINUOUS, **arguments(frame))) is None:
            return None
        if not with_moments:
            return None, frame, to_environments(part.arguments.get("environment"), len(frame))
        data = dataset_of(part)
        return moments_of(data), frame, data.environments

    rng, total = np.random.default_rng(seed), None
    for count, (moments, frame, environments) in enumerate(filter(None, map_ahead(summarise, frames)), 1):
        own = StreamSummary(Counter(environments.rows), moments, [])
        total = own if total is None else total.joined(own)
        total.samples.append(SampledRows(frame, environments, rng.random(len(frame))).within(total))
        if count.bit_count() == 1:  # each time the batches have doubled
            total = total.thinned()
    return total and total.thinned()

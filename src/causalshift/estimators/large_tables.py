"""Fitting to a table in parts, streamed or on a cluster: to its moments if they are enough, and else to the parts."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeGuard

import numpy as np
import pyarrow as pa

from causalshift.base.arrays import Floats
from causalshift.base.errors import InputError
from causalshift.base.labels import Label, Labelled
from causalshift.data.dataset import Dataset, prepare, to_environments
from causalshift.data.partitions import Partition, Partitions, Stream, dataset_of, partition_or_none
from causalshift.data.protocols import Model, Outcome, ReadsPartitions
from causalshift.data.sampling import FEWEST_SAMPLED, even_rates
from causalshift.data.time_order import time_order
from causalshift.estimators.blend_model import BlendModel
from causalshift.models.iv.estimator import IVRegression
from causalshift.models.linear.moments import Moments, moments_of
from causalshift.models.linear.protocols import FitsMoments
from causalshift.outcomes.continuous import CONTINUOUS
from causalshift.tables.table import concatenate

Arguments = Callable[[pa.Table], dict[str, Any]]  # from a batch to the arguments of `fit`
NO_WEIGHT = "All the sample weights are zero. Check the column that --sample-weight names."
_SAMPLE_ROWS, _SAMPLE_CELLS = 20_000, 2**21  # to calibrate on


@dataclass(frozen=True)
class SampledRows:
    """Rows with a uniform key each. A row is in the sample while its key is below its environment's rate."""

    frame: pa.Table
    environments: Labelled
    keys: Floats

    def within(self, rates: dict[Label, float]) -> "SampledRows":
        """The rows that stay in the sample at these rates."""
        own = np.array([rates[label] for label in self.environments.labels])
        rows = np.flatnonzero(self.keys < own[self.environments.codes])
        if len(rows) == len(self.keys):
            return self
        return SampledRows(self.frame.take(rows), self.environments.subset(rows), self.keys[rows])


@dataclass(frozen=True)
class TableSummary:
    """What is kept of some batches, in memory that does not grow with the rows. Add two to merge them."""

    rows: Counter[Label] = field(default_factory=Counter)  # by environment
    width: int = 1  # the columns that a row will take
    moments: Moments | None = None  # None for a model that has no use for them
    samples: tuple[SampledRows, ...] = ()

    def __add__(self, other: "TableSummary") -> "TableSummary":
        if not (self.rows and other.rows):
            return self if self.rows else other
        moments = self.moments and other.moments and self.moments + other.moments
        width = self.width if moments is None else moments.columns.width
        both = TableSummary(self.rows + other.rows, width, moments, other.samples).thinned()
        # Thinning the earlier samples copies them, so it waits until it would halve them.
        wanted = sum(both.rows[label] * rate for label, rate in both.rates().items())
        both = replace(both, samples=self.samples + both.samples)
        return both.thinned() if sum(len(each.keys) for each in both.samples) > 2 * wanted else both

    def rates(self) -> dict[Label, float]:
        """The share of each environment's rows that the sample has room for."""
        wanted = min(_SAMPLE_ROWS, _SAMPLE_CELLS // self.width)
        rates = even_rates(np.array(list(self.rows.values())), wanted, FEWEST_SAMPLED)
        return dict(zip(self.rows, rates.tolist(), strict=True))

    def thinned(self) -> "TableSummary":
        """Without the sampled rows that the environments' sizes so far leave no room for."""
        rates = self.rates()
        thinned = (each.within(rates) for each in self.samples)
        return replace(self, samples=tuple(each for each in thinned if len(each.keys)))

    @property
    def sample(self) -> pa.Table:
        """The sampled rows as one table."""
        return concatenate([each.frame for each in self.thinned().samples])


def fit_parts(
    model: Model,
    batches: Stream | Partitions,
    arguments: Arguments,
    ordered: bool | str,
    summary: TableSummary | None = None,
) -> Dataset | None:
    """Fit `model` to a table's batches, and return a sample of the rows to calibrate on.

    The batches are summarised first, unless their `summary` is given. A model that takes moments needs no more.
    A blend samples and calibrates for itself, and so is spared that pass.
    """
    outcome, gaps = model.outcome_, model.allows_missing()
    parts = partial(as_partition, arguments=arguments, outcome=outcome, gaps=gaps)
    if summary is None and isinstance(model, BlendModel):
        model.fit_partitions(batches.map(parts))
        return None
    summary = summary or batches.sum(summarise, arguments, takes_moments(model), numbered=True)
    if not summary.rows:
        raise InputError(NO_WEIGHT)
    sample = arguments(summary.sample)
    environments = to_environments(sample.get("environment"), len(sample["X"]))
    order = time_order(environments.labels, ordered, environments.declared)
    if takes_moments(model):
        assert summary.moments is not None
        fitted = model.fit_moments(replace(summary.moments, time_order=order))
    else:
        assert isinstance(model, ReadsPartitions)
        assert isinstance(batches, Partitions)
        fitted = model.fit_partitions(replace(batches.map(parts), time_order=order))
    data = prepare(**sample, outcome=outcome, known=fitted.columns_, gaps=gaps, ordered=False)
    return replace(data, time_order=order)


def takes_moments(model: Model) -> TypeGuard[FitsMoments | IVRegression]:
    """Whether a model, with its settings, needs nothing of the rows but their moments."""
    return model.takes_moments() if isinstance(model, IVRegression) else isinstance(model, FitsMoments)


def weighted_rows(frame: pa.Table, arguments: Arguments) -> tuple[pa.Table, dict[str, Any]]:
    """The rows whose weight is not 0, as a table and as the arguments of `fit`.

    The others leave no trace, not even a category, however the batches fall.
    """
    given = arguments(frame)
    weights = given.get("sample_weight")
    if weights is None or (kept := weights.to_numpy() != 0).all():
        return frame, given
    frame = frame.filter(kept)
    return frame, arguments(frame)


def as_partition(frame: pa.Table, arguments: Arguments, outcome: Outcome, gaps: bool) -> Partition | None:
    """A batch as the arguments of `fit`, or None if no row of it counts."""
    _, given = weighted_rows(frame, arguments)
    return partition_or_none(outcome, gaps, **given)


def summarise(frame: pa.Table, arguments: Arguments, with_moments: bool, seed: int | tuple[int, int]) -> TableSummary:
    """The summary of one batch, with all its rows in the sample."""
    frame, given = weighted_rows(frame, arguments)
    if (part := partition_or_none(CONTINUOUS, **given)) is None:
        return TableSummary()
    if with_moments:
        data = dataset_of(part)
        moments, environments = moments_of(data), data.environments
    else:
        moments, environments = None, to_environments(part.arguments.get("environment"), len(frame))
    sampled = SampledRows(frame, environments, np.random.default_rng(seed).random(len(frame)))
    width = frame.num_columns if moments is None else moments.columns.width
    return TableSummary(Counter(environments.rows), width, moments, (sampled,))

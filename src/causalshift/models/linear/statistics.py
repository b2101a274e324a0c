"""What a fit keeps of its training rows' moments, in memory and in a file."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Annotated, Protocol, TypeVar

import numpy as np

from causalshift.base.arrays import Floats
from causalshift.base.errors import InputError
from causalshift.base.labels import Label
from causalshift.base.saved import Mark
from causalshift.data.column_statistics import column_statistics
from causalshift.data.dataset import Dataset
from causalshift.data.estimator import Estimator, Record
from causalshift.data.gaps import column_means, fill_gaps, has_gaps, without_rare_columns
from causalshift.data.sampling import proportional_rates, sample_rows
from causalshift.data.schema import Schema
from causalshift.models.linear.grouping import moments_to_keep
from causalshift.models.linear.moments import Moments
from causalshift.models.linear.profile import ShiftClass, ShiftProfile, profile_of
from causalshift.outcomes.regressor import Regressor

SAVE_STATISTICS = (
    "This model was saved without its training statistics, since rows can be solved from them. "
    "Fit it again and use save(model, path, statistics=True), or --statistics on the command line."
)
_SAMPLED_ROWS = 100_000
_TOO_WIDE = "A fit with so many columns keeps no moments of its training rows."


@dataclass(frozen=True)
class TrainingStatistics:
    """The moments of the training rows, which can give rows away, and the profile made from them, which cannot.

    A fit holds the moments, unless it is too wide. A default model file holds the profile alone.
    """

    moments: Annotated[Moments | None, Mark.STATISTICS]
    shift_class: ShiftClass = field(default_factory=ShiftClass)
    saved_profile: ShiftProfile | None = None
    withheld: bool = False  # the fit had moments, and its file left them out
    scales: Annotated[Floats | None, "2, p"] = (
        None  # X's means and standard deviations, where there are no moments to tell
    )

    @cached_property
    def profile(self) -> ShiftProfile | None:
        """What `diagnose` works from, computed on first use. None for a very wide fit, or one to a handful of rows."""
        if self.saved_profile is not None or self.moments is None:
            return self.saved_profile
        return profile_of(self.moments, self.shift_class)

    @property
    def why_no_moments(self) -> str:
        """The cause and the remedy, for a message."""
        return SAVE_STATISTICS if self.withheld else f"{_TOO_WIDE} Call fit on all rows."

    def required_profile(self) -> ShiftProfile:
        """The profile, or an error that says why there is none."""
        if self.profile is not None:
            return self.profile
        if self.moments is None and not self.withheld:
            raise InputError(f"{_TOO_WIDE} To diagnose it, fit on fewer columns.")
        raise InputError("The model was fitted on too few rows to tell how its columns vary together. Fit on more.")

    def for_file(self, rows: dict[Label, int], statistics: bool) -> "TrainingStatistics":
        """The profile stands in for the moments, which a default file leaves out."""
        if statistics and self.withheld:
            raise InputError(SAVE_STATISTICS)
        withheld = self.withheld or (self.moments is not None and not statistics)
        return replace(self, saved_profile=self.profile, withheld=withheld)


def statistics_of(data: Dataset) -> TrainingStatistics:
    """For a fit that has no other use for moments: those of a sample of the rows, with any gaps filled."""
    if len(data) > _SAMPLED_ROWS:
        rates = proportional_rates(data.environments.counts, _SAMPLED_ROWS)
        data = data.subset(sample_rows(data.environments.codes, rates, np.random.default_rng(0)))
    X = without_rare_columns(data.X)
    if has_gaps(X):
        X = fill_gaps(X, column_means(X, data.weights))
    columns = replace(data.columns, anchors=Schema())
    if (moments := moments_to_keep(replace(data, X=X, anchors=None, columns=columns))) is not None:
        return TrainingStatistics(moments)
    statistics = column_statistics(X, data.weights)
    return TrainingStatistics(None, scales=np.array([statistics.mean, statistics.deviation]))


class RecordWithStatistics(Record, Protocol):
    """The result of a fit that can be diagnosed."""

    @property
    def statistics(self) -> TrainingStatistics:
        """What the fit keeps of its training rows' moments."""


R = TypeVar("R", bound=RecordWithStatistics)


class DiagnosableModel(Estimator[R]):
    """The shared part of a `Diagnosable` model."""

    def training_statistics(self) -> TrainingStatistics:
        """Return what the fit keeps of its training rows' moments, from which `diagnose` works."""
        return self._fitted.statistics

    def feature_scales(self) -> Floats | None:
        """Return the training mean and standard deviation (2, p) of X's columns, or None if the fit keeps none."""
        statistics = self.training_statistics()
        if statistics.profile is None:
            return statistics.scales
        return np.array([statistics.profile.mean, statistics.profile.spread])[:, : self.columns_.features.width]

    @property
    def moments_(self) -> Moments:
        """The `Moments` of the training rows. A model file holds them only if saved with `statistics=True`."""
        statistics = self.training_statistics()
        if statistics.moments is None:
            raise AttributeError(statistics.why_no_moments)
        return statistics.moments


class DiagnosableRegressor(Regressor[R], DiagnosableModel[R]):
    """A regressor that can be diagnosed."""

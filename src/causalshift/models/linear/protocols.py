"""What some models can do with moments."""

from typing import Protocol, runtime_checkable

from causalshift.data.protocols import Model
from causalshift.models.linear.moments import Moments
from causalshift.models.linear.statistics import TrainingStatistics


@runtime_checkable
class Diagnosable(Protocol):
    """A model that remembers how its training environments differed."""

    def training_statistics(self) -> TrainingStatistics:
        """What the fit keeps of its training rows' moments."""


@runtime_checkable
class FitsMoments(Diagnosable, Protocol):
    """A model that needs nothing of the rows but each environment's means and covariances."""

    def fit_moments(self, moments: Moments) -> Model:
        """Fit from moments in place of rows."""

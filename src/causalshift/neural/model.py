"""What the three neural estimators share."""

from dataclasses import replace
from typing import Any, Protocol, TypeVar

import numpy as np

from causalshift.base import limits
from causalshift.base.arrays import Floats
from causalshift.base.errors import InputError
from causalshift.base.settings import check_count, check_number
from causalshift.core.dataset import Dataset
from causalshift.core.estimator import Record
from causalshift.core.matrix import Matrix
from causalshift.core.protocols import Summary
from causalshift.neural.ensemble import Ensemble
from causalshift.neural.settings import TrainingSettings
from causalshift.outcomes.regressor import Regressor
from causalshift.probabilistic.distributions import Distribution
from causalshift.probabilistic.model import OWN_INTERVALS, Probabilistic


class GeneratorRecord(Record, Protocol):
    """The result of a fit that predicts by drawing from networks."""

    @property
    def ensemble(self) -> Ensemble:
        """The networks that generate y."""


R = TypeVar("R", bound=GeneratorRecord)


class NeuralModel(Probabilistic, Regressor[R]):
    """A model that predicts with an ensemble of generator networks.

    JAX is imported only to fit or to predict, so that such a model can be made, loaded and described without it.
    """

    random_state: Any
    members: int
    width: int
    steps: int | None
    learning_rate: float
    verbose: bool | None

    def predict_distribution(self, X: Any) -> Distribution:
        """Predict the distribution of y for each row.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n, p)
            A frame's columns are matched by name, and any others are ignored.

        Returns
        -------
        Distribution
            One for each of the n rows. Its summaries come from about 512 fixed draws a row.
        """
        from causalshift.neural.sampling import Generated

        return Generated(self._fitted.ensemble, self._checked_design(X), flat=self.columns_.flat)

    def feature_scales(self) -> Floats | None:
        """Return the training mean and standard deviation (2, p) of X's columns."""
        inputs, width = self._fitted.ensemble.inputs, self.columns_.features.width
        return np.array([inputs.center, inputs.scale])[:, :width]

    def predict(self, X: Any, **given: Any) -> Floats:
        """Predict the mean response of each row.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n, p)
            A frame's columns are matched by name, and any others are ignored.
        **given
            Passed to `predict_distribution`, such as DIV's `covariates`.

        Returns
        -------
        ndarray of shape (n,), or (n, k) if y was 2-D
        """
        return self.predict_distribution(X, **given).mean

    def summary(self) -> Summary:
        """Return the fit in words and numbers, as `causalshift fit` prints it."""
        return replace(super().summary(), intervals=OWN_INTERVALS)

    def _training_settings(self, data: Dataset) -> TrainingSettings:
        """Check the data's size and numbers, and then the settings."""
        check_neural_size(data)
        data.check_finite()
        seed = self.random_state
        if isinstance(seed, np.random.RandomState):
            seed = seed.randint(2**31)
        return TrainingSettings(
            members=check_count("members", self.members),
            width=check_count("width", self.width),
            steps=None if self.steps is None else check_count("steps", self.steps),
            learning_rate=check_number("learning_rate", self.learning_rate),
            rng=np.random.default_rng(seed),
            verbose=self.verbose,
        )

    def _checked_design(self, X: Any) -> Matrix:
        """X with its columns matched to the training ones, refusing NaN and infinity."""
        design = self._design(X)
        design.check_finite(self.coef_names_)
        return design


def check_neural_size(data: Dataset) -> None:
    """Refuse more columns or responses than the stated limits."""
    if data.joint.width > limits.NEURAL_COLUMNS or data.y.width > limits.NEURAL_RESPONSES:
        raise InputError(
            f"The neural methods take up to {limits.NEURAL_COLUMNS:,} columns, {limits.NEURAL_RESPONSES:,} of them "
            "responses. Select fewer."
        )

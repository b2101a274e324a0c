"""What the neural estimators share."""

from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from causalshift.base import limits
from causalshift.base.arrays import Floats
from causalshift.base.errors import InputError
from causalshift.base.settings import check_count, check_number
from causalshift.data.dataset import Dataset
from causalshift.data.estimator import Estimator, Record
from causalshift.data.matrix import Matrix
from causalshift.data.protocols import Summary
from causalshift.models.neural.settings import TrainingSettings
from causalshift.outcomes.distributions.model import OWN_INTERVALS, Probabilistic
from causalshift.outcomes.regressor import Regressor

R = TypeVar("R", bound=Record)


class NeuralModel(Estimator[R]):
    """A model that trains networks.

    JAX is imported only to fit or to predict, so that such a model can be made, loaded and described without it.
    """

    random_state: Any
    members: int
    width: int
    steps: int | None
    learning_rate: float
    verbose: bool | None

    def _training_settings(self, data: Dataset) -> TrainingSettings:
        """Check the data's size and numbers, and then the settings."""
        check_neural_size(data)
        data.check_finite(gaps=self.allows_missing())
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
        """X with its columns matched to the training ones, refusing infinity and, unless it takes gaps, NaN."""
        design = self._design(X)
        design.check_finite(self.coef_names_, gaps=self.allows_missing())
        return design


class NeuralRegressor(Probabilistic, NeuralModel[R], Regressor[R]):
    """A neural model that predicts the distribution of numbers. A subclass gives `predict_distribution`."""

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


def check_neural_size(data: Dataset) -> None:
    """Refuse more columns or responses than the stated limits."""
    if data.joint.width > limits.NEURAL_COLUMNS or data.y.width > limits.NEURAL_RESPONSES:
        raise InputError(
            f"The neural methods take up to {limits.NEURAL_COLUMNS:,} columns, {limits.NEURAL_RESPONSES:,} of them "
            "responses. Select fewer."
        )

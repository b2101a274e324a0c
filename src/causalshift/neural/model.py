"""What the three neural estimators share."""

import copy
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

import numpy as np

from causalshift.data import limits
from causalshift.data.arrays import Floats
from causalshift.data.dataset import Dataset
from causalshift.data.errors import InputError
from causalshift.data.estimator import Estimator, Record
from causalshift.data.matrix import Matrix
from causalshift.data.settings import check_count, check_number
from causalshift.neural.ensemble import Ensemble
from causalshift.probabilistic.distributions import Distribution
from causalshift.probabilistic.model import Probabilistic


@dataclass(frozen=True)
class Effort:
    """Checked training settings."""

    members: int
    width: int
    steps: int | None  # None to follow the number of rows
    rate: float
    rng: np.random.Generator
    verbose: bool | None

    def streams(self, count: int) -> list[np.random.Generator]:
        """The same streams on every call, so that a path repeats itself."""
        return copy.deepcopy(self.rng).spawn(count)


def check_neural_size(data: Dataset) -> None:
    if data.joint.width > limits.NEURAL_COLUMNS or data.y.width > limits.NEURAL_RESPONSES:
        raise InputError(
            f"The neural methods take up to {limits.NEURAL_COLUMNS:,} columns, {limits.NEURAL_RESPONSES:,} of them "
            "responses. Select fewer."
        )


class GeneratorRecord(Record, Protocol):
    @property
    def ensemble(self) -> Ensemble: ...


R = TypeVar("R", bound=GeneratorRecord)


class NeuralModel(Probabilistic, Estimator[R]):
    random_state: Any
    members: int
    width: int
    steps: int | None
    learning_rate: float
    verbose: bool | None

    def _effort(self, data: Dataset) -> Effort:
        check_neural_size(data)
        data.check_finite()
        seed = self.random_state
        return Effort(
            check_count("members", self.members),
            check_count("width", self.width),
            None if self.steps is None else check_count("steps", self.steps),
            check_number("learning_rate", self.learning_rate),
            np.random.default_rng(seed.randint(2**31) if isinstance(seed, np.random.RandomState) else seed),
            self.verbose,
        )

    def _checked_design(self, X: Any) -> Matrix:
        design = self._design(X)
        design.check_finite(self.coef_names_)
        return design

    def predict_distribution(self, X: Any) -> Distribution:
        from causalshift.neural.sampling import Generated

        return Generated(self._fitted.ensemble, self._checked_design(X), self.columns_.flat)

    def predict(self, X: Any, **given: Any) -> Floats:
        """The mean of `predict_distribution`."""
        return self.predict_distribution(X, **given).mean

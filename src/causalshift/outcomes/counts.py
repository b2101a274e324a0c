"""A count, scored by the Poisson deviance."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import xlogy

from causalshift.base.arrays import Floats, means_by_code
from causalshift.base.errors import InputError
from causalshift.base.labels import Labelled
from causalshift.data.matrix import Matrix
from causalshift.data.schema import Schema
from causalshift.outcomes.continuous import CONTINUOUS

_LARGEST_SCORE = 80.0  # so that a mean stays finite, in single precision too
_SMALLEST_MEAN = 1e-15


@dataclass(frozen=True)
class Counts:
    """The `Outcome` of one number that is never negative. The raw score is the log of its mean.

    An exposure multiplies the mean, and so adds its log to the score.
    """

    name = "count"
    loss_name = "mean Poisson deviance"
    support = (0.0, np.inf)

    def encode(self, y: Any, known: Schema | None = None) -> tuple[Matrix, Schema]:
        """Wrap y, which need not be whole but must not be negative."""
        matrix, schema = CONTINUOUS.encode(y, known)
        if matrix.width != 1:
            raise InputError(f"A count is one column, and y has {matrix.width}. Fit one model for each.")
        values = matrix.take()[:, 0]
        if (negative := values < 0).any():
            row = int(negative.argmax())
            raise InputError(
                f"A count cannot be negative, and y is {values[row]:g} in row {row} (counting from 0). "
                "Mend it, or treat y as continuous."
            )
        return matrix, schema

    def score_width(self, width: int) -> int:
        """One raw score."""
        return 1

    def link(self, mean: Floats) -> Floats:
        """The logarithm."""
        return np.log(np.maximum(mean, _SMALLEST_MEAN))

    def inverse_link(self, score: Floats) -> Floats:
        """The exponential."""
        return np.exp(np.minimum(score, _LARGEST_SCORE))

    def loss(self, y: Floats, mean: Floats) -> Floats:
        """The Poisson deviance of each row."""
        mean = np.maximum(mean, _SMALLEST_MEAN)
        return 2 * (xlogy(y, y / mean) - y + mean)[:, 0]

    def loss_slope(self, y: Floats, mean: Floats) -> Floats:
        """The gradient of each row's loss by its mean."""
        return 2 * (1 - y / np.maximum(mean, _SMALLEST_MEAN))

    def negative_log_likelihood(self, y: Floats, score: Floats) -> Floats:
        """Half the deviance, from the raw score."""
        return (self.inverse_link(score) - y + xlogy(y, y) - y * np.minimum(score, _LARGEST_SCORE))[:, 0]

    def derivatives(self, y: Floats, score: Floats) -> tuple[Floats, Floats]:
        """The gradient and curvature of half the deviance."""
        mean = self.inverse_link(score)
        return mean - y, mean

    def metrics(self, y: Floats, mean: Floats, environments: Labelled, weights: Floats | None) -> dict[str, Floats]:
        """`deviance` and `mse`, as means in each environment."""
        deviance = means_by_code(environments.codes, self.loss(y, mean), weights)
        return {"deviance": deviance, **CONTINUOUS.metrics(y, mean, environments, weights)}


COUNTS = Counts()

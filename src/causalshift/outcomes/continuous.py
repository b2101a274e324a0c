"""A numeric response, scored by squared error."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from causalshift.base.arrays import Floats, Ratio
from causalshift.base.labels import Label
from causalshift.data.inputs import to_matrix
from causalshift.data.matrix import Matrix
from causalshift.data.protocols import Words
from causalshift.data.schema import Schema


@dataclass(frozen=True)
class Continuous:
    """The `Outcome` of one or several real numbers. `Moments` give its risks without a pass over the rows."""

    name = "continuous"
    loss_name = "mean squared error"
    support = (-np.inf, np.inf)
    quadratic = True
    categorical = False
    counted = False
    words = Words(
        "a continuous target",
        "the mean",
        "least squares",
        "The usual straight-line fit to all rows, which ignores the environments.",
    )

    def encode(self, y: Any, known: Schema | None = None) -> tuple[Matrix, Schema]:
        """Wrap y. A single response may go by any name; several are matched to `known` by name."""
        if known is not None and known.width == 1:
            known = replace(known, named=False)
        return to_matrix(y, "y", known)

    def units(self, y: Floats, weights: Floats | None) -> Floats:
        """The standard deviation of each response."""
        return np.sqrt(np.average((y - np.average(y, axis=0, weights=weights)) ** 2, axis=0, weights=weights))

    def tree_objective(self, width: int) -> tuple[str | None, float]:
        """LightGBM's squared error, which takes one response."""
        return "regression" if width == 1 else None, 1.0

    def dispersion(self, mean: Floats, scale: Floats) -> Floats:
        """The squared scale."""
        return scale**2

    def expected_loss(self, mean: Floats, scale: Floats) -> Floats:
        """The squared scale, averaged over the responses."""
        return self.dispersion(mean, scale).mean(axis=1)

    def score_width(self, width: int) -> int:
        """One raw score for each response."""
        return width

    def link(self, mean: Floats) -> Floats:
        """The identity."""
        return mean

    def inverse_link(self, score: Floats) -> Floats:
        """The identity."""
        return score

    def loss(self, y: Floats, mean: Floats) -> Floats:
        """The squared error of each row, averaged over the responses."""
        squares = (y - mean) ** 2
        return squares[:, 0] if squares.shape[1] == 1 else squares.mean(axis=1)

    def loss_slope(self, y: Floats, mean: Floats) -> Floats:
        """The gradient of each row's loss by its mean."""
        return 2 * (mean - y) / y.shape[1]

    def negative_log_likelihood(self, y: Floats, score: Floats) -> Floats:
        """Half the squared error, summed over the responses."""
        return ((y - score) ** 2).sum(axis=1) / 2

    def derivatives(self, y: Floats, score: Floats) -> tuple[Floats, Floats]:
        """The gradient and curvature of half the squared error."""
        return score - y, np.ones_like(score)

    def row_metrics(self, y: Floats, mean: Floats, classes: tuple[Label, ...]) -> dict[str, Floats | Ratio]:
        """`mse` and, for one response, observed minus and over expected. A negative y leaves the ratio undefined."""
        if y.shape[1] > 1:
            return {"mse": self.loss(y, mean)}
        return {
            "mse": self.loss(y, mean),
            "observed_over_expected": (y[:, 0], np.where(y < 0, np.nan, mean)[:, 0]),
            "observed_minus_expected": (y - mean)[:, 0],
        }


CONTINUOUS = Continuous()

"""The base class of outcomes that are one number with a deviance, as in a generalised linear model."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from causalshift.base.arrays import Floats, Ratio
from causalshift.base.errors import InputError
from causalshift.base.labels import Label
from causalshift.data.matrix import Matrix
from causalshift.data.protocols import Words
from causalshift.data.schema import Schema
from causalshift.outcomes.continuous import CONTINUOUS

LARGEST_SCORE = 80.0  # so that a mean stays finite, in single precision too
_MARGIN = 1e-15  # by which a mean stays inside the support


@dataclass(frozen=True)
class Family(ABC):
    """An `Outcome` that follows from a `name`, a `deviance` and a `variance` function (McCullagh and Nelder 1989).

    The link is the logarithm. For another, override `support`, `link`, `inverse_link` and `mean_slope` together.
    """

    name: ClassVar[str]
    support: ClassVar[tuple[float, float]] = (0.0, np.inf)
    quadratic = False
    categorical = False
    counted = False
    censored = False

    @abstractmethod
    def deviance(self, y: Floats, mean: Floats) -> Floats:
        """The unit deviance of each value. It is 0 where the mean is y, and not finite where y is impossible."""

    @abstractmethod
    def variance(self, mean: Floats) -> Floats:
        """The variance of y at each mean, up to a constant factor."""

    @property
    def loss_name(self) -> str:
        """The mean loss in words."""
        return f"mean {self.name} deviance"

    @property
    def words(self) -> Words:
        """Phrases made from the name."""
        description = f"The usual generalised linear model of a {self.name} target, which ignores the environments."
        ratio = "ratio of means" if type(self).link is Family.link else ""
        pooled = f"{self.name} regression"
        return Words(f"a {self.name} target", "small and large values alike", pooled, description, ratio)

    def encode(self, y: Any, known: Schema | None = None) -> tuple[Matrix, Schema]:
        """Wrap y, which must be one column of possible values."""
        matrix, schema = CONTINUOUS.encode(y, known)
        if matrix.width != 1:
            raise InputError(f"A {self.name} is one column, and y has {matrix.width}. Fit one model for each.")
        values, (low, high) = matrix.take()[:, 0], self.support
        with np.errstate(all="ignore"):
            deviances = self.deviance(values, self.inverse_link(np.zeros(len(values))))
        impossible = (values < low) | (values > high) | (np.isfinite(values) & ~np.isfinite(deviances))
        if impossible.any():
            row = int(impossible.argmax())
            what = "negative" if values[row] < 0 <= low else f"{values[row]:g}"
            raise InputError(
                f"A {self.name} cannot be {what}, and y is {values[row]:g} in row {row} (counting from 0). "
                "Mend it, or treat y as continuous."
            )
        return matrix, schema

    def units(self, y: Floats, weights: Floats | None) -> Floats:
        """Trees take y as it is."""
        return np.ones(1)

    def tree_objective(self, width: int) -> tuple[str | None, float]:
        """None, so that trees boost on `derivatives`."""
        return None, 1.0

    def dispersion(self, mean: Floats, scale: Floats) -> Floats:
        """The squared scale over the variance function."""
        return scale**2 / self.variance(self._inside(mean))

    def expected_loss(self, mean: Floats, scale: Floats) -> Floats:
        """The dispersion, which is about the mean deviance."""
        return self.dispersion(mean, scale)[:, 0]

    def score_width(self, width: int) -> int:
        """One raw score."""
        return 1

    def link(self, mean: Floats) -> Floats:
        """The logarithm."""
        return np.log(self._inside(mean))

    def inverse_link(self, score: Floats) -> Floats:
        """The exponential."""
        return np.exp(np.minimum(score, LARGEST_SCORE))

    def mean_slope(self, mean: Floats) -> Floats:
        """The derivative of the mean by the raw score."""
        return mean

    def loss(self, y: Floats, mean: Floats) -> Floats:
        """The deviance of each row."""
        return self.deviance(y, self._inside(mean))[:, 0]

    def loss_slope(self, y: Floats, mean: Floats) -> Floats:
        """The gradient of each row's loss by its mean."""
        mean = self._inside(mean)
        return 2 * (1 - y / mean) * (mean / self.variance(mean))

    def negative_log_likelihood(self, y: Floats, score: Floats) -> Floats:
        """Half the deviance, from the raw score."""
        return self.loss(y, self.inverse_link(score)) / 2

    def derivatives(self, y: Floats, score: Floats) -> tuple[Floats, Floats]:
        """The gradient of half the deviance, and its expected curvature (Fisher scoring), which is never negative."""
        mean = self._inside(self.inverse_link(score))
        slope = self.mean_slope(mean)
        weight = slope / self.variance(mean)
        return (mean - y) * weight, slope * weight

    def row_metrics(self, y: Floats, mean: Floats, classes: tuple[Label, ...]) -> dict[str, Floats | Ratio]:
        """`deviance`, `mse` and `observed_over_expected`."""
        return {
            "deviance": self.loss(y, mean),
            "mse": CONTINUOUS.loss(y, mean),
            "observed_over_expected": (y[:, 0], mean[:, 0]),
        }

    def _inside(self, mean: Floats) -> Floats:
        low, high = self.support
        return np.clip(mean, low + _MARGIN, high - _MARGIN)

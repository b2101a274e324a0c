"""What a calibrated model expects of some rows."""

from dataclasses import dataclass, replace

import numpy as np

from causalshift.base.arrays import Floats, Integers
from causalshift.core.matrix import Matrix


@dataclass(frozen=True)
class Forecast:
    """Rows with their predictions, and the size of error to expect in each."""

    X: Matrix  # has no columns if the model is another library's, and X is of a kind that we cannot read
    mean: Floats  # (n, k) at each row's exposure; for classes, the calibrated probabilities
    scale: Floats  # (n, k) proportional to the error's size; 1 for classes
    exposure: Floats | None = None  # (n,)
    widening: Floats | None = None  # (n, k) the factor in `scale` that is due to a row being unusual

    def __len__(self) -> int:
        return len(self.mean)

    @property
    def rate(self) -> Floats:
        """The mean (n, k) for an exposure of 1."""
        return self.mean if self.exposure is None else self.mean / self.exposure[:, None]

    @property
    def dispersion(self) -> Floats:
        """For a count, a multiple (n, 1) of how much more it varies than a Poisson count does."""
        return (self.scale / count_spread(self.mean)) ** 2

    def subset(self, rows: Integers) -> "Forecast":
        """Some rows, given by position."""
        exposure = None if self.exposure is None else self.exposure[rows]
        widening = None if self.widening is None else self.widening[rows]
        return Forecast(self.X.subset(rows), self.mean[rows], self.scale[rows], exposure, widening)

    def without_widening(self) -> "Forecast":
        """The same rows with the errors that they would have if none were unusual."""
        return self if self.widening is None else replace(self, scale=self.scale / self.widening, widening=None)


def count_spread(mean: Floats) -> Floats:
    """The standard deviation of a Poisson count that is spread evenly over its unit."""
    return np.sqrt(mean + 1 / 12)


def no_columns(rows: int) -> Matrix:
    """What stands for an X that cannot be read."""
    return Matrix((np.empty((rows, 0)),), rows)

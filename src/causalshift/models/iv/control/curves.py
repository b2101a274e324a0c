"""Curves of the treatments, as tables."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from causalshift.base.arrays import Floats

POINTS = 256
ERRORS = 32  # independent curves, which hold nearly all of a control function's uncertainty


@dataclass(frozen=True)
class Curves:
    """For each of p standardised treatments, the values that it adds to a sum. They have any shape after (p, g)."""

    points: Annotated[Floats, "n, g"]  # rising values of the treatment; past the ends, a curve goes straight on
    values: Floats  # (p, g, ...)

    def at(self, treatments: np.ndarray) -> Floats:
        """The sum (n, ...) of the curves at the first p columns of `treatments`."""
        total = np.zeros((len(treatments), *self.values.shape[2:]))
        for column, points, values in zip(treatments.T, self.points, self.values, strict=False):
            right = np.searchsorted(points, column).clip(1, len(points) - 1)
            share = (column - points[right - 1]) / (points[right] - points[right - 1])
            total += (values[right - 1].T * (1 - share) + values[right].T * share).T
        return total

    def is_sound(self) -> bool:
        """Whether the points rise, and each has its values."""
        rising = self.points.shape[1] > 1 and bool((np.diff(self.points) > 0).all())
        return rising and self.values.shape[:2] == self.points.shape

    def fits(self, inputs: int, shape: tuple[int, ...]) -> bool:
        """Whether the curves are of at most so many inputs, with values of this shape at each point."""
        return len(self.points) <= inputs and self.values.shape[2:] == shape

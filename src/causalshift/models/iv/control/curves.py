"""Curves of the treatments, as tables."""

from dataclasses import dataclass

import numpy as np

from causalshift.base.arrays import Floats
from causalshift.data.state import State, read_array

POINTS = 256
ERRORS = 32  # independent curves, which hold nearly all of a control function's uncertainty


@dataclass(frozen=True)
class Curves:
    """For each of p standardised treatments, the values that it adds to a sum. They have any shape after (p, g)."""

    points: Floats  # (p, g) rising values of the treatment; past the ends, a curve goes straight on
    values: Floats  # (p, g, ...)

    def at(self, treatments: np.ndarray) -> Floats:
        """The sum (n, ...) of the curves at the first p columns of `treatments`."""
        total = np.zeros((len(treatments), *self.values.shape[2:]))
        for column, points, values in zip(treatments.T, self.points, self.values, strict=False):
            right = np.searchsorted(points, column).clip(1, len(points) - 1)
            share = (column - points[right - 1]) / (points[right] - points[right - 1])
            total += (values[right - 1].T * (1 - share) + values[right].T * share).T
        return total

    def state(self) -> State:
        """What a model file holds of the curves."""
        return {"points": self.points, "values": self.values}

    @classmethod
    def from_state(cls, state: State, inputs: int, shape: tuple[int | None, ...]) -> "Curves":
        """The checked curves that `state` wrote, of at most so many inputs and with values of this shape."""
        points = read_array(state, "points", (None, POINTS))
        if len(points) > inputs or not (np.diff(points) > 0).all():
            raise ValueError("the curves are not of the treatments")
        return cls(points, read_array(state, "values", (len(points), POINTS, *shape)))

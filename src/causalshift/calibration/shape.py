"""How errors are skewed, and how that changes with the prediction."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from causalshift.base.arrays import Floats
from causalshift.base.disclosure import microaggregated

_ROWS_FOR_SKEW = 200  # effective rows, below which intervals are symmetric
_ROWS_PER_KNOT = 500
_MOST_KNOTS = 5
_POOLED = 0.02  # the weight, at each knot, of a row that is far from it


@dataclass(frozen=True)
class Shape:
    """At some predictions: the median error, and how far the 5% and the 95% quantile lie from it."""

    table: Annotated[Floats, "n, 4"]  # prediction (rising), median error, reach below, reach above

    @property
    def skewed(self) -> bool:
        """Whether it is anything but symmetric about the prediction."""
        return bool(self.table[:, 1].any() or (self.table[:, 2] != self.table[:, 3]).any())

    def at(self, predictions: Floats) -> Floats:
        """The offset, the reach below and the reach above (3, n), interpolated between the knots."""
        if len(self.table) == 1:
            return np.broadcast_to(self.table[0, 1:, None], (3, len(predictions)))
        return np.array([np.interp(predictions, self.table[:, 0], column) for column in self.table.T[1:]])

    def is_sound(self) -> bool:
        """Whether the table has a row."""
        return len(self.table) > 0


def symmetric(reach: float) -> Shape:
    """The shape that reaches equally far to both sides of the prediction."""
    return Shape(np.array([[0.0, 0, reach, reach]]))


def fit_shape(predictions: Floats, errors: Floats, shares: Floats, *, by_prediction: bool) -> Shape:
    """The shape of `errors` (r,), which are already divided by their size, with rows weighted by `shares`."""
    rows = shares.sum() ** 2 / (shares @ shares)
    if rows < _ROWS_FOR_SKEW or not np.ptp(errors):
        sizes = np.abs(errors)
        return symmetric(float(_quantiles(sizes, np.argsort(sizes), shares, np.array([0.9]))[0]) or 1)
    count = int(np.clip(rows // _ROWS_PER_KNOT, 1, _MOST_KNOTS)) if by_prediction else 1
    knots = _quantiles(predictions, np.argsort(predictions), shares, (np.arange(count) + 0.5) / count)
    knots = np.unique(knots)
    order, table = np.argsort(errors), []
    for knot, own in zip(knots, np.eye(len(knots)), strict=True):
        nearness = np.interp(predictions, knots, own) + _POOLED
        low, median, high = _quantiles(errors, order, shares * nearness, np.array([0.05, 0.5, 0.95]))
        least = 0.02 * (high - low) or float(np.ptp(errors))  # where errors pile up on one value
        table.append([knot, median, max(median - low, least), max(high - median, least)])
    return Shape(np.array(table))


def _quantiles(values: Floats, order: np.ndarray, weights: Floats, levels: Floats) -> Floats:
    """Weighted quantiles, which move continuously with the values and the weights. `order` sorts the values."""
    ordered = weights[order]
    return np.interp(levels * ordered.sum(), np.cumsum(ordered) - ordered / 2, microaggregated(values[order]))

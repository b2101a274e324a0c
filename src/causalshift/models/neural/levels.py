"""The values that a discrete response can take."""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
from scipy.special import ndtri

from causalshift.base import limits
from causalshift.base.arrays import Floats, Integers, totals
from causalshift.base.disclosure import group_quantiles
from causalshift.base.saved import Mark

_QUANTILES = 40  # at which a count's range is cut
_GROWTH = 1.25  # of a count's ranges from one to the next, at most
_HEADROOM = 2  # times the largest count in training


@dataclass(frozen=True)
class Levels:
    """The K levels of one response, from the lowest to the highest if they have an order.

    A level of a numeric column stands for `sizes` values, 1 apart, from `lows` on: only a count has more than one.
    A level of a column of labels stands for the indicator that `lows` numbers.
    """

    start: int  # the response's first column in y
    labelled: bool
    ordered: bool
    lows: Annotated[Floats, "n", Mark.FINITE]
    sizes: Annotated[Floats, "n", Mark.FINITE]
    shares: Annotated[Floats, "n", Mark.FINITE]  # in training, and never 0

    @classmethod
    def of(cls, start: int, values: Floats, weights: Floats, lows: Floats, **kind: bool) -> "Levels":
        """Levels of one value each, for a column that holds `lows` or, if labelled, the indicators' numbers."""
        levels = cls(start, lows=lows, sizes=np.ones(len(lows)), shares=np.ones(len(lows)), **kind)
        return levels._counted(values, weights)

    @classmethod
    def of_counts(cls, start: int, values: Floats, weights: Floats) -> "Levels":
        """Small counts one by one and larger ones in ranges, narrow where there are many, up to beyond the largest."""
        top = 2 ** np.ceil(np.log2(_HEADROOM * values.max() + 3))  # a power of 2, so that it gives no row away
        steps = min(int(np.log(top) / np.log(_GROWTH)) + 2, limits.CLASSES - _QUANTILES - 2)
        quantiles = group_quantiles(values, np.arange(1, _QUANTILES) / _QUANTILES)
        edges = np.unique(np.r_[0, np.geomspace(1, top, steps), quantiles].round())
        sizes = np.diff(edges)
        levels = cls(start, labelled=False, ordered=True, lows=edges[:-1], sizes=sizes, shares=np.ones(len(sizes)))
        return levels._counted(values, weights)

    def _counted(self, values: Floats, weights: Floats) -> "Levels":
        counts = totals(self.codes(values), weights / weights.mean(), len(self.lows))
        counts += 0.5 * _unseen_weights(counts)
        return replace(self, shares=counts / counts.sum())

    @property
    def columns(self) -> slice:
        """The response's columns in y."""
        return slice(self.start, self.start + (len(self.lows) if self.labelled else 1))

    @property
    def scores(self) -> Floats:
        """Each level's normal score, or 0 if the levels have no order."""
        return ndtri(np.cumsum(self.shares) - self.shares / 2) * self.ordered

    @property
    def as_inputs(self) -> Floats:
        """What each level (K, d) tells the generator of the numeric responses."""
        if self.ordered:
            return np.column_stack([self.scores, np.arange(len(self.lows)) == 0])
        return 2 * (np.eye(len(self.lows)) - self.shares)

    @property
    def means(self) -> Floats:
        """The mean (K, columns) of y at each level."""
        return self.values(np.arange(len(self.lows))) + (self.sizes[:, None] - 1) / 2

    def codes(self, values: Floats) -> Integers:
        """The level of each value (n,), which for labels is the number of an indicator."""
        order = np.argsort(self.lows)
        return order[np.searchsorted(self.lows[order], values, "right") - 1]

    def values(self, codes: Integers, within: Floats | float = 0) -> Floats:
        """The columns (..., columns) of y at these levels, and a share `within` each of them."""
        values = (self.lows[codes] + np.floor(within * self.sizes[codes]))[..., None]
        return (values == np.arange(len(self.lows))).astype(float) if self.labelled else values

    def is_sound(self) -> bool:
        """Whether the shares are a distribution over a bounded number of levels."""
        bounded = 0 < len(self.lows) <= limits.CLASSES and self.start >= 0
        return bounded and bool(self.shares.min() > 0 and np.isclose(self.shares.sum(), 1))


def _unseen_weights(counts: Floats) -> Floats:
    """1 for each level up to the last that training held, and half as much for each one after."""
    return 0.5 ** np.maximum(np.arange(len(counts)) - np.flatnonzero(counts)[-1], 0)

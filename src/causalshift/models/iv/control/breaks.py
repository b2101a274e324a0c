"""Jumps and kinks, which smooth waves follow only at the price of noise everywhere else."""

from dataclasses import dataclass

import numpy as np

from causalshift.base.arrays import Floats

_EDGE = 0.01  # the share of the rows at either end that hold no break
_KINK_PLACES = 500


@dataclass(frozen=True)
class Break:
    """A jump of 1, or a rise of 1 in the slope, at one place."""

    place: float
    jump: bool

    def at(self, column: Floats) -> Floats:
        """Its value at each of the column's."""
        return (column > self.place).astype(float) if self.jump else np.maximum(column - self.place, 0)


def best_break(
    column: Floats,
    *,
    jump: bool,
    factor: Floats,
    design: Floats,
    residual: Floats,
    precision: Floats,
    covariance: Floats,
) -> Break | None:
    """The jump or kink that, multiplied by `factor` (n,), would add most to a regression with this posterior.

    Sums over the rows above each place give the score tests of all places at once.
    """
    order = np.argsort(-column)
    x, edge = column[order], max(int(_EDGE * len(column)), 10)
    last = edge + np.flatnonzero(np.diff(x)[edge:-edge] < 0)  # the last row above each place
    if not len(last):
        return None
    if not jump:  # a row or two make no odds to a kink
        last = last[:: len(last) // _KINK_PLACES + 1]
    places = (x[last] + x[last + 1]) / 2
    used = np.flatnonzero(np.diag(covariance))
    summed = np.column_stack([design[:, used], residual])[order] * (precision * factor)[order, None]
    products = np.cumsum(summed, axis=0)[last]
    squares, first, second = np.cumsum((precision * factor**2)[order] * x ** np.arange(3)[:, None], axis=1)[:, last]
    if not jump:
        products = np.cumsum(summed * x[:, None], axis=0)[last] - places[:, None] * products
        squares = second - 2 * places * first + places**2 * squares
    overlap, score = products[:, :-1], products[:, -1]
    explained = np.einsum("ij,ij->i", overlap @ covariance[np.ix_(used, used)], overlap)
    return Break(float(places[np.argmax(score**2 / (np.maximum(squares - explained, 0) + 0.01))]), jump)

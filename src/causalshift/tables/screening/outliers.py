"""A few values of the response that lie far beyond its own tail, as one does that has lost its decimal point."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from causalshift.base.arrays import Floats, Integers

MOST_RESPONSES = 20  # that are searched, as each keeps whole rows
_KEPT = 50  # rows at each end
_MOST_OUTLIERS = 5  # more are a group of their own
_FEWEST_IN_TAIL = 10
_SMALLEST_JUMP = 10  # from the next value's distance to the median; ties would make any jump look significant
_FALSE_ALARMS = 1e-4


@dataclass(frozen=True)
class Tails:
    """The rows with the lowest and the highest values of a response. Those of two batches add."""

    count: int  # of all rows that have a value
    values: Floats  # (m,)
    rows: Floats  # (m, d) the other numbers in those rows
    places: list[str]

    def __add__(self, other: "Tails") -> "Tails":
        values, places = np.concatenate([self.values, other.values]), self.places + other.places
        kept = _at_the_ends(values)
        rows = np.concatenate([self.rows, other.rows])[kept]
        return Tails(self.count + other.count, values[kept], rows, [places[i] for i in kept])


@dataclass(frozen=True)
class Outliers:
    """Gross errors in a response, the furthest first, and the range of its other values."""

    values: Floats
    places: list[str]
    low: float
    high: float


def tails_of(values: Floats, columns: Mapping[str, Floats], place: Callable[[int], str]) -> Tails:
    """The tails of one batch of a response, with those rows of `columns`. `place` names the row at a position."""
    kept = _at_the_ends(values)
    rows = np.column_stack([column[kept] for column in columns.values()])
    return Tails(int(np.isfinite(values).sum()), values[kept], rows, [place(i) for i in kept.tolist()])


def find_outliers(tails: Tails, sample: Floats, column: int) -> Outliers | None:
    """The few rows that outweigh all others in squared error, and that neither a heavy tail nor their row explains.

    `sample` (n, d) holds ordinary rows of the same columns as `tails.rows`, and the response is its `column`.
    """
    ordinary = sample[np.isfinite(sample[:, column]), column]
    if len(ordinary) < _FEWEST_IN_TAIL:
        return None
    median = np.median(ordinary)
    order = np.argsort(-np.abs(tails.values - median), kind="stable")[:_KEPT]
    distances = np.abs(tails.values[order] - median)
    # The smaller half of a short column is no tail, and nor are the zeros of one that is mostly 0.
    distances = distances[distances > 0][: tails.count // 2]
    for count in range(min(_MOST_OUTLIERS, len(distances) - _FEWEST_IN_TAIL), 0, -1):
        if not _jumps(distances, count):
            continue
        body = np.minimum(np.abs(ordinary - median), distances[-1])
        rest = np.sum(distances[count:] ** 2) + (tails.count - len(distances)) * np.mean(body**2)
        wild = [i for i in order[:count].tolist() if not _is_large_throughout(tails.rows[i], sample, column)]
        if np.linalg.norm(tails.values[wild] - median) > np.sqrt(rest):
            others = np.delete(tails.values, wild)
            return Outliers(tails.values[wild], [tails.places[i] for i in wild], others.min(), others.max())
    return None


def _at_the_ends(values: Floats) -> Integers:
    present = np.flatnonzero(np.isfinite(values))
    if len(present) <= 2 * _KEPT:
        return present
    order = np.argpartition(values[present], [_KEPT, -_KEPT])
    return np.sort(present[np.concatenate([order[:_KEPT], order[-_KEPT:]])])


def _jumps(distances: Floats, count: int) -> bool:
    """Whether the first `count` of these falling distances lie further above the rest than a Pareto tail allows.

    In such a tail, i times the log ratio of the i-th largest value to the next is exponential, with one mean for all i
    (Rényi's representation, on which Hill's estimator rests). So one spacing over the mean of m others is F(2, 2m).
    """
    spacings = -np.diff(np.log(distances)) * np.arange(1, len(distances))
    jump, others = spacings[count - 1], spacings[count:]
    p_value = (others.sum() / (others.sum() + jump)) ** len(others) if jump > 0 else 1
    return bool(distances[count - 1] >= _SMALLEST_JUMP * distances[count] and p_value < _FALSE_ALARMS)


def _is_large_throughout(row: Floats, sample: Floats, column: int) -> bool:
    """Whether another number in the row is far enough out for the response to be its square, as for a giant firm."""
    filled = np.isfinite(sample).any(axis=0)
    medians = np.nanmedian(np.where(filled, sample, 0), axis=0)
    usual = np.nanquantile(np.where(filled, np.abs(sample - medians), 0), 0.95, axis=0)
    ratios = np.nan_to_num(np.abs(row - medians) / np.where(usual > 0, usual, np.inf))
    return bool(np.delete(ratios, column).max(initial=0) > np.sqrt(max(ratios[column], _SMALLEST_JUMP)))

"""Rows that are the sum of other rows. They are found by arithmetic, so their label may be in any language."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from causalshift.base.arrays import Floats, Integers

_TOLERANCE = 2e-3  # of the summed sizes: a sheet may have saved its cells rounded
_FEWEST_SUMMED = 3
_MOST_PAIRS = 200_000  # of a lone row and an environment
_FALSE_ALARMS = 1e-3


class Candidates(NamedTuple):
    """Rows (c,), each with what the rows that it may sum add up to (c, 2, d): their values, and their sizes."""

    rows: Integers
    sums: Floats


def find_subtotal(values: Floats, codes: Integers) -> int | None:
    """The position of the first row of `values` (n, d) that sums a group of others, in at least half the columns."""
    values = np.nan_to_num(values)
    width = values.shape[1]
    found = []
    for rows, sums in _candidates(values, codes):
        tolerance = _TOLERANCE * sums[:, 1]
        matches = (np.abs(values[rows] - sums[:, 0]) <= tolerance) & (values[rows] != 0)
        for i in np.flatnonzero(matches.sum(axis=1) >= max(2, width / 2))[:100]:
            # How often any row would match in these columns: small counts add up by chance all the time.
            alike = (np.abs(values - sums[i, 0]) <= tolerance[i])[:, matches[i]]
            # That takes the columns as independent, which they are not in a row that recurs. A total may stand twice.
            if alike.mean(axis=0).prod() * len(rows) < _FALSE_ALARMS and alike.all(axis=1).sum() <= 2:
                found.append(int(rows[i]))
    return min(found, default=None)


def _candidates(values: Floats, codes: Integers) -> Iterator[Candidates]:
    count = len(values)
    both = np.stack([values, np.abs(values)], axis=1)
    before = np.concatenate([np.zeros_like(both[:1]), np.cumsum(both, axis=0)])  # the sum of all rows before each

    def summing(rows: Integers, starts: Integers, stops: Integers) -> Candidates:
        valid = (rows >= 0) & (rows < count) & (stops - starts >= _FEWEST_SUMMED)
        return Candidates(rows[valid], before[stops[valid]] - before[starts[valid]])

    # Below or above the first group, whatever column forms the groups.
    every, first = np.arange(count), np.zeros(count, int)
    yield summing(every, first, every)
    yield summing(first, first + 1, every + 1)

    # Next to a run of one environment's rows, with a label of its own or with the same one.
    edges = np.flatnonzero(np.concatenate([[True], codes[1:] != codes[:-1], [True]]))
    starts, stops = edges[:-1], edges[1:]
    yield summing(stops, starts, stops)
    yield summing(starts - 1, starts, stops)
    yield summing(stops - 1, starts, stops - 1)
    yield summing(starts, starts + 1, stops)

    # Anywhere else, such as in a block at the end.
    counts = np.bincount(codes)
    totals = np.zeros((len(counts), *both.shape[1:]))
    np.add.at(totals, codes, both)
    last = count - 1 - np.unique(codes[::-1], return_index=True)[1]
    last = last[counts[codes[last]] > _FEWEST_SUMMED]
    yield Candidates(last, totals[codes[last]] - both[last])
    groups = np.flatnonzero(counts >= _FEWEST_SUMMED)
    lone = np.flatnonzero((counts[codes] == 1) | (every >= count - len(counts) - 1))
    if len(lone) * len(groups) <= _MOST_PAIRS:
        yield Candidates(np.repeat(lone, len(groups)), totals[np.tile(groups, len(lone))])

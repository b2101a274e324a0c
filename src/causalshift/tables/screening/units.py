"""An environment whose values in some column are in other units.

A change of units multiplies a column's size and its spread alike, in some environments and by a large factor, while
the environments on either side agree among themselves. Real shifts move the size alone, or differ by degrees.
"""

from dataclasses import dataclass

import numpy as np

from causalshift.base.arrays import Floats, Integers, Mask, rows_by_code

_FEWEST_ROWS = 8  # with a value other than 0, for an environment to be judged
_CLEAR = 40  # a factor that no shift explains
_LIKELY = 7  # one that needs further evidence
_WIDE = 1.6  # the log ratio of the quartiles of a column's sizes; a normal variable about 0 has 1.3


@dataclass(frozen=True)
class OtherUnits:
    """A column, the environments that stand out in it, and by what factor."""

    column: int
    environments: Integers
    factor: float


def find_other_units(values: Floats, codes: Integers, is_response: Mask) -> OtherUnits | None:
    """The first column of `values` (n, d) in which some environments seem to have other units."""
    members = rows_by_code(codes)
    judged = np.array([code for code, rows in enumerate(members) if len(rows) >= _FEWEST_ROWS], int)
    if len(judged) < 2:
        return None
    sizes, spreads, widths = np.log([_describe(values[members[code]]) for code in judged]).transpose(1, 0, 2)
    known = np.isfinite(sizes + spreads)
    reach = np.where(known, sizes, -np.inf).max(axis=0) - np.where(known, sizes, np.inf).min(axis=0)
    for column in np.flatnonzero(reach >= np.log(_LIKELY)).tolist():
        present = np.flatnonzero(known[:, column])
        odd, usual = (present[side] for side in _split(sizes[present, column]))
        size, spread = (np.median(each[odd, column]) - np.median(each[usual, column]) for each in (sizes, spreads))
        scaled_alike = abs(size) >= np.log(_LIKELY) and abs(size - spread) <= abs(size) / 3
        if not scaled_alike or not _well_apart(sizes[odd, column], sizes[usual, column]):
            continue
        # Where the rows of one environment span orders of magnitude, so may whole environments.
        width = max(np.median(widths[odd, column]), np.median(widths[usual, column]))
        if width > _WIDE and abs(size) < 2.8 * width:
            continue
        if abs(size) < np.log(_CLEAR):
            # A measurement well away from 0 keeps its ratio of spread to size only under a change of units. A
            # predictor that truly varied so much more would take the response with it.
            away_from_zero = np.median(spreads[usual, column] - sizes[usual, column]) < np.log(0.7)
            responses = spreads[odd][:, is_response] - np.median(spreads[usual][:, is_response], axis=0)
            response_unmoved = not is_response[column] and not (np.abs(responses) > 0.5).any()
            if len(usual) < 3 or not (away_from_zero or response_unmoved):
                continue
        return OtherUnits(column, judged[odd], float(np.exp(size)))
    return None


def _describe(values: Floats) -> Floats:
    """(3, d), of the values other than 0: their median size, their interquartile range, and the ratio of the upper
    to the lower quartile of their sizes. NaN where they are too few, or do not vary.
    """
    ordered = np.sort(np.where(values == 0, np.nan, values), axis=0)  # NaN sorts last
    sizes = np.sort(np.abs(ordered), axis=0)
    counts, columns = (~np.isnan(ordered)).sum(axis=0), np.arange(values.shape[1])
    lower, middle, upper = ((counts * quarter // 4, columns) for quarter in (1, 2, 3))
    spread = ordered[upper] - ordered[lower]
    usable = (counts >= _FEWEST_ROWS) & (spread > 0)
    return np.where(usable, [sizes[middle], spread, sizes[upper] / sizes[lower]], np.nan)


def _split(sizes: Floats) -> tuple[Integers, Integers]:
    """The environments on either side of the widest gap, the fewer first."""
    order = np.argsort(sizes)
    below, above = np.split(order, [int(np.diff(sizes[order]).argmax()) + 1])
    return (below, above) if len(below) < len(above) else (above, below)


def _well_apart(odd: Floats, usual: Floats) -> bool:
    """Whether the gap between the two sides is clearly wider than either side."""
    gap = max(odd.min() - usual.max(), usual.min() - odd.max())
    return bool(gap > np.log(3) and gap > 1.2 * max(np.ptp(odd), np.ptp(usual)))

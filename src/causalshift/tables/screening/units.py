"""An environment whose values in some column are in other units.

A change of units multiplies a column's size and its spread alike, while the other environments agree among themselves.
But so does an inhibitor to a protein, and such shifts are what environments are for. So a rescaled column is only a
suspect, and it takes two further signs of a conversion to refuse it.
"""

from dataclasses import dataclass

import numpy as np

from causalshift.base.arrays import Floats, Integers, Mask, means_by_code, rows_by_code

_FEWEST_ROWS = 8  # with a value other than 0, for an environment to be judged
_SMALLEST_FACTOR = 7  # low enough that a factor of ten is seen through sampling noise
_BEYOND_INTERVENTIONS = 300  # halfway, on a log scale, from a strong inhibitor to a metric prefix
_SIGNS_NEEDED = 2
_LEAST_ERROR = 0.03  # environments differ a little in truth, however well the others agree


@dataclass(frozen=True)
class Rescaling:
    """A column whose values, in the `odd` environments, are `factor` times those in the `usual` ones."""

    column: int
    odd: Integers
    usual: Integers
    factor: float
    error: float  # the standard error of the factor's log
    isolated: bool  # whether the gap between the two sides dwarfs the differences within each


def find_other_units(values: Floats, codes: Integers, is_response: Mask) -> Rescaling | None:
    """The first column of `values` (n, d) that a change of units explains far better than an intervention."""
    rescalings = _rescalings(values, codes)
    # Columns that move in different environments are the mark of an experiment, so each further set is a sign against.
    conditions = len({frozenset(each.odd.tolist()) for each in rescalings})
    for found in rescalings:
        # A factor beyond any intervention is a sign itself, and no experiment speaks against it.
        is_huge = abs(np.log(found.factor)) > np.log(_BEYOND_INTERVENTIONS)
        needed = _SIGNS_NEEDED - 1 if is_huge else _SIGNS_NEEDED + conditions - 1
        if found.isolated and _signs_of_conversion(found, values, codes, is_response) >= needed:
            return found
    return None


def _rescalings(values: Floats, codes: Integers) -> list[Rescaling]:
    """The columns whose size, spread and tail all jump, by about one large factor, between two sets of environments."""
    members = rows_by_code(codes)
    judged = np.array([code for code, rows in enumerate(members) if len(rows) >= _FEWEST_ROWS], int)
    if len(judged) < 2:
        return []
    sizes, spreads, tops, errors = np.array([_describe(values[members[code]]) for code in judged]).transpose(1, 0, 2)
    known = np.isfinite(sizes + spreads)
    reach = np.where(known, sizes, -np.inf).max(axis=0) - np.where(known, sizes, np.inf).min(axis=0)
    found, measures = [], (sizes, spreads, tops)
    for column in np.flatnonzero(reach >= np.log(_SMALLEST_FACTOR)).tolist():
        present, own = np.flatnonzero(known[:, column]), sizes[:, column]
        odd, usual = (present[side] for side in _split(own[present]))
        size, spread, top = (np.median(each[odd, column]) - np.median(each[usual, column]) for each in measures)
        if abs(size) < np.log(_SMALLEST_FACTOR) or max(abs(size - spread), abs(size - top)) > abs(size) / 3:
            continue
        deviation = max(np.median(errors[present, column]), own[usual].std())
        error = deviation * np.sqrt(1 / len(odd) + 1 / len(usual))
        gap = max(own[odd].min() - own[usual].max(), own[usual].min() - own[odd].max())
        isolated = gap > max(2 * np.ptp(own[odd]), 2 * np.ptp(own[usual]), 6 * error)
        found.append(Rescaling(column, judged[odd], judged[usual], float(np.exp(size)), float(error), bool(isolated)))
    return found


def _describe(values: Floats) -> Floats:
    """(4, d), of the values other than 0: the logs of their median size, interquartile range and 95th percentile of
    size, and the standard error of the first. The range is NaN where they are too few, or do not vary.
    """
    ordered = np.sort(np.where(values == 0, np.nan, values), axis=0)  # NaN sorts last
    sizes = np.log(np.sort(np.abs(ordered), axis=0))
    counts, columns = (~np.isnan(ordered)).sum(axis=0), np.arange(values.shape[1])
    lower, middle, upper = ((counts * quarter // 4, columns) for quarter in (1, 2, 3))
    spread = ordered[upper] - ordered[lower]
    spread[(counts < _FEWEST_ROWS) | (spread == 0)] = np.nan
    # The standard error of a median is about the interquartile range over √n.
    error = (sizes[upper] - sizes[lower]) / np.sqrt(np.maximum(counts, 1))
    return np.array([sizes[middle], np.log(spread), sizes[counts * 19 // 20, columns], error])


def _split(sizes: Floats) -> tuple[Integers, Integers]:
    """The environments on either side of the widest gap, the fewer first."""
    order = np.argsort(sizes)
    below, above = np.split(order, [int(np.diff(sizes[order]).argmax()) + 1])
    return (below, above) if len(below) < len(above) else (above, below)


def _signs_of_conversion(found: Rescaling, values: Floats, codes: Integers, is_response: Mask) -> int:
    """How many of three findings, each likelier under a change of units than under an intervention, hold."""
    column = values[:, found.column]
    others = np.arange(values.shape[1]) != found.column
    witnesses = values[:, others & is_response if (others & is_response).any() else others]
    signs = [
        _is_power_of_ten(found),
        not _is_log_normal(column[np.isin(codes, found.usual)]),
        any(_follows_converted(found, column, witness, codes) for witness in witnesses.T),
    ]
    return sum(map(bool, signs))


def _is_power_of_ten(found: Rescaling) -> bool:
    """Whether the factor, given its error, is likelier as a power of ten than as any number in its decade."""
    decades, error = np.log10(found.factor), np.hypot(found.error, _LEAST_ERROR) / np.log(10)
    return bool(np.exp(-(((decades - round(decades)) / error) ** 2) / 2) > np.sqrt(2 * np.pi) * error)


def _is_log_normal(values: Floats) -> bool:
    """Whether the values vary by factors, as concentrations and incomes do, so that real causes multiply them."""
    values = values[np.isfinite(values) & (values != 0)]
    if (values < 0).mean() > 0.05:  # subtracting a background leaves a few below 0
        return False
    values = values[values > 0]
    logs = np.log(values)
    # The log-normal has the higher likelihood. Within about 20% of their mean, the two laws cannot be told apart.
    return bool(logs.std() > 0.2 and np.log(logs.std()) + logs.mean() < np.log(values.std()))


def _follows_converted(found: Rescaling, column: Floats, witness: Floats, codes: Integers) -> bool:
    """Whether another column, which follows this one in the usual environments, follows in the odd ones its values
    converted back and not those written. A cause that had really changed would have taken its effect along.
    """
    complete = np.isfinite(column + witness)
    usual, odd = (complete & np.isin(codes, side) for side in (found.usual, found.odd))
    if min(usual.sum(), odd.sum()) < _FEWEST_ROWS:
        return False
    x, y = (each[usual] - means_by_code(codes[usual], each[usual], None)[codes[usual]] for each in (column, witness))
    if (x @ y) ** 2 * len(x) <= 16 * (x @ x) * (y @ y):  # a correlation within four standard errors of 0
        return False
    slope = (x @ y) / (x @ x)
    residuals = witness[usual] - slope * column[usual]
    written, converted = (
        np.mean((witness[odd] - slope * column[odd] / factor - residuals.mean()) ** 2) for factor in (1, found.factor)
    )
    # The converted values fit about as well as the usual ones, and the log likelihood ratio is above 5.
    return bool(converted <= 3 * residuals.var() and written > converted * np.exp(10 / odd.sum()))

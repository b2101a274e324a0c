"""Missing-value codes, such as -999, that stand apart from the rest of their column."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from causalshift.base.arrays import Floats

_NINES = [10.0**digits - 1 for digits in range(2, 10)]
_REPEATED = [digit * (10.0**digits - 1) / 9 for digit in (7, 8) for digits in (3, 4, 5)]
_DECIMALS = [99.9, 99.99, 999.9, 999.99, 9999.9, 9999.99, 99999.9]
_LARGEST_INTEGERS = [2.0**15 - 1, 2.0**15, 2.0**16 - 1, 2.0**31 - 1, 2.0**31]
_SIZES = [*_NINES, *_REPEATED, *_DECIMALS, *_LARGEST_INTEGERS]
_USUAL = {-1.0, -9.0, *_SIZES, *(-size for size in _SIZES)}
_USUAL |= {float(np.float32(code)) for code in _USUAL}
# Surveys tell "refused" from "not asked" by neighbouring codes. These count only beside a usual one.
_NEIGHBOURS = {sign * size for sign in (1, -1) for size in (77.0, 88.0, 97.0, 98.0, 997.0, 998.0, 9997.0, 9998.0)}
_NEIGHBOURS |= {-7.0, -8.0}
_FILL = 1e20  # climate and imaging files fill gaps with values from here up
_FEWEST_OTHERS = 10
_MOST_CODES = 8  # of one column, so that a column of truly huge numbers is not peeled value by value


@dataclass(frozen=True)
class Sighting:
    """How often a code was seen, and where first."""

    count: int
    place: str


@dataclass(frozen=True)
class Extremes:
    """The codes at the two ends of a column, and the range of its other values. Those of two batches add."""

    low: float = np.inf
    high: float = -np.inf
    others: int = 0
    whole: bool = True  # whether the ends of that range are whole numbers
    codes: dict[float, Sighting] = field(default_factory=dict)

    def __add__(self, other: "Extremes") -> "Extremes":
        codes = dict(self.codes)
        for code, seen in other.codes.items():
            codes[code] = Sighting(codes[code].count + seen.count, codes[code].place) if code in codes else seen
        low, high = min(self.low, other.low), max(self.high, other.high)
        return Extremes(low, high, self.others + other.others, self.whole and other.whole, codes)

    def apart(self) -> list[float]:
        """The codes that cannot pass for measurements, the usual ones first."""
        if self.others < _FEWEST_OTHERS:
            return []
        found = [code for code in self.codes if self._stands_apart(code)]
        usual = [code for code in found if code not in _NEIGHBOURS]
        return usual + [code for code in found if code in _NEIGHBOURS] if usual else []

    def _stands_apart(self, code: float) -> bool:
        low, high = self._unbroken_range()
        gap, span = max(low - code, code - high), high - low
        if code == -1:  # a real value in too many columns to go by its sign alone
            return self.low >= 5 and gap > span / 5
        if code < 0 <= self.low:
            return True
        # A lone value may be the end of a heavy tail. One that repeats, or is negative among fractions, is not.
        telling = self.codes[code].count >= 3 or (code < 0 and not self.whole)
        # A code is chosen well clear of the real values: 99 is none beside 95, however narrow their range.
        return gap > max(span / 4 if telling else span, abs(code) / 10)

    def _unbroken_range(self) -> tuple[float, float]:
        """The range of the other values, with the would-be codes that run on from it, as −7, −8, −9 do from −6."""
        low, high = self.low, self.high
        for code in sorted(self.codes, key=lambda code: abs(code - self.low)):
            if low - 1 <= code <= high + 1:
                low, high = min(low, code), max(high, code)
        return low, high


def extremes_of(values: Floats, place: Callable[[int], str]) -> Extremes:
    """Peel codes off both ends of one batch of a column. `place` names the row at a position."""
    rest, low, high = values, float(values.min()), float(values.max())
    if math.isnan(low):
        rest = values[~np.isnan(values)]
        low, high = float(rest.min(initial=np.inf)), float(rest.max(initial=-np.inf))
    codes: dict[float, Sighting] = {}
    while len(rest) and len(codes) < _MOST_CODES and (ends := [end for end in (low, high) if _is_code(end)]):
        matches = values == ends[0]
        codes[ends[0]] = Sighting(int(matches.sum()), place(int(matches.argmax())))
        rest = rest[rest != ends[0]]
        low, high = float(rest.min(initial=np.inf)), float(rest.max(initial=-np.inf))
    return Extremes(low, high, len(rest), not len(rest) or (low.is_integer() and high.is_integer()), codes)


def _is_code(value: float) -> bool:
    return value in _USUAL or value in _NEIGHBOURS or _FILL <= abs(value) < np.inf

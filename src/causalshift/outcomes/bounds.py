"""The support of y: the lowest and the highest value that is predicted."""

from dataclasses import dataclass
from numbers import Real
from typing import Annotated, Any

import numpy as np
from scipy.special import bdtrc

from causalshift.base.arrays import Floats, Mask
from causalshift.base.errors import InputError
from causalshift.data.protocols import Outcome

_ROUND_FLOORS, _ROUND_CEILINGS = (0.0,), (0.0, 1.0, 100.0)  # amounts, losses, shares and percentages
_SIGNIFICANCE = 0.001  # it takes at least ten rows to reach, so a bound gives no row away
_NEAR_SHARE, _FEWEST_NEAR = 0.1, 30  # the rows next to a possible bound that are looked at


@dataclass(frozen=True)
class Bounds:
    """The ends of each of k responses' range. An open end is infinite.

    An end that is `firm` was declared, or follows from the kind of outcome. Any other was inferred from the training
    rows, and yields to labels that lie beyond it.
    """

    low: Annotated[Floats, "k"]
    high: Annotated[Floats, "k"]
    firm: Annotated[Mask, "2"]  # for the low and the high ends

    @classmethod
    def between(cls, low: float, high: float, responses: int) -> "Bounds":
        """The same ends for each response. Those that are finite are firm."""
        return cls(np.full(responses, float(low)), np.full(responses, float(high)), np.isfinite([low, high]))

    @property
    def are_open(self) -> bool:
        """Whether no end is finite."""
        return bool(np.isinf([self.low, self.high]).all())

    def clip(self, values: Floats) -> Floats:
        """The values (n, k), or those of the first few responses, moved into the range."""
        count = values.shape[1]
        return np.clip(values, self.low[:count], self.high[:count])

    def admitting(self, y: Floats) -> "Bounds":
        """These bounds without the inferred ends that some y (n, k) lies beyond. One beyond a firm end is refused."""
        below, above = y < self.low, y > self.high
        if (refused := below & self.firm[0] | above & self.firm[1]).any():
            row, response = np.argwhere(refused)[0]
            raise InputError(
                f"y has the value {y[row, response]:g}, outside its bounds of {self.low[response]:g} and "
                f"{self.high[response]:g}. Mend the value, or fit with wider bounds."
            )
        low, high = np.where(below.any(axis=0), -np.inf, self.low), np.where(above.any(axis=0), np.inf, self.high)
        return Bounds(low, high, self.firm)


def check_bounds(bounds: Any, outcome: Outcome) -> tuple[float, float] | None:
    """The ends that the setting `bounds` declares, or None for "auto"."""
    if isinstance(bounds, str) and bounds == "auto":
        return None
    if outcome.categorical or outcome.censored:
        raise InputError("Classes have no bounds, and nor has a time to event. Leave them out.")
    ends = [None, None] if bounds is None else list(bounds) if isinstance(bounds, tuple | list | np.ndarray) else []
    if len(ends) == 2 and all(end is None or isinstance(end, Real) for end in ends):
        low, high = -np.inf if ends[0] is None else float(ends[0]), np.inf if ends[1] is None else float(ends[1])
        if low < high:
            return low, high
    raise InputError(f'bounds must be "auto" or (low, high), with None for an open end, not {bounds!r}.')


def find_bounds(bounds: Any, outcome: Outcome, y: Floats, exposure: Floats | None = None) -> Bounds:
    """The bounds of the training responses (n, k), for the setting `bounds`."""
    declared, (lowest, highest) = check_bounds(bounds, outcome), outcome.support
    if declared is not None:
        if exposure is not None and (declared[0] > lowest or declared[1] < highest):
            raise InputError("A count that grows with its exposure has no fixed range. Leave out the bounds.")
        return Bounds.between(max(declared[0], lowest), min(declared[1], highest), y.shape[1]).admitting(y)
    if np.isfinite(outcome.support).any():
        return Bounds.between(lowest, highest, y.shape[1])
    y = y[~np.isnan(y).any(axis=1)]  # adaptive DRIG's target may have rows without a label
    low = [_inferred_floor(column, _ROUND_FLOORS) for column in y.T]
    high = [0 - _inferred_floor(-column, tuple(-end for end in _ROUND_CEILINGS)) for column in y.T]
    return Bounds(np.array(low), np.array(high), np.zeros(2, bool))


def _inferred_floor(y: Floats, round_values: tuple[float, ...]) -> float:
    """The value against which y (n,) piles up from above, or minus infinity."""
    lowest = y.min()
    if lowest == y.max():
        return -np.inf
    # A density that fades to nothing at a round value has at most a quarter of a band's rows in its inner half.
    for value in sorted(round_values, reverse=True):
        if value <= lowest:
            distances = y - value
            near = min(max(int(_NEAR_SHARE * len(y)), _FEWEST_NEAR), len(y)) - 1
            band = max(np.partition(distances, near)[near], distances[distances > 0].min())
            if _more_than(np.sum(distances < band / 2), np.sum(distances <= band), 1 / 4):
                return value
    # Any other value must be a spike: it has clearly more rows than the next one.
    at_lowest, at_next = np.sum(y == lowest), np.sum(y == y[y > lowest].min())
    return float(lowest) if _more_than(at_lowest, at_lowest + at_next, 1 / 2) else -np.inf


def _more_than(count: Any, total: Any, share: float) -> bool:
    """A one-sided binomial test of whether `count` is more than that share of `total`."""
    return bool(count > 0 and bdtrc(count - 1, total, share) < _SIGNIFICANCE)

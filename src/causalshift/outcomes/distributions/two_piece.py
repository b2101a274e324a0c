"""A distribution given by how far its central intervals reach below and above a centre."""

from dataclasses import dataclass

import numpy as np

from causalshift.base.arrays import Floats, Integers
from causalshift.base.errors import InputError
from causalshift.outcomes.bounds import Bounds
from causalshift.outcomes.distributions.base import Distribution
from causalshift.outcomes.distributions.scores import crps, scrps


def levels_for(count: int) -> Floats:
    """The evenly spaced levels that so many radii stand for."""
    return np.arange(1, count + 1) / (count + 1)


INTERVAL_LEVELS = levels_for(999)  # of a new calibration
_FEW_COUNTS = 50  # over a wider range of whole numbers, rounding hardly moves a score


@dataclass(frozen=True)
class Pieces:
    """Where each row's intervals lie. The arrays are (n, k)."""

    mean: Floats  # which every interval holds
    center: Floats
    below: Floats  # how far an interval of radius 1 reaches down
    above: Floats  # and up

    def standardised(self, y: Floats) -> Floats:
        """The radius at which each row's interval reaches y, negative below the centre."""
        gap = y - self.center
        return gap / np.where(gap < 0, self.below, self.above)


def level_step(level: float | Floats, highest_level: float, count: int) -> Integers:
    """How many of `count` radii it takes to reach each level. One that the calibration cannot support is refused."""
    levels = levels_for(count)
    steps = np.ceil(np.asarray(level) * (count + 1) - 1e-9).astype(int)
    if steps.max() <= np.searchsorted(levels, highest_level, "right"):
        return steps
    tail = (1 - highest_level) / 2
    reach = f"a level of {highest_level:g} at most, and quantiles from {tail:g} to {1 - tail:g}"
    if highest_level == levels[-1]:
        raise InputError(f"Calibrated intervals reach {reach}. Ask for a lower level.")
    raise InputError(
        f"The rows that this model was calibrated on support intervals at {reach}. Ask for a lower level, or fit "
        'with more rows: a level L takes L/(1 − L) of them, and with the guarantee "each" that many in each '
        "environment. Merging the smallest environments helps too."
    )


class TwoPiece(Distribution):
    """Distributions in which [center − below·radii[j], center + above·radii[j]] holds a share INTERVAL_LEVELS[j].

    Parameters
    ----------
    mean : ndarray of shape (n, k)
        The model's own prediction.
    pieces : Pieces
    radii : ndarray of shape (len(INTERVAL_LEVELS), k)
        Rising.
    highest_level : float
        The highest of `INTERVAL_LEVELS` that the calibration rows support. Intervals and quantiles past it are refused.
    bounds : Bounds
        Whatever lies beyond an end is gathered at it. No centre is beyond one.
    whole : bool
        Whether y is a count, so that quantiles and draws are rounded. `std` ignores that rounding.
    flat : bool
        Whether y was 1-D, so that results have no axis for the responses.
    """

    def __init__(
        self,
        mean: Floats,
        pieces: Pieces,
        radii: Floats,
        *,
        highest_level: float,
        bounds: Bounds,
        whole: bool,
        flat: bool,
    ) -> None:
        self._mean, self._pieces, self._flat = mean, pieces, flat
        self._highest_level, self._bounds, self._whole = highest_level, bounds, whole
        self._atoms = np.vstack([-radii[::-1], np.zeros(radii.shape[1]), radii])  # equally likely
        self.rules = ("crps", "scrps") if radii.shape[1] == 1 else ()

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of y for these rows: (n,) or (n, k)."""
        return self.mean.shape

    @property
    def mean(self) -> Floats:
        """The model's prediction for each row."""
        return self._margins(self._mean)

    @property
    def std(self) -> Floats:
        """The standard deviation of each row."""
        equal = np.full(len(self._atoms), 1 / len(self._atoms))
        return self._margins(np.sqrt(np.maximum(self._moment(equal, 2) - self._moment(equal, 1) ** 2, 0)))

    def interval(self, level: float = 0.9) -> Floats:
        """Return the central interval (n, 2) of each row at this `level`, stretched if need be to hold the prediction.

        A count's interval holds the whole number that is nearest to the prediction.
        """
        ends, inside = super().interval(level), self._margins(self._rounded(self._pieces.mean))
        return np.stack([np.minimum(ends[..., 0], inside), np.maximum(ends[..., 1], inside)], axis=-1)

    def _rounded(self, values: Floats) -> Floats:
        return np.floor(values + 0.5) if self._whole else values

    def _values(self, atoms: Floats) -> Floats:
        """The values (n, k, a) of y that some atoms (n or 1, k, a) stand for."""
        pieces = self._pieces
        reach = np.where(atoms < 0, pieces.below[..., None], pieces.above[..., None])
        values = pieces.center[..., None] + reach * atoms
        return self._margins(self._rounded(values.clip(self._bounds.low[:, None], self._bounds.high[:, None])))

    def _atoms_within(self, y: Floats, edge: Floats) -> Integers:
        """How many atoms (n, k) stand for at most y once they are gathered at the bounds. `edge` is y unrounded."""
        above_low = np.where(y < self._bounds.low, 0, self._atoms_up_to(edge))
        return np.where(y >= self._bounds.high, len(self._atoms), above_low)

    def _atoms_up_to(self, y: Floats) -> Integers:
        """How many atoms (n, k) stand for at most y."""
        pairs = zip(self._atoms.T, self._pieces.standardised(y).T, strict=True)
        return np.column_stack([np.searchsorted(atoms, radii, "right") for atoms, radii in pairs])

    def _moment(self, weights: Floats, power: int, stop: Integers | None = None) -> Floats:
        """Σ weights·(value − center)^power (n, k) over the atoms before `stop`, from running sums."""
        pieces, middle, responses = self._pieces, len(self._atoms) // 2, np.arange(self._atoms.shape[1])
        if stop is None:
            stop = np.full(pieces.center.shape, len(self._atoms))
        low, high = (np.broadcast_to(end, pieces.center.shape) for end in (self._bounds.low, self._bounds.high))
        first = np.minimum(self._atoms_up_to(low), stop)  # the atoms from `first` to `last` lie between the bounds
        last = np.clip(self._atoms_up_to(high), first, stop)
        masses = np.append(0, np.cumsum(weights))
        at_low = np.where(first > 0, low - pieces.center, 0) ** power * masses[first]
        at_high = np.where(last < stop, high - pieces.center, 0) ** power * (masses[stop] - masses[last])
        sums = np.vstack([np.zeros(len(responses)), np.cumsum(weights[:, None] * self._atoms**power, axis=0)])
        at_center = sums[np.clip(middle, first, last), responses]
        lower, upper = at_center - sums[first, responses], sums[last, responses] - at_center
        return at_low + pieces.below**power * lower + pieces.above**power * upper + at_high

    def _quantiles(self, levels: Floats) -> Floats:
        middle = len(self._atoms) // 2
        steps = level_step(np.abs(2 * levels - 1), self._highest_level, middle)  # rounds outwards
        return self._values(self._atoms[middle + np.sign(levels - 0.5).astype(int) * steps].T[None])

    def _cdf(self, y: Floats) -> Floats:
        y = y.reshape(self._mean.shape)
        return self._margins(self._atoms_within(y, np.floor(y) + 0.5 if self._whole else y) / len(self._atoms))

    def _sample(self, n: int, rng: np.random.Generator) -> Floats:
        """Several responses are drawn independently: only their margins are calibrated."""
        picks = rng.integers(len(self._atoms), size=(*self._mean.shape, n))
        return self._values(np.take_along_axis(self._atoms.T[None], picks, axis=-1))

    def _score(self, y: Floats, rule: str) -> Floats:
        y, count = y.reshape(self._mean.shape), len(self._atoms)
        below = self._atoms_within(y, y)
        equal, gap = np.full(count, 1 / count), y - self._pieces.center
        miss = gap * (2 * below / count - 1) + self._moment(equal, 1) - 2 * self._moment(equal, 1, below)
        ranks = 2 * (2 * np.arange(count) - count + 1) / count**2  # give E|Ŷ − Ŷ′| from sorted values
        spread = self._moment(ranks, 1)
        if self._whole:
            miss, spread = self._with_rounding(y, miss, spread)
        spread = np.maximum(spread, np.finfo(float).tiny)
        return (crps(miss, spread) if rule == "crps" else scrps(miss, spread))[:, 0]

    def _with_rounding(self, y: Floats, miss: Floats, spread: Floats) -> tuple[Floats, Floats]:
        """E|Ŷ − y| and E|Ŷ − Ŷ′| (n, 1), as sums over the whole numbers in the rows that span few of them."""
        low, high = np.hsplit(self._values(self._atoms[[0, -1]].T[None]).reshape(-1, 2), 2)
        few = high - low <= _FEW_COUNTS
        exact_miss, exact_spread = np.abs(y - y.clip(low, high)), np.zeros(y.shape)
        for step in range(int((high - low)[few].max(initial=0))):
            count = low + step
            at_most, under_y = self._cdf(count).reshape(y.shape), (y - count).clip(0, 1)
            exact_miss += (count < high) * (at_most * under_y + (1 - at_most) * (1 - under_y))
            exact_spread += 2 * at_most * (1 - at_most)
        return np.where(few, exact_miss, miss), np.where(few, exact_spread, spread)

"""A distribution given by the half-widths of its central intervals."""

import numpy as np

from causalshift.base.arrays import Floats
from causalshift.base.errors import InputError
from causalshift.probabilistic.distributions import Distribution
from causalshift.probabilistic.scores import crps, scrps, sorted_spread

LEVELS = np.arange(1, 1000) / 1000


class Symmetric(Distribution):
    """Symmetric distributions in which mean ± scale·radii[j] holds a share LEVELS[j].

    Parameters
    ----------
    mean, scale : ndarray of shape (n, k)
    radii : ndarray of shape (len(LEVELS), k)
        The half-widths at scale 1, rising.
    highest_level : float
        The highest of `LEVELS` that the calibration rows support. Intervals and quantiles past it are refused.
    flat : bool
        Whether y was 1-D, so that results have no axis for the responses.
    """

    def __init__(self, mean: Floats, scale: Floats, radii: Floats, highest_level: float, flat: bool) -> None:
        self._highest_level = highest_level
        self._mean, self._scale, self._flat = mean, scale, flat
        self._atoms = np.vstack([-radii[::-1], np.zeros(radii.shape[1]), radii])  # equally likely
        self.rules = ("crps", "scrps") if radii.shape[1] == 1 else ()

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of y for these rows: (n,) or (n, k)."""
        return self.mean.shape

    @property
    def mean(self) -> Floats:
        """The centre of each row."""
        return self._margins(self._mean)

    @property
    def std(self) -> Floats:
        """The standard deviation of each row."""
        return self._margins(self._scale * self._atoms.std(axis=0))

    def _quantiles(self, levels: Floats) -> Floats:
        steps = np.ceil(np.abs(2 * levels - 1) * (len(LEVELS) + 1) - 1e-9).astype(int)  # rounds outwards
        if steps.max() > np.searchsorted(LEVELS, self._highest_level, "right"):
            raise InputError(self._why_unsupported())
        offsets = self._atoms[len(LEVELS) + np.sign(levels - 0.5).astype(int) * steps].T
        return self._margins(self._mean[..., None] + self._scale[..., None] * offsets)

    def _why_unsupported(self) -> str:
        level = self._highest_level
        reach = f"a level of {level:g} at most, and quantiles from {(1 - level) / 2:g} to {(1 + level) / 2:g}"
        if level == LEVELS[-1]:
            return f"Calibrated intervals reach {reach}. Ask for a lower level."
        return (
            f"The rows that this model was calibrated on support intervals at {reach}. Ask for a lower level, or fit "
            'with more rows: a level L takes L/(1 − L) of them, and with the guarantee "each" that many in each '
            "environment. Merging the smallest environments helps too."
        )

    def _standardised(self, y: Floats) -> Floats:
        return (y.reshape(self._mean.shape) - self._mean) / self._scale

    def _cdf(self, y: Floats) -> Floats:
        pairs = zip(self._atoms.T, self._standardised(y).T, strict=True)
        return self._margins(np.column_stack([np.searchsorted(*pair, "right") for pair in pairs]) / len(self._atoms))

    def _sample(self, n: int, rng: np.random.Generator) -> Floats:
        """Several responses are drawn independently: only their margins are calibrated."""
        picks = rng.integers(len(self._atoms), size=(*self._mean.shape, n))
        offsets = np.take_along_axis(self._atoms.T[None], picks, axis=-1)
        return self._margins(self._mean[..., None] + self._scale[..., None] * offsets)

    def _score(self, y: Floats, rule: str) -> Floats:
        atoms, z, scale = self._atoms[:, 0], self._standardised(y)[:, 0], self._scale[:, 0]
        count, below = len(atoms), np.searchsorted(atoms, z)
        miss = (z * (2 * below - count) - 2 * np.append(0, np.cumsum(atoms))[below]) / count  # the atoms sum to 0
        spread = max(float(sorted_spread(atoms)), np.finfo(float).tiny)
        if rule == "crps":
            return crps(scale * miss, scale * spread)
        return scrps(scale * miss, scale * spread)

"""Proper scoring rules. Lower is better.

CRPS and SCRPS are functions of miss = E|Ŷ − y| and spread = E|Ŷ − Ŷ′|, whatever the distribution.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.special import erf

from causalshift.base.arrays import Floats

RULES = ("log", "crps", "scrps")
_SPREAD = 2 / math.sqrt(math.pi)  # E|Z − Z′| for standard normal Z


def crps(miss: Any, spread: Any) -> Any:
    """The continuous ranked probability score. With norms in place of absolute values, it is the energy score."""
    return miss - spread / 2


def scrps(miss: Any, spread: Any, log: Callable[[Any], Any] = np.log) -> Any:
    """The scaled CRPS of Bolin and Wallin, whose differences do not depend on the units of y."""
    return miss / spread + log(spread) / 2


def sorted_spread(values: Floats) -> Any:
    """E|Ŷ − Ŷ′| for equally likely values, sorted along the last axis."""
    count = values.shape[-1]
    return values @ (2 * (2 * np.arange(count) - count + 1) / count**2)


def in_units(rule: str, score: Any, unit: float) -> Any:
    """The score for y, from the score for y / unit."""
    return score * unit if rule == "crps" else score + math.log(unit) * (1 if rule == "log" else 0.5)


class Scored(NamedTuple):
    """A score and its derivatives by m, the mean, and s, the log of the standard deviation."""

    score: Floats
    first: tuple[Floats, Floats]  # m, s
    second: Callable[[], tuple[Floats, Floats, Floats]]  # mm, ms, ss


def gaussian(rule: str, residual: Floats, log_scale: Floats) -> Scored:
    """The score of N(m, exp(s)²) at y, where `residual` is y − m."""
    inverse = np.exp(-log_scale)
    z = residual * inverse
    square = z * z
    if rule == "log":
        gradient = -z * inverse
        score = log_scale + 0.5 * (square + math.log(2 * math.pi))
        return Scored(score, (gradient, 1 - square), lambda: (inverse * inverse, -2 * gradient, 2 * square))

    slope = erf(z * math.sqrt(0.5))  # of E|Z − z|
    bend = np.exp(-0.5 * square) * math.sqrt(2 / math.pi)
    miss = z * slope + bend
    if rule == "crps":
        widen = (bend - _SPREAD / 2) / inverse
        return Scored(
            crps(miss, _SPREAD) / inverse,
            (-slope, widen),
            lambda: (bend * inverse, bend * z, widen + bend * square / inverse),
        )

    def second() -> tuple[Floats, Floats, Floats]:
        mixed = (slope + bend * z) / _SPREAD
        return bend * inverse * inverse / _SPREAD, mixed * inverse, mixed * z

    return Scored(scrps(miss, _SPREAD) + log_scale / 2, (slope * inverse / -_SPREAD, 0.5 - z * slope / _SPREAD), second)

"""From errors in held-out environments to the half-width of an interval at each level."""

import math
from dataclasses import dataclass

import numpy as np

from causalshift.data.arrays import Floats, Integers, rows_by_code, shares_by_code, totals
from causalshift.data.labels import Label, Labelled
from causalshift.probabilistic.symmetric import LEVELS

GUARANTEES = ("average", "each")
_NINETY = int(np.searchsorted(LEVELS, 0.9))
SHARE = 0.9  # of new environments in which "each" aims to reach the level


@dataclass(frozen=True)
class Tempering:
    """How far the model's own spread is believed: within its usual range, and to a power from 0 to 1."""

    low: Floats  # (k,)
    high: Floats
    power: float

    def scale(self, spread: Floats) -> Floats:
        return (np.clip(spread, self.low, self.high) / self.high) ** self.power


@dataclass(frozen=True)
class Conformity:
    guarantee: str
    tempering: Tempering
    radii: Floats  # (levels, k)
    coverage: dict[Label, float]  # of 90% intervals in each held-out environment
    fewest_rows: int  # in a typical held-out environment

    @property
    def promise(self) -> str:
        count = len(self.coverage)
        if self.guarantee == "average":
            text = f"Intervals aim at their level on average over new environments like the {count:,} held out."
            return text + " So few give only a rough guide." * (count < 9)
        if count < 9:
            return (
                f"With {count} environments to hold out, intervals can be promised to reach their level in only "
                f"{count} of {count + 1} new ones. Nine in ten takes at least 9."
            )
        text = f"Intervals aim at their level within nine in ten new environments like the {count:,} held out."
        return text + " These have too few rows each to keep that promise at a level of 0.9." * (self.fewest_rows < 9)


def conformity(
    errors: Floats, spreads: Floats, usual: Floats, environments: Labelled, weights: Floats | None, guarantee: str
) -> Conformity:
    """From held-out absolute `errors` and `spreads` (n, k), and the final model's spreads on the same rows.

    A fitted spread can go wild in a new environment, so its power is the one that gives the narrowest intervals.
    """
    codes = environments.codes
    shares = shares_by_code(codes, weights)
    low, high = np.maximum(np.quantile(usual, [0.01, 0.99], axis=0), np.finfo(float).tiny)
    options = []
    for power in (0, 0.5, 1) if (low < high).any() else (0,):
        tempering = Tempering(low, high, power)
        scale = tempering.scale(spreads)
        radii = np.column_stack(
            [
                _quantiles(scores, shares) if guarantee == "average" else _each(scores, codes, shares)
                for scores in (errors / scale).T
            ]
        )
        widths = radii[_NINETY] * scale
        options.append(
            (float(np.log(shares @ widths + 1e-300).sum()), tempering, radii, (errors <= widths).mean(axis=1))
        )
    _, tempering, radii, covered = min(options, key=lambda option: option[0])
    coverage = dict(zip(environments.labels, totals(codes, shares * covered).tolist(), strict=True))
    return Conformity(guarantee, tempering, radii, coverage, int(np.median(environments.counts)))


def _quantiles(scores: Floats, shares: Floats) -> Floats:
    """At each level, the ⌈level·(n + 1)⌉-th smallest score, or the largest; with weights, n is the effective size."""
    order, total = np.argsort(scores), shares.sum()
    wanted = LEVELS * (total + shares @ shares / total) * (1 - 1e-12)
    return scores[order[np.minimum(np.searchsorted(np.cumsum(shares[order]), wanted), len(order) - 1)]]


def _each(scores: Floats, codes: Integers, shares: Floats) -> Floats:
    members = rows_by_code(codes)
    own = np.array([_quantiles(scores[rows], shares[rows]) for rows in members])
    rank = min(math.ceil(SHARE * (len(own) + 1) - 1e-9), len(own)) - 1
    return np.partition(own, rank, axis=0)[rank]

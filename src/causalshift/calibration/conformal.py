"""From scores of misfit in held-out environments to the radius that covers at each level."""

import math
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from causalshift.base.arrays import Floats, Integers, Mask, effective_rows, means_by_code, rows_by_code, totals
from causalshift.base.disclosure import pooled_if_small, quantile_groups, smoothed_scores
from causalshift.base.errors import listing
from causalshift.base.labels import Label
from causalshift.outcomes.distributions.two_piece import INTERVAL_LEVELS, levels_for
from causalshift.validation.held_out import HeldOut

GUARANTEES = ("average", "each")
_NINETY = int(np.searchsorted(INTERVAL_LEVELS, 0.9))
_ENOUGH = 9  # environments, or rows of one, for a promise of nine in ten
SHARE = 0.9  # of new environments in which "each" aims to reach the level


@dataclass(frozen=True)
class Conformity:
    """The score up to which a value counts as plausible, at each level."""

    guarantee: str
    radii: Annotated[Floats, "steps, k"]
    highest_level: float  # past it, the radii are only those of the largest errors seen
    coverage: dict[Label, float]  # of 90% intervals in each held-out environment
    # the mean prediction and that coverage, in each fifth of the held-out rows
    by_prediction: Annotated[Floats, "n, 2"]
    typical_rows: int  # of a held-out environment
    left_out: tuple[Label, ...] = ()  # environments without which the model has no fit

    @property
    def falls_short(self) -> bool:
        """Whether the intervals promise less than the user asked for."""
        too_few = self.guarantee == "each" and min(len(self.coverage), self.typical_rows) < _ENOUGH
        return too_few or bool(self.left_out)

    @property
    def promise(self) -> str:
        """What the intervals can be expected to do, in words."""
        count = len(self.coverage)
        if self.guarantee == "average":
            sentences = [f"Intervals aim at their level on average over new environments like the {count:,} held out."]
            if count < _ENOUGH:
                sentences.append("So few give only a rough guide.")
        elif count < _ENOUGH:
            sentences = [
                f"With {count} environments to hold out, intervals can be promised to reach their level in only "
                f"{count} of {count + 1} new ones. Nine in ten takes at least {_ENOUGH}."
            ]
        else:
            sentences = [
                f"Intervals aim at their level within nine in ten new environments like the {count:,} held out."
            ]
            if self.typical_rows < _ENOUGH:
                sentences.append("These have too few rows each to keep that promise at a level of 0.9.")
        if self.left_out:
            sentences.append(
                f"{listing(self.left_out, 3)} could not be held out, since the other environments give no fit at "
                "this gamma. Lower gamma to include them."
            )
        return " ".join(sentences)

    def is_sound(self) -> bool:
        """Whether there is a radius for the highest level."""
        return len(self.radii) > 0 and 0 <= self.highest_level <= levels_for(len(self.radii))[-1]


def conformity(scores: Floats, held_out: HeldOut, guarantee: str, predictions: Floats) -> Conformity:
    """The radii for the scores (r, k) of the held-out rows, which have these `predictions` (r,).

    A higher score is a worse fit.
    """
    environments, shares = held_out.environments, held_out.shares
    codes = environments.codes
    sizes = effective_rows(codes, shares)
    smoothed = [smoothed_scores(each) for each in scores.T]
    if guarantee == "average":
        radii = np.column_stack([_quantiles(each, shares) for each in smoothed])
    else:
        radii = np.column_stack([_each(each, codes, shares, sizes) for each in smoothed])
    covered = (scores <= radii[_NINETY]).mean(axis=1)
    coverage = pooled_if_small(totals(codes, shares * covered), environments.counts)
    return Conformity(
        guarantee=guarantee,
        radii=radii,
        highest_level=highest_level(sizes, guarantee),
        coverage=dict(zip(environments.labels, coverage.tolist(), strict=True)),
        by_prediction=_by_fifth(predictions, covered, shares),
        typical_rows=int(np.median(environments.counts)),
        left_out=held_out.left_out,
    )


def _by_fifth(predictions: Floats, covered: Floats, shares: Floats) -> Floats:
    fifths = quantile_groups(predictions, 5)
    return np.column_stack([means_by_code(fifths, values, shares) for values in (predictions, covered)])


def highest_level(sizes: Floats, guarantee: str) -> float:
    """The highest of `INTERVAL_LEVELS` that held-out environments with these effective rows support."""
    if guarantee == "average":
        supported = _supported(len(sizes) ** 2 / (1 / sizes).sum())  # they weigh equally
    else:
        supported = _supported_alone(np.sort(sizes)[::-1][_rank(len(sizes))])
    return float(INTERVAL_LEVELS[supported].max(initial=0))


def _supported(rows: float | Floats) -> Mask:
    """The levels at which n rows have a ⌈level·(n + 1)⌉-th smallest score."""
    return rows / (rows + 1) >= INTERVAL_LEVELS * (1 - 1e-12)


def _supported_alone(rows: float | Floats) -> Mask:
    """`_supported` for one environment. Up to 0.9 its largest score may stand in, as `promise` warns."""
    return _supported(np.maximum(rows, _ENOUGH))


def _rank(count: int) -> int:
    """The place, from 0, of the environment whose quantile "each" takes."""
    return min(math.ceil(SHARE * (count + 1) - 1e-9), count) - 1


def _quantiles(scores: Floats, shares: Floats) -> Floats:
    """At each level, the ⌈level·(n + 1)⌉-th smallest score, or the largest; with weights, n is the effective size."""
    wanted = INTERVAL_LEVELS * (1 + shares @ shares / shares.sum() ** 2) * (1 - 1e-12)
    return np.quantile(scores, np.minimum(wanted, 1), weights=shares, method="inverted_cdf")


def _each(scores: Floats, codes: Integers, shares: Floats, sizes: Floats) -> Floats:
    members = rows_by_code(codes)
    own = np.array([_quantiles(scores[rows], shares[rows]) for rows in members])
    # An environment that is too small for a level has no bound there, and must not pass for an easy one.
    own[~_supported_alone(sizes[:, None])] = scores.max()
    rank = _rank(len(own))
    return np.partition(own, rank, axis=0)[rank]

"""Environments in time: how much of a model's latest error carries on into the next ones."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from causalshift.base.arrays import Floats, Integers, means_by_code, shares_by_code
from causalshift.data.dataset import Dataset
from causalshift.data.protocols import Outcome
from causalshift.validation.held_out import HeldOut

_RECENT_SHARE = 1 / 8  # of all environments: half as many as a fold holds out
_MOST_RECENT_ROWS = 20_000
_PERSISTENCE = (0, 0.5, 1)


def recent_offset(data: Dataset, outcome: Outcome, training: Integers, predict: Callable[[Integers], Floats]) -> Floats:
    """By how much (s,) the raw scores of a fit to the `training` rows fall short in the latest environments of those.

    `predict` gives that fit's mean (r, k), for an exposure of 1, in the rows at some positions.
    """
    assert data.time_order is not None
    place = {label: time for time, label in enumerate(data.time_order)}
    times = np.array([place[label] for label in data.environments.labels])[data.environments.codes[training]]
    latest = np.unique(times)[-max(round(_RECENT_SHARE * len(place)), 1) :]
    rows = training[times >= latest[0]]
    rows = rows[:: len(rows) // _MOST_RECENT_ROWS + 1]
    recent = data.subset(rows)
    shares = shares_by_code(recent.environments.codes, recent.weights)
    return offset_between(outcome, recent.y.take(), recent.expected(predict(rows)), shares)


def offset_between(outcome: Outcome, y: Floats, mean: Floats, weights: Floats | None) -> Floats:
    """By how much (s,) the raw score of the average `mean` falls short of that of the average y. Both are (r, k)."""
    predicted, observed = (np.average(each, axis=0, weights=weights) for each in (mean, y))
    observed = (len(y) * observed + predicted) / (len(y) + 1)  # so that a class that is absent has a finite link
    return (outcome.link(observed[None]) - outcome.link(predicted[None]))[0]


def moved(outcome: Outcome, mean: Floats, offset: Floats | None) -> Floats:
    """The means (n, k) whose raw scores are higher by `offset`, which is (s,) or (n, s)."""
    return mean if offset is None else outcome.inverse_link(outcome.link(mean) + offset)


def follow_drift(outcome: Outcome, held_out: HeldOut, offsets: Floats) -> tuple[HeldOut, float]:
    """Move held-out predictions by the share of their fits' recent `offsets` (r, s) that helps most, and tell it.

    The share is 1 under a steady drift, and 0 where errors come and go, as with the seasons.
    """
    means = [moved(outcome, held_out.mean, share * offsets) for share in _PERSISTENCE]
    best = int(np.argmin([held_out.shares @ outcome.loss(held_out.y, mean) for mean in means]))
    return replace(held_out, mean=means[best]), _PERSISTENCE[best]


def growth(sizes: Floats, periods: Integers, shares: Floats) -> Floats:
    """Where the `sizes` (r,) of errors rise from each period to the next, the factors (r,) that give the next one's."""
    if len(np.unique(periods)) < 3:
        return np.ones(len(sizes))
    periods = np.unique(periods, return_inverse=True)[1]
    typical = means_by_code(periods, sizes, shares)
    if typical[0] == 0 or (np.diff(typical) <= 0).any():
        return np.ones(len(sizes))
    return ((typical[-1] + np.diff(typical).mean()) / typical)[periods]

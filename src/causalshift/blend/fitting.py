"""Stacking: cross-fit the base learners, weigh them on their out-of-fold predictions, and finish those that count."""

from dataclasses import dataclass

import numpy as np

from causalshift.base.arrays import Floats, Integers
from causalshift.blend.base_learners import cross_fit_candidates, side_by_side
from causalshift.blend.members import Candidate
from causalshift.blend.mixture import Mixture
from causalshift.blend.out_of_fold import OutOfFold, mixture_of
from causalshift.blend.training import Training
from causalshift.blend.weighing import Weighing
from causalshift.outcomes.bounds import Bounds
from causalshift.validation.drift import follow_drift, recent_offset
from causalshift.validation.held_out import HeldOut


@dataclass(frozen=True)
class Stack:
    """A mixture, and the predictions of mixtures whose members and weights did not see the row's environment."""

    mixture: Mixture
    weights: dict[str, list[float]]  # of every member that was tried, by name, in each regime
    drift: Floats | None  # (s,) to add to the raw scores
    held_out: HeldOut
    positions: Integers  # of the held-out rows among those given


def fit_stack(training: Training, bounds: Bounds) -> Stack:
    """Fit, weigh and mix the members."""
    candidates = cross_fit_candidates(training)
    table = OutOfFold.of(training, candidates, bounds)
    found = Weighing(table).weights()
    (mixture, weights), fold_weights = _finish(training, candidates, found[0]), found[1:]
    positions, held_out = table.mixed(fold_weights)
    drift = None
    if training.data.time_order is not None:
        offsets = []
        for place, fold in enumerate(training.folds):
            without_fold = mixture_of(training, [each.by_fold[place] for each in candidates], fold_weights[place])
            offsets.append(_recent_offset(training, fold.training, without_fold, bounds))
        held_out, share = follow_drift(training.outcome, held_out, np.array(offsets)[held_out.periods])
        drift = share * _recent_offset(training, np.arange(len(training.data)), mixture, bounds)
    named = {each.name: own.tolist() for each, own in zip(candidates, weights.T, strict=True)}
    return Stack(mixture, named, drift, held_out, training.crossed[positions])


def _finish(training: Training, candidates: list[Candidate], weights: Floats) -> tuple[Mixture, Floats]:
    """The mixture of the final members, and every candidate's weights (regimes, M).

    If a sample was cross-fitted, the leading candidate that can be grown again on all rows is. It takes over the weight
    of the others of its kind, as far as its rows outnumber theirs.
    """
    finishers = [each.final for each in candidates]
    of_costly = weights * [each.regrown is not None for each in candidates]
    leader, sampled_share = int(of_costly[0].argmax()), len(training.data) / len(training.given)
    if sampled_share < 1 and of_costly[0].any():
        finishers[leader] = candidates[leader].regrown or finishers[leader]
        moved = of_costly * (1 - sampled_share)
        weights = weights - moved
        weights[:, leader] += moved.sum(axis=1)
    used = np.flatnonzero(weights.any(axis=0))
    members = side_by_side(training, [finishers[place] for place in used])
    return mixture_of(training, members, weights[:, used]), weights


def _recent_offset(training: Training, rows: Integers, mixture: Mixture, bounds: Bounds) -> Floats:
    data = training.rows
    return recent_offset(data, training.outcome, rows, lambda some: mixture.predict(data.X.subset(some), bounds)[0])

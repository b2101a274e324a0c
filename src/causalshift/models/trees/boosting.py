"""Boosting on all rows, and on folds that advance in step."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from causalshift.base.arrays import Floats, shares_by_code
from causalshift.models.trees.booster import Booster, Checkpoint
from causalshift.models.trees.forest import Forest
from causalshift.models.trees.problem import TreeProblem, TreeSettings
from causalshift.validation.cross_fit import CrossFit
from causalshift.validation.plan import Fold

_STRIDE = 5  # rounds between looks at the held-out loss
_LEAST_GAIN = 1e-4  # share of the held-out loss
_FULL_WEIGHT_ROWS = 20  # rows from which an environment weighs as much as any other


@dataclass(frozen=True)
class BoostedFolds:
    """The result of `boost_folds`.

    Attributes
    ----------
    forests : tuple of Forest
        One for each fold, with its constant and without its start.
    scores : CrossFit
        The held-out rows, fold by fold, and their raw scores (r, s): start plus forest, for an exposure of 1.
    rounds : int
        The rounds with the lowest held-out loss, which may be 0.
    """

    forests: tuple[Forest, ...]
    scores: CrossFit
    rounds: int


def boost(problem: TreeProblem, gamma: float, settings: TreeSettings, start: Floats | None = None) -> Forest:
    """Boost on all rows for `settings.rounds` rounds, from the raw scores `start` (n, s) if they are given."""
    booster = Booster(problem, slice(None), gamma, settings, start)
    booster.advance(settings.rounds)
    return booster.forest(booster.checkpoint())


def boost_folds(
    problem: TreeProblem,
    folds: Sequence[Fold],
    gamma: float,
    settings: TreeSettings,
    starts: Sequence[Floats] | None = None,
) -> BoostedFolds:
    """Boost on each fold's training rows, and stop all folds at the round with the lowest held-out loss.

    In that loss environments weigh equally, but for those of under 20 rows, which weigh less in proportion.

    Parameters
    ----------
    starts : one ndarray of shape (n, s) for each fold, optional
        Raw scores of all rows, without the exposure, that the fold's trees add to.
    """
    environments = problem.environments
    weights = np.minimum(environments.counts / _FULL_WEIGHT_ROWS, 1)[environments.codes]
    shares = weights * shares_by_code(environments.codes, problem.weights)
    boosters, held_out_shares = [], []
    for place, fold in enumerate(folds):
        booster = Booster(problem, np.sort(fold.training), gamma, settings, None if starts is None else starts[place])
        held_out = np.sort(fold.rows)
        booster.hold_out(held_out)
        boosters.append(booster)
        held_out_shares.append((shares[fold.rows] * fold.emphasis)[np.argsort(fold.rows)])

    rounds, checkpoints = _advance_in_step(boosters, held_out_shares, settings)
    forests = tuple(map(Booster.forest, boosters, checkpoints))
    scores = []
    for place, (fold, forest) in enumerate(zip(folds, forests, strict=True)):
        score = forest.predict(problem.design.values[fold.rows], settings.threads)
        scores.append(score if starts is None else score + starts[place][fold.rows])
    rows = np.concatenate([fold.rows for fold in folds])
    return BoostedFolds(forests, CrossFit(rows, np.concatenate(scores)), rounds)


def _advance_in_step(
    boosters: list[Booster], shares: list[Floats], settings: TreeSettings
) -> tuple[int, list[Checkpoint]]:
    """The best number of rounds, and each booster's checkpoint there."""
    if settings.patience is None:
        for booster in boosters:
            booster.advance(settings.rounds)
        return settings.rounds, [booster.checkpoint() for booster in boosters]

    rounds, best_rounds, lowest = 0, 0, np.inf
    best: list[Checkpoint] = []
    while True:
        now = [booster.checkpoint() for booster in boosters]
        by_fold = zip(boosters, now, shares, strict=True)
        loss = sum((share * booster.held_out_losses(checkpoint)).sum() for booster, checkpoint, share in by_fold)
        if not best or loss < lowest * (1 - _LEAST_GAIN):
            best_rounds, lowest, best = rounds, loss, now
        if rounds == settings.rounds or rounds - best_rounds >= settings.patience:
            return best_rounds, best
        stride = min(_STRIDE, settings.rounds - rounds)
        for booster in boosters:
            booster.advance(stride)
        rounds += stride

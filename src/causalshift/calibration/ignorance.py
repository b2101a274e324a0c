"""What held-out errors cannot show: rows beyond the training ones, unaccustomed gaps, and stronger shifts."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from causalshift.base.arrays import Floats, Integers, means_by_code
from causalshift.base.disclosure import FEWEST_ROWS, group_quantiles
from causalshift.base.saved import Mark
from causalshift.blend.stacking import missed_means
from causalshift.blend.training import response_units
from causalshift.data.altered import altered
from causalshift.data.matrix import Matrix
from causalshift.data.predictor_columns import most_related, predictor_values
from causalshift.data.protocols import Outcome
from causalshift.data.schema import Schema
from causalshift.numerics.novelty import Novelty
from causalshift.validation.held_out import HeldOut
from causalshift.validation.plan import Fold

_DISTANCE_POWER = 0.25  # of the squared distance; more covers more where a trend ends, and is too wide where it goes on
MOST_NOVELTY = 1e8  # so that the widening stays finite
# Of what a random value costs. A number's mean would cost half, and a model may fill a gap less well. An unknown
# category costs it all, since trees take it for one of the others.
_GAP_SHARE = 0.6
_ACCUSTOMED = 50  # held-out gaps in a predictor, at which the held-out errors show half of what a gap costs
_PROBED_ROWS, _PROBED_PREDICTORS = 200, 40
_NOVELTY_ROWS, _NOVELTY_CELLS = 5_000, 2_000_000


@dataclass(frozen=True)
class Ignorance:
    """How much larger a row's error may be than that of a held-out row like it."""

    novelty: Novelty
    tested_novelty: float  # up to which held-out environments lay from the others, so that their errors allow for it
    distance_power: float
    positions: Annotated[Integers, "g < q"]  # of the predictors whose gaps cost something
    gap_variances: Annotated[Floats, "g, k", Mark.FINITE]  # what a gap in each adds to the raw scores' variance
    shift_factor: float  # on every error, for shifts that are stronger than in training
    latent_variance: float = 8 / np.pi  # of the normal noise in a score that mimics the logistic curve (MacKay 1992)

    def factor(self, X: Matrix) -> Floats:
        """The factor (n, 1) on the size of errors, from the rows' distance and from `shift`."""
        untested = self.novelty.of(X)[:, :1] / self.tested_novelty
        return self.shift_factor * untested.clip(1, MOST_NOVELTY) ** self.distance_power

    def from_gaps(self, X: Matrix) -> Floats:
        """The standard deviation (n, k) that gaps and unknown categories add to the raw scores."""
        return np.sqrt(np.isnan(predictor_values(X, self.positions)) @ self.gap_variances)

    def flattening(self, X: Matrix, deviation: Floats) -> Floats:
        """What divides log probabilities (n, 1), whose log odds have the further standard `deviation` (n, 1)."""
        variance = np.mean(self.from_gaps(X) ** 2, axis=1, keepdims=True) + deviation**2
        return np.sqrt(self.factor(X) ** 2 + variance / self.latent_variance)

    def is_sound(self) -> bool:
        """Whether it only ever widens, and by a finite factor."""
        factors = 1 <= self.tested_novelty < np.inf and 1 <= self.shift_factor < np.inf
        variances = self.latent_variance > 0 and (self.gap_variances >= 0).all()
        return bool(factors and variances and 0 <= self.distance_power <= 1)


def learn_ignorance(
    held_out: HeldOut,
    outcome: Outcome,
    predict: Callable[[Matrix], Floats] | None,
    shift: float = 1,
    novelty: Novelty | None = None,
) -> Ignorance | None:
    """The ignorance of the model that `predict`s means (n, k), or None if its X is of a kind that we cannot read.

    `predict` is None for a model that takes no gaps.
    """
    X, features = held_out.X, held_out.features
    if X is None or features is None:
        return None
    rng = np.random.default_rng(0)
    rows = np.sort(rng.permutation(X.length)[: np.clip(_NOVELTY_CELLS // X.width, _PROBED_ROWS, _NOVELTY_ROWS)])
    sample, mean = X.subset(rows), held_out.mean[rows]
    positions, variances = np.empty(0, int), np.empty((0, mean.shape[1]))
    if predict is not None:
        positions = np.sort(most_related(sample.take(), mean, features, _PROBED_PREDICTORS))
        probed = sample.subset(rng.permutation(len(rows))[:_PROBED_ROWS])
        shares = np.array([_GAP_SHARE if features.levels[j] is None else 1 for j in positions])
        shares = shares * _ACCUSTOMED / (_ACCUSTOMED + _held_out_gaps(X, features, positions, held_out))
        variances = shares[:, None] * _permutation_importance(outcome, predict, probed, features, positions)
    costly = variances.any(axis=1)
    novelty = novelty or Novelty.fit(sample, features, mean)
    return Ignorance(
        novelty,
        _tested_novelty(novelty, sample, [fold.within(rows) for fold in held_out.folds]),
        _DISTANCE_POWER,
        positions[costly],
        variances[costly],
        float(np.sqrt(1 + (shift - 1) * _shifted_share(held_out, outcome))),
    )


def _tested_novelty(novelty: Novelty, X: Matrix, folds: list[Fold]) -> float:
    """The novelty that nine in ten held-out rows stay below, when it is measured from the other folds' rows."""
    values = predictor_values(X, novelty.positions)
    found = [
        Novelty.of_sample(values[fold.training], novelty.positions, novelty.leading).of_values(values[fold.rows])[:, 0]
        for fold in folds
        if len(fold.training) >= FEWEST_ROWS
    ]
    return float(np.clip(group_quantiles(np.concatenate(found), 0.9), 1, MOST_NOVELTY)) if found else 1.0


def _permutation_importance(
    outcome: Outcome, predict: Callable[[Matrix], Floats], X: Matrix, features: Schema, positions: Integers
) -> Floats:
    """The mean squared change (g, k) in the raw scores when a predictor has another row's value."""

    def scores(rows: Matrix) -> Floats:
        mean = predict(rows)
        if not outcome.categorical:
            return outcome.link(mean)
        logs = np.log(np.maximum(mean, 1e-3))
        return 2 * (logs - logs.mean(axis=1, keepdims=True))  # of two classes, the log odds

    before, values = scores(X), predictor_values(X, positions)
    variances = np.zeros((len(positions), before.shape[1]))
    for place, (position, column) in enumerate(zip(positions, values.T, strict=True)):
        changes = scores(altered(X, features, position, np.roll(column, 1))) - before
        if np.count_nonzero(changes.any(axis=1)) >= 2 * FEWEST_ROWS:  # one row's value is in two changes
            variances[place] = np.mean(changes**2, axis=0)
    return np.nan_to_num(variances, posinf=0)


def _held_out_gaps(X: Matrix, features: Schema, positions: Integers, held_out: HeldOut) -> Floats:
    """How many held-out rows (g,) lack each predictor, or have a category that no other environment has."""
    counts, codes = np.zeros(len(positions)), held_out.environments.codes.astype(int)
    for place, position in enumerate(positions):
        column = predictor_values(X, positions[[place]])[:, 0]
        present = ~np.isnan(column)
        counts[place] = np.count_nonzero(~present)
        if features.levels[position] is not None and present.any():
            levels = column[present].astype(int)
            pairs = np.unique(levels * (codes.max() + 1) + codes[present])
            counts[place] += np.count_nonzero(np.bincount(pairs // (codes.max() + 1))[levels] == 1)
    return counts


def _shifted_share(held_out: HeldOut, outcome: Outcome) -> float:
    """The share of the held-out loss that comes from missing the environments' means, beyond chance."""
    codes, y, mean = held_out.environments.codes, held_out.y, held_out.mean
    units = response_units(y, outcome)
    y, mean = y / units, mean / units
    risks = means_by_code(codes, outcome.loss(y, mean), held_out.weights)
    missed = missed_means(outcome, y, mean, codes, held_out.weights) - risks / held_out.environments.counts
    return float(max(missed.mean(), 0) / (risks.mean() or 1))

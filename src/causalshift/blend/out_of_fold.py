"""Each candidate's predictions for rows that its fits did not see."""

from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from causalshift.base.arrays import Floats, Integers, Mask
from causalshift.blend.combiner import Combiner
from causalshift.blend.estimator_members import ExtraFailed
from causalshift.blend.members import Candidate, Member
from causalshift.blend.mixture import Mixture, least_probability
from causalshift.blend.training import Training
from causalshift.data.matrix import Matrix
from causalshift.outcomes.bounds import Bounds
from causalshift.validation.held_out import HeldOut

_LEAST_STRENGTH = 3  # times their own size, at which disturbances are tried


class Kind(IntEnum):
    """What a held-out row stands for."""

    NEW = 0  # its environment was held out
    SEEN = 1  # the fit saw other rows of its environment
    AMPLIFIED = 2  # as SEEN, with a stronger disturbance of the unstable columns


class _Part(NamedTuple):
    kind: Kind
    fold: int
    positions: Integers
    X: Matrix


@dataclass(frozen=True)
class OutOfFold:
    """The table that the members are weighed on. The arrays have one entry for each of its r rows."""

    training: Training
    candidates: list[Candidate]
    positions: Integers  # in `training.data`
    kinds: Integers
    folds: Integers
    novelty: Floats  # (r, 2)
    predictions: Floats  # (r, k, M), at each row's exposure and in the blend's units

    @classmethod
    def of(cls, training: Training, candidates: list[Candidate], bounds: Bounds) -> "OutOfFold":
        """Predict each fold's sampled rows."""
        parts, means = _parts(training), []
        for part in parts:
            members = [each.by_fold[part.fold] for each in candidates]
            means.append(mixture_of(training, members, np.empty(0)).by_member(part.X, bounds))
        positions, predictions = np.concatenate([part.positions for part in parts]), np.concatenate(means)
        if not (finite := np.isfinite(predictions).all(axis=(0, 1))).all():
            name = candidates[finite.argmin()].name
            raise ExtraFailed(name, f"The member {name!r} predicts NaN or infinity in a held-out environment.")
        if training.data.exposure is not None:
            predictions *= training.data.exposure[positions, None, None]
        kinds, folds = np.repeat([(part.kind, part.fold) for part in parts], list(map(len, means)), axis=0).T
        novelty = np.concatenate([training.novelty.of(part.X) for part in parts])
        return cls(training, candidates, positions, kinds, folds, novelty, predictions)

    def mixed(self, fold_weights: Floats) -> tuple[Integers, HeldOut]:
        """The positions of the rows that stand for new environments, and their predictions at each fold's weights."""
        mixed = []
        for fold, weights in enumerate(fold_weights):
            own = (self.kinds == Kind.NEW) & (self.folds == fold)
            mixed.append(Combiner(weights).mix(self.predictions[own], self.novelty[own]))
        mean, spread = np.concatenate(mixed, axis=1) * self.training.units
        new: Mask = self.kinds == Kind.NEW
        rows = self.training.rows.subset(self.positions[new])
        return self.positions[new], HeldOut.of(rows, mean, spread, self.folds[new])


def mixture_of(training: Training, members: list[Member], weights: Floats) -> Mixture:
    """Some members of this blend, with their weights (regimes, M)."""
    least = least_probability(training.outcome)
    return Mixture(training.expansions, members, Combiner(weights), training.units, least, training.novelty)


def _parts(training: Training) -> list[_Part]:
    """Each fold's sampled rows, by kind."""
    data, parts, rng = training.data, [], np.random.default_rng(training.settings.seed)
    strength = max(_LEAST_STRENGTH, np.sqrt(training.settings.shift))
    for place, fold in enumerate(training.sample_folds):
        new, seen = training.sampled[np.setdiff1d(fold.rows, fold.seen)], training.sampled[fold.seen]
        parts.append(_Part(Kind.NEW, place, new, data.X.subset(new)))
        if len(seen):
            parts.append(_Part(Kind.SEEN, place, seen, data.X.subset(seen)))
        if len(seen) and training.disturbance is not None:
            amplified = training.disturbance.amplified(data, seen, np.full(len(seen), strength), rng)
            parts.append(_Part(Kind.AMPLIFIED, place, seen, amplified))
    return parts

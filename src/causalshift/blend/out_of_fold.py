"""Each candidate's predictions for the rows that its fits did not see."""

from dataclasses import dataclass

import numpy as np

from causalshift.base.arrays import Floats, Integers, shares_by_code
from causalshift.blend.estimator_members import ExtraFailed
from causalshift.blend.members import Candidate, Family, Member
from causalshift.blend.mixture import Mixture, least_probability, mix
from causalshift.blend.stacking import Stacking
from causalshift.blend.training import Training
from causalshift.data.dataset import Dataset
from causalshift.outcomes.bounds import Bounds
from causalshift.validation.held_out import HeldOut


@dataclass(frozen=True)
class OutOfFold:
    """The table that the members are weighed on."""

    training: Training
    candidates: list[Candidate]
    positions: Integers  # (r,) of its rows in `training.data`
    rows: Dataset  # those rows, with the user's own y and weights
    folds: Integers  # (r,) the fold of each
    predictions: Floats  # (r, k, M), at each row's exposure and in the blend's units

    @classmethod
    def of(cls, training: Training, candidates: list[Candidate], bounds: Bounds) -> "OutOfFold":
        """Predict each fold's sampled rows."""
        held = [training.sampled[fold.rows] for fold in training.sample_folds]
        means = [
            mixture_of(training, [each.by_fold[place] for each in candidates], np.empty(0)).by_member(
                training.data.X.subset(own), bounds
            )
            for place, own in enumerate(held)
        ]
        positions, predictions = np.concatenate(held), np.concatenate(means)
        if not (finite := np.isfinite(predictions).all(axis=(0, 1))).all():
            name = candidates[finite.argmin()].name
            raise ExtraFailed(name, f"The member {name!r} predicts NaN or infinity in a held-out environment.")
        rows = training.rows.subset(positions)
        if rows.exposure is not None:
            predictions *= rows.exposure[:, None, None]
        return cls(
            training, candidates, positions, rows, np.repeat(np.arange(len(held)), list(map(len, held))), predictions
        )

    def weights(self) -> tuple[Floats, list[Floats]]:
        """The weights from all environments, and for each fold those from the other folds' environments."""
        settings, environments = self.training.settings, self.rows.environments
        codes, labels = environments.codes, environments.labels
        stacking = Stacking(
            outcome=settings.outcome,
            y=self.rows.y.take() / self.training.units,
            predictions=self.predictions,
            codes=codes,
            shares=shares_by_code(codes, self.rows.weights),
            shift=settings.shift,
            reference=labels.index(settings.reference) if settings.reference in labels else None,
            guarded=np.array([each.family == Family.GUARDED for each in self.candidates]),
            trees=np.array([each.family == Family.TREES for each in self.candidates]),
        )
        others = [~np.isin(np.arange(len(labels)), codes[self.folds == fold]) for fold in range(self.folds.max() + 1)]
        return stacking.weights(), list(map(stacking.weights, others))

    def mixed(self, fold_weights: list[Floats]) -> tuple[Integers, HeldOut]:
        """The positions of the rows that stand for new environments, and their mixed predictions."""
        in_own_units = self.predictions * self.training.units[:, None]
        mixed = [mix(in_own_units[self.folds == fold], weights) for fold, weights in enumerate(fold_weights)]
        mean, spread = np.concatenate(mixed, axis=1)
        environments, reference = self.rows.environments, self.training.settings.reference
        new = np.flatnonzero(np.array([label != reference for label in environments.labels])[environments.codes])
        return self.positions[new], HeldOut.of(self.rows.subset(new), mean[new], spread[new], self.folds[new])


def mixture_of(training: Training, members: list[Member], weights: Floats) -> Mixture:
    """Some members of this blend, with their weights."""
    return Mixture(training.expansions, members, weights, training.units, least_probability(training.outcome))

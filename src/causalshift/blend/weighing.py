"""From the out-of-fold table to the weights of each regime."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from causalshift.base.arrays import Floats, Integers, means_by_code, shares_by_code
from causalshift.blend.combiner import UNDISTURBED, excess
from causalshift.blend.out_of_fold import Kind, OutOfFold
from causalshift.blend.stacking import Stacking, missed_means
from causalshift.data.dataset import Dataset

_TREES_SHARE, _FAR_TREES_SHARE = 0.6, 0.9  # of the prior weights; trees cannot run away, as other members can
_SHRINKAGE = 0.15  # the ridge towards the prior, times the number of environments
_MOST_SHRINKAGE = 10  # it grows with `shift`, which multiplies the noise in the environments' means
_FURTHEST = 4  # a row's say in the far weights grows with its novelty up to this, so that no outlier decides them
_AMPLIFIED_ODDS = 1.0  # of amplified rows against real ones; more guards better, and costs more if a flag is false
_LEAST_SHARE = 1e-3  # of a row in any regime, so that one without rows of its own takes all alike


@dataclass(frozen=True)
class Weighing:
    """Stacks the members once for each regime, on the rows as far as they belong to it."""

    table: OutOfFold

    def weights(self) -> Floats:
        """The weights (1 + folds, regimes, M): from all environments, and then without each fold's.

        For a `shift` above 1, disturbed rows are weighed on more amplified rows. The other rows' weights lean on
        linear members, and give way to the plain ones as far as they do worse, under that shift, in environments that
        they were not chosen on: wholly at one standard error.
        """
        shift, folds = self.table.training.settings.shift, [None, *range(len(self.table.training.folds))]
        plain = np.array([self._weights(1, fold) for fold in folds])
        if shift == 1:
            return plain
        guarded = np.array([self._weights(shift, fold) for fold in folds])
        gains = self._shifted_risks(plain[1:], shift) - self._shifted_risks(guarded[1:], shift)
        error = gains.std(ddof=1) / np.sqrt(len(gains)) if len(gains) > 1 else np.abs(gains[0])
        trust = np.clip(1 + gains.mean() / (error or np.inf), 0, 1)
        plain[:, :UNDISTURBED] += trust * (guarded - plain)[:, :UNDISTURBED]
        return plain

    def _weights(self, shift: float, without_fold: int | None) -> Floats:
        table, codes = self.table, self._codes
        new = table.kinds == Kind.NEW
        importance = self._importance * ~np.isin(codes, codes[new & (table.folds == without_fold)])
        environments = max(len(np.unique(codes[new & (importance > 0)])), 1)
        shrinkage = min(_SHRINKAGE + shift - 1, _MOST_SHRINKAGE) / environments
        amplification = (shift - 1) * (np.arange(self._groups.max() + 1) % len(Kind) == Kind.NEW)
        stacking = Stacking(table.training.outcome, self._y, table.predictions, self._groups, amplification)
        outer, disturbed = np.minimum(table.novelty[:, 0], _FURTHEST) + _LEAST_SHARE, excess(table.novelty[:, 1])
        found = []
        for share in [1.0] if table.training.disturbance is None else [1 - disturbed, disturbed + _LEAST_SHARE]:
            found.append(stacking.weights(importance * share, self._prior(_TREES_SHARE, shift), shrinkage))
            found.append(stacking.weights(importance * share * outer, self._prior(_FAR_TREES_SHARE, shift), shrinkage))
        weights, reserved = np.array(found), np.array([each.reserved for each in table.candidates])
        weights[:UNDISTURBED] = reserved + (1 - reserved.sum()) * weights[:UNDISTURBED]
        return weights

    def _prior(self, trees_share: float, shift: float) -> Floats:
        """The weights before any evidence. The share of the shifts that training did not show goes to the guarded."""
        trees, guarded = np.array([(each.levels_off, each.guarded) for each in self.table.candidates]).T
        usual = np.where(trees, trees_share / max(trees.sum(), 1), (1 - trees_share) / max((~trees).sum(), 1))
        prior = usual / usual.sum() / shift + (1 - 1 / shift) * guarded / max(guarded.sum(), 1)
        return prior / prior.sum()

    def _shifted_risks(self, fold_weights: Floats, shift: float) -> Floats:
        """Each held-out environment's risk if its error in the mean counts `shift` times."""
        training, held_out = self.table.training, self.table.mixed(fold_weights)[1]
        y, mean, codes = held_out.y / training.units, held_out.mean / training.units, held_out.environments.codes
        risks = means_by_code(codes, training.outcome.loss(y, mean), held_out.weights)
        return risks + (shift - 1) * missed_means(training.outcome, y, mean, codes, held_out.weights)

    @cached_property
    def _rows(self) -> Dataset:
        return self.table.training.rows.subset(self.table.positions)

    @cached_property
    def _y(self) -> Floats:
        return self._rows.y.take() / self.table.training.units

    @cached_property
    def _codes(self) -> Integers:
        return self._rows.environments.codes.astype(int)

    @cached_property
    def _groups(self) -> Integers:
        """One group for each kind of row in each environment."""
        return len(Kind) * self._codes + self.table.kinds

    @cached_property
    def _importance(self) -> Floats:
        """Within a kind of row, environments count alike."""
        training, kinds = self.table.training, self.table.kinds
        shares, real = shares_by_code(self._groups, self._rows.weights), 1 + training.seen_odds
        odds = np.array([1, training.seen_odds, _AMPLIFIED_ODDS * training.settings.shift * real])
        return shares * odds[kinds] / np.bincount(kinds, shares)[kinds]

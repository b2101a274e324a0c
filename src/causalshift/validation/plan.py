"""`FoldPlan`: which environments are held out together, and which the fit must then do without."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from causalshift.base.arrays import Floats, Integers, means_by_code
from causalshift.base.labels import Label, Labelled
from causalshift.data.dataset import Dataset
from causalshift.validation.folds import stratified_group_folds

FOLDS = 4  # for any fit that passes over the rows
_FORWARD_FOLDS = 3


@dataclass(frozen=True)
class Fold:
    """One fold, as positions of rows."""

    labels: tuple[Label, ...]  # the environments that are held out
    rows: Integers  # the rows to predict
    total: int  # rows in the whole data
    later: Integers = field(default_factory=lambda: np.empty(0, int))  # rows that come after it in time
    seen: Integers = field(default_factory=lambda: np.empty(0, int))  # those of `rows` that are not of `labels`
    seen_weight: float = 1.0  # in a held-out loss, where any other row has 1

    @classmethod
    def of(cls, environments: Labelled, labels: Iterable[Label], later: Iterable[Label] = ()) -> "Fold":
        """The fold that holds every row of the environments `labels`, and whose fit lacks the `later` ones too."""
        labels = tuple(labels)
        return cls(labels, _rows_of(environments, labels), len(environments.codes), _rows_of(environments, later))

    @property
    def training(self) -> Integers:
        """The positions of all other rows, but for those that come later."""
        return np.delete(np.arange(self.total), np.append(self.rows, self.later))

    @property
    def emphasis(self) -> Floats:
        """How much each of `rows` counts in a held-out loss."""
        return np.where(np.isin(self.rows, self.seen), self.seen_weight, 1.0)

    def within(self, sample: Integers) -> "Fold":
        """The same fold of the rows at the positions `sample`."""
        rows, later, seen = (np.flatnonzero(np.isin(sample, each)) for each in (self.rows, self.later, self.seen))
        return Fold(self.labels, rows, len(sample), later, seen, self.seen_weight)


class Split(NamedTuple):
    """One fold, as labels. Its fit uses every environment that is in neither set."""

    held_out: tuple[Label, ...]
    later: tuple[Label, ...] = ()


@dataclass(frozen=True)
class FoldPlan:
    """Folds of environments. They are named by label, so one plan serves all rows, a sample of them and their moments.

    Environments in time are predicted from earlier ones only (forward chaining). Others form stratified group folds.
    """

    splits: tuple[Split, ...]
    ordered: bool = False
    kept: tuple[Label, ...] = ()  # the environments that are never held out, such as the reference

    @classmethod
    def of(
        cls,
        levels: Mapping[Label, float],
        *,
        time_order: Sequence[Label] | None = None,
        keep: Collection[Label | None] = (),
        most: int = FOLDS,
        forward: int = _FORWARD_FOLDS,
    ) -> "FoldPlan":
        """Folds of the environments that have these `levels`, such as their mean responses.

        There are at `most` so many or, in time, at most `forward`.
        """
        kept = tuple(label for label in levels if label in keep)
        if time_order is not None:
            candidates = [label for label in time_order if label in levels and label not in keep]
            return cls(_forward_splits(candidates, len(kept), forward), ordered=True, kept=kept)
        labels = [label for label in levels if label not in keep]
        folds = stratified_group_folds(np.arange(len(labels)), np.array([levels[label] for label in labels]), most)
        return cls(tuple(Split(tuple(labels[place] for place in fold)) for fold in folds), kept=kept)

    @classmethod
    def of_rows(
        cls, data: Dataset, *, keep: Collection[Label | None] = (), most: int = FOLDS, forward: int = _FORWARD_FOLDS
    ) -> "FoldPlan":
        """The plan for a data set, stratified by the mean of its first response."""
        means = means_by_code(data.environments.codes, data.y.take()[:, 0], None)
        levels = dict(zip(data.environments.labels, means.tolist(), strict=True))
        return cls.of(levels, time_order=data.time_order, keep=keep, most=most, forward=forward)

    @property
    def held_out(self) -> list[Label]:
        """The environments that some fold holds out."""
        return [label for split in self.splits for label in split.held_out]

    def folds(self, environments: Labelled) -> list[Fold]:
        """The folds of rows that have these environments."""
        return [Fold.of(environments, *split) for split in self.splits]


def with_seen_rows(folds: list[Fold], fraction: float, odds: float, rng: np.random.Generator) -> list[Fold]:
    """The folds, each also holding out a `fraction` of its training rows. In all, those count `odds` times the others.

    A few held-out environments are a noisy guide, and mostly tell how their levels differ. Rows of environments that
    the fit has seen tell how much can be learnt within one.
    """
    if fraction == 0:
        return folds
    keys = rng.random(folds[0].total)
    seen = []
    for place, fold in enumerate(folds):
        training = fold.training
        order = np.argsort((keys[training] - place / len(folds)) % 1)  # so that the folds take different rows
        seen.append(np.sort(training[order[: int(fraction * len(training))]]))
    weight = odds * sum(len(fold.rows) for fold in folds) / max(sum(map(len, seen)), 1)
    return [
        replace(fold, rows=np.union1d(fold.rows, own), seen=own, seen_weight=weight)
        for fold, own in zip(folds, seen, strict=True)
    ]


def row_folds(count: int, most: int = FOLDS) -> list[Fold]:
    """Random folds of `count` rows, for data that have one environment only."""
    order = np.random.default_rng(0).permutation(count)
    return [Fold((), np.sort(rows), count) for rows in np.array_split(order, min(most, count))]


def _forward_splits(candidates: list[Label], kept: int, most: int) -> tuple[Split, ...]:
    """The last `most` of `most` + 1 equal blocks, one at a time. Two environments come first, if they can."""
    earliest = max(min(2, len(candidates) + kept - 1) - kept, 0)
    horizon = max(len(candidates) // (most + 1), 1)
    starts = [len(candidates) - horizon * back for back in range(min(most, len(candidates)), 0, -1)]
    return tuple(
        Split(tuple(candidates[start : start + horizon]), tuple(candidates[start + horizon :]))
        for start in starts
        if start >= earliest
    )


def _rows_of(environments: Labelled, labels: Iterable[Label]) -> Integers:
    wanted = set(labels)
    return np.flatnonzero(np.array([label in wanted for label in environments.labels])[environments.codes])

"""The cross-fit: each environment's rows, predicted by a fit that never saw that environment."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import TypeVar

import numpy as np

from causalshift.base.arrays import Floats, Integers, Mask, means_by_code
from causalshift.base.errors import NoMinimiser
from causalshift.base.labels import Label, Labelled
from causalshift.core.dataset import Dataset
from causalshift.core.matrix import Matrix
from causalshift.selection.folds import deal

Fitted = TypeVar("Fitted")
FOLDS = 10
_FORWARD_FOLDS = 3


@dataclass(frozen=True)
class Fold:
    """Environments that are held out together."""

    labels: tuple[Label, ...]
    rows: Integers  # the positions of the rows to predict
    total: int  # rows in the whole data
    later: Integers = field(default_factory=lambda: np.empty(0, int))  # rows that come after it in time

    @classmethod
    def of(cls, environments: Labelled, labels: Iterable[Label]) -> "Fold":
        """The fold that holds every row of these environments."""
        labels = tuple(labels)
        wanted = set(labels)
        held_out = np.array([label in wanted for label in environments.labels])
        return cls(labels, np.flatnonzero(held_out[environments.codes]), len(environments.codes))

    @property
    def training(self) -> Integers:
        """The positions of all other rows, but for those that come later."""
        return np.delete(np.arange(self.total), np.append(self.rows, self.later))

    def within(self, sample: Integers) -> "Fold":
        """The same fold of the rows at the positions `sample`."""
        rows, later = (np.flatnonzero(np.isin(sample, each)) for each in (self.rows, self.later))
        return Fold(self.labels, rows, len(sample), later)


def environment_folds(environments: Labelled, y: Matrix, candidates: Iterable[Label], most: int = FOLDS) -> list[Fold]:
    """Deal the `candidates` into at most `most` folds, in order of their mean response."""
    place = {label: code for code, label in enumerate(environments.labels)}
    codes = np.array([place[label] for label in candidates], int)
    mean_responses = means_by_code(environments.codes, y.take()[:, 0], None)
    dealt = deal(codes, mean_responses, most)
    return [Fold.of(environments, [environments.labels[code] for code in fold]) for fold in dealt]


def held_out_folds(data: Dataset, candidates: Iterable[Label], most: int = FOLDS) -> list[Fold]:
    """Folds of the `candidates`: dealt or, if the environments are in time, each later than its training rows."""
    if data.time_order is None:
        return environment_folds(data.environments, data.y, candidates, most)
    wanted = set(candidates)
    return _forward_folds(data.environments, [label for label in data.time_order if label in wanted])


def _forward_folds(environments: Labelled, candidates: list[Label]) -> list[Fold]:
    """The last three quarters of the candidates, one quarter at a time. Two environments come first, if they can."""
    always = len(environments.labels) - len(candidates)
    earliest = max(min(2, len(environments.labels) - 1) - always, 0)
    horizon = max(len(candidates) // (_FORWARD_FOLDS + 1), 1)
    starts = [len(candidates) - horizon * back for back in range(_FORWARD_FOLDS, 0, -1)]
    return [
        replace(
            Fold.of(environments, candidates[start : start + horizon]),
            later=Fold.of(environments, candidates[start + horizon :]).rows,
        )
        for start in starts
        if start >= earliest
    ]


def tuning_folds(data: Dataset, most: int) -> list[Fold]:
    """Folds on which a model can choose its own settings: of environments or, where there is only one, of rows."""
    if len(data.environments.labels) > 1:
        return held_out_folds(data, data.environments.labels, most)
    return row_folds(len(data), most)


def row_folds(count: int, most: int) -> list[Fold]:
    """Random folds of `count` rows, whatever their environments."""
    order = np.random.default_rng(0).permutation(count)
    return [Fold((), np.sort(rows), count) for rows in np.array_split(order, min(most, count))]


@dataclass(frozen=True)
class CrossFit:
    """Held-out predictions.

    Attributes
    ----------
    rows : ndarray of shape (r,)
        The positions of the rows that were predicted, fold by fold.
    predictions : ndarray of shape (r, ...)
    left_out : tuple of labels
        The environments without which there was no fit.
    """

    rows: Integers
    predictions: Floats
    left_out: tuple[Label, ...] = ()


def cross_fit(
    folds: Iterable[Fold],
    fit: Callable[[Fold], Fitted],
    predict: Callable[[Fitted, Integers], Floats],
    *,
    wanted: Mask | None = None,
    every_fold: bool = True,
) -> CrossFit:
    """Fit without each fold in turn, and predict its rows.

    Parameters
    ----------
    fit : callable
        From a fold to a model that has not seen it.
    predict : callable
        From that model and the positions of r rows to an array (r, ...), such as one column for each γ.
    wanted : booleans of shape (n,), optional
        The rows to predict, if not all.
    every_fold : bool
        False passes over a fold without which the objective has no minimiser, and lists it in `left_out`.
    """
    positions, predictions = [], []
    left_out: list[Label] = []
    for fold in folds:
        rows = fold.rows if wanted is None else fold.rows[wanted[fold.rows]]
        if not len(rows):
            continue
        try:
            model = fit(fold)
        except NoMinimiser:
            if every_fold:
                raise
            left_out += fold.labels
            continue
        positions.append(rows)
        predictions.append(predict(model, rows))
    if not positions:
        return CrossFit(np.empty(0, int), np.empty(0), tuple(left_out))
    return CrossFit(np.concatenate(positions), np.concatenate(predictions), tuple(left_out))

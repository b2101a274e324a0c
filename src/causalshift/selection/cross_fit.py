"""The cross-fit: each environment's rows, predicted by a fit that never saw that environment."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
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


@dataclass(frozen=True)
class Fold:
    """Environments that are held out together."""

    labels: tuple[Label, ...]
    rows: Integers  # the positions of the rows to predict
    total: int  # rows in the whole data

    @classmethod
    def of(cls, environments: Labelled, labels: Iterable[Label]) -> "Fold":
        """The fold that holds every row of these environments."""
        labels = tuple(labels)
        wanted = set(labels)
        held_out = np.array([label in wanted for label in environments.labels])
        return cls(labels, np.flatnonzero(held_out[environments.codes]), len(environments.codes))

    @property
    def training(self) -> Integers:
        """The positions of all other rows."""
        return np.delete(np.arange(self.total), self.rows)


def environment_folds(environments: Labelled, y: Matrix, candidates: Iterable[Label], most: int = FOLDS) -> list[Fold]:
    """Deal the `candidates` into at most `most` folds, in order of their mean response."""
    place = {label: code for code, label in enumerate(environments.labels)}
    codes = np.array([place[label] for label in candidates], int)
    mean_responses = means_by_code(environments.codes, y.take()[:, 0], None)
    dealt = deal(codes, mean_responses, most)
    return [Fold.of(environments, [environments.labels[code] for code in fold]) for fold in dealt]


def tuning_folds(data: Dataset, most: int) -> list[Fold]:
    """Folds on which a model can choose its own settings: of environments or, where there is only one, of rows."""
    if len(data.environments.labels) > 1:
        return environment_folds(data.environments, data.y, data.environments.labels, most)
    order = np.random.default_rng(0).permutation(len(data))
    return [Fold((), np.sort(rows), len(data)) for rows in np.array_split(order, min(most, len(data)))]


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

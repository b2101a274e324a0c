"""The cross-fit: each environment's rows, predicted by a fit that never saw that environment."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from causalshift.base.arrays import Floats, Integers, Mask
from causalshift.base.errors import NoMinimiser
from causalshift.base.labels import Label
from causalshift.data.dataset import Dataset
from causalshift.validation.plan import Fold, FoldPlan, row_folds

Fitted = TypeVar("Fitted")


def tuning_folds(data: Dataset) -> list[Fold]:
    """Folds on which a model can choose its own settings: of environments or, where there is only one, of rows."""
    if len(data.environments.labels) > 1:
        return FoldPlan.of_rows(data).folds(data.environments)
    return row_folds(len(data))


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

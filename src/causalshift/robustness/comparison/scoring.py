"""One method's loss in each environment, for the method as it tunes itself and along its path."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd

from causalshift.base.arrays import Floats, Integers, means_by_code
from causalshift.base.errors import ConvergenceError
from causalshift.core.dataset import Dataset
from causalshift.core.matrix import Matrix
from causalshift.core.protocols import Model
from causalshift.core.scikit import clone
from causalshift.linear.moments import Moments
from causalshift.linear.protocols import FitsMoments
from causalshift.robustness.refit import refit_of
from causalshift.selection.cross_fit import CrossFit, Fold, cross_fit
from causalshift.selection.path import HasPath, ModelPath


@dataclass(frozen=True)
class Scores:
    """A method, fitted to all rows and scored."""

    model: Model
    errors: pd.Series  # by environment
    path: pd.DataFrame  # environments × the values that had a fit in every fold; empty without a path


def score_method(
    template: Model, data: Dataset, moments: Moments | None, folds: list[Fold], advance: Callable[[float], None]
) -> Scores:
    """Fit and tune `template` without each fold, and score it there. With no folds, score the training rows.

    `moments`, if given, are those of `data`, and save most methods their pass over the rows.
    """
    model = clone(template)
    if moments is not None and isinstance(model, FitsMoments):
        model.fit_moments(moments)
    else:
        model.fit_dataset(data)
    advance(1)
    grid = model.path_grid() if isinstance(model, HasPath) else np.empty(0)

    def predict(fitted: Model, rows: Integers) -> Floats:
        advance(1)
        return _predictions(fitted, data.X.subset(rows), grid)

    if folds:
        predicted = cross_fit(folds, refit_of(template, data, moments).fit, predict)
    else:
        predicted = CrossFit(np.arange(len(data)), _predictions(model, data.X, grid))
    losses = losses_by_environment(model, predicted.predictions, data.subset(predicted.rows))
    return Scores(model, losses[0], losses.iloc[:, 1:].set_axis(grid, axis=1).dropna(axis=1))


def losses_by_environment(model: Model, predictions: Floats, data: Dataset) -> pd.DataFrame:
    """The mean loss in each environment (rows) of each of c predictions (n, c) of one response."""
    y, codes = data.y.take(), data.environments.codes
    losses = [means_by_code(codes, model.outcome_.loss(y, each[:, None]), data.weights) for each in predictions.T]
    return pd.DataFrame(np.column_stack(losses), pd.Index(data.environments.labels, name="environment"))


def path_within(model: Model, values: Floats) -> ModelPath[Model] | None:
    """The model's path over those of `values` at which it exists; None if it has none, or the solver fails."""
    if isinstance(model, HasPath) and len(values := np.intersect1d(values, model.path_grid())):
        with suppress(ConvergenceError):
            return model.path(values)
    return None


def _predictions(model: Model, X: Matrix, grid: Floats) -> Floats:
    """(n, 1 + len(grid)): the model's own predictions, then those along its path, NaN where that has no fit."""
    predictions = np.full((X.length, 1 + len(grid)), np.nan, order="F")
    predictions[:, 0] = np.ravel(model.predict(X))
    if (path := path_within(model, grid)) is not None:
        for value, fit in zip(path.values, path, strict=True):
            predictions[:, 1 + np.searchsorted(grid, value)] = np.ravel(fit.predict(X))
    return predictions

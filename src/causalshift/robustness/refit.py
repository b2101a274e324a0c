"""Fitted copies of a model that never saw some environments, each with the rows to try it on."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone

from causalshift.data.arrays import Integers, means_by_code
from causalshift.data.dataset import Dataset
from causalshift.data.errors import InputError
from causalshift.data.labels import Label, Labelled
from causalshift.data.matrix import Matrix
from causalshift.linear.moments import Moments
from causalshift.linear.tuning import group_folds
from causalshift.neural.model import NeuralModel
from causalshift.selection.folds import MOST_FOLDS, deal, random_ranks

Trial = tuple[Any, Any, Integers]  # a fitted model, the X to try it on, and those rows' positions
FOLDS = 10
_NEURAL_FOLDS = 4


def environment_folds(environments: Labelled, y: Matrix, candidates: list[Label], most: int = FOLDS) -> list[Integers]:
    """The rows of each fold."""
    levels = means_by_code(environments.codes, y.take()[:, 0], None)
    return [_rows_in(environments, fold) for fold in deal(_codes(environments, candidates), levels, most)]


def _codes(environments: Labelled, labels: Iterable[Label]) -> Integers:
    place = {label: code for code, label in enumerate(environments.labels)}
    return np.array([place[label] for label in labels], int)


def _rows_in(environments: Labelled, codes: Integers) -> Integers:
    return np.flatnonzero(np.isin(np.arange(len(environments.labels)), codes)[environments.codes])


def rest_of(rows: Integers, count: int) -> Integers:
    return np.delete(np.arange(count), rows)


def own_trials(model: Any, data: Dataset, candidates: list[Label]) -> Iterator[Trial]:
    """For our estimators. Whatever "auto" chose stays fixed, and linear ones are refitted from their moments.

    In that case `data` may be a sample of the training rows.
    """
    tuned = {
        name: getattr(model, f"{name}_")
        for name in ("gamma", "penalty", "radius", "reference")
        if name in model.get_params()
    }
    template = clone(model).set_params(**tuned)
    if "adapt_to" in template.get_params():
        yield from _adaptive_trials(template, data, candidates)
    elif hasattr(model, "fit_moments") and hasattr(model, "moments_"):
        moments: Moments = model.moments_
        wanted = set(candidates)
        groups = np.unique(moments.groups[[label in wanted for label in moments.labels]])
        for fold in group_folds(moments, groups, MOST_FOLDS):
            rest = moments.select(np.setdiff1d(moments.groups, fold))
            rows = _rows_in(data.environments, _codes(data.environments, wanted - set(rest.labels)))
            yield _within_gamma_max(template, "fit_moments", rest), data.X.subset(rows), rows
    else:
        most = _NEURAL_FOLDS if isinstance(model, NeuralModel) else FOLDS
        for rows in environment_folds(data.environments, data.y, candidates, most):
            yield _within_gamma_max(template, "_fit", data.subset(rest_of(rows, len(data)))), data.X.subset(rows), rows


def _within_gamma_max(template: Any, method: str, training: Any) -> Any:
    """Fewer environments can lower DRIG's `gamma_max_`. γ is then halved towards 1 until there is a fit."""
    model = clone(template)
    while getattr(model, "gamma", 1) > 1.01:
        with suppress(InputError):
            return getattr(model, method)(training)
        model.set_params(gamma=(min(model.gamma, 1000) + 1) / 2)
    return getattr(model, method)(training)


def _adaptive_trials(template: Any, data: Dataset, candidates: list[Label]) -> Iterator[Trial]:
    """Each environment plays the target in turn, with as many labelled rows as the real one has, but at most half."""
    codes, labels, y = data.environments.codes, data.environments.labels, data.y.take()[:, 0]
    real = codes == labels.index(template.adapt_to)
    shown = np.minimum(np.count_nonzero(~np.isnan(y[real])), -(-data.environments.counts // 2))
    hidden = random_ranks(codes, np.random.default_rng(0)) >= shown[codes]
    for label in candidates[:: -(-len(candidates) // 50)]:
        if len(rows := np.flatnonzero(hidden & (codes == labels.index(label)))):
            masked = np.zeros(len(data.y.parts[0]))
            masked[slice(None) if data.y.index is None else data.y.index] = np.where(
                np.isin(np.arange(len(y)), rows), np.nan, y
            )
            rehearsal = replace(data, y=replace(data.y, parts=(masked,))).subset(np.flatnonzero(~real))
            yield clone(template).set_params(adapt_to=label)._fit(rehearsal), data.X.subset(rows), rows

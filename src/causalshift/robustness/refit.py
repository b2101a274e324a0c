"""Fitted copies of a model that never saw some environments, each with the rows to try it on."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from causalshift.data.arrays import Integers
from causalshift.data.dataset import Dataset
from causalshift.data.errors import InputError
from causalshift.data.labels import Label, Labelled
from causalshift.linear.moments import Moments
from causalshift.selection.folds import deal, random_ranks

Trial = tuple[Any, Any, Integers]  # a fitted model, the X to try it on, and those rows' positions
_FOLDS = 10
_NEURAL_FOLDS = 4


def environment_folds(environments: Labelled, candidates: list[Label], most: int) -> list[Integers]:
    """The rows of each fold."""
    place = {label: code for code, label in enumerate(environments.labels)}
    folds = deal(np.array([place[label] for label in candidates]), most)
    return [np.flatnonzero(np.isin(environments.codes, fold)) for fold in folds]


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
        for fold in deal(groups, 2 * _FOLDS):
            rest = moments.select(np.setdiff1d(moments.groups, fold))
            (rows,) = environment_folds(data.environments, list(wanted - set(rest.labels)), 1)
            yield _within_gamma_max(template, "fit_moments", rest), data.X.subset(rows), rows
    else:
        for rows in environment_folds(
            data.environments, candidates, _NEURAL_FOLDS if hasattr(model, "members") else _FOLDS
        ):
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
    """Each environment plays the target in turn, with as many labelled rows as the real one has."""
    codes, labels, y = data.environments.codes, data.environments.labels, data.y.take()[:, 0]
    real = codes == labels.index(template.adapt_to)
    hidden = random_ranks(codes, np.random.default_rng(0)) >= np.count_nonzero(~np.isnan(y[real]))
    for label in candidates[:: -(-len(candidates) // 50)]:
        if len(rows := np.flatnonzero(hidden & (codes == labels.index(label)))):
            masked = np.zeros(len(data.y.parts[0]))
            masked[slice(None) if data.y.index is None else data.y.index] = np.where(
                np.isin(np.arange(len(y)), rows), np.nan, y
            )
            rehearsal = replace(data, y=replace(data.y, parts=(masked,))).subset(np.flatnonzero(~real))
            yield clone(template).set_params(adapt_to=label)._fit(rehearsal), data.X.subset(rows), rows


def foreign_fitter(estimator: Any, X: Any, y: Any, arguments: dict[str, Any]) -> Callable[[Integers | None], Any]:
    """A function that fits a copy of any scikit-learn regressor to some rows, or to all."""
    named = {}
    for name, values in arguments.items():
        if values is not None and (keyword := _keyword(estimator, name)):
            named[keyword] = values
        elif values is not None and name != "environment":
            raise InputError(f"{type(estimator).__name__} does not take {name}. Leave it out.")

    def fit(rows: Integers | None) -> Any:
        chosen = {key: take_rows(values, rows) for key, values in named.items()}
        return clone(estimator).fit(take_rows(X, rows), take_rows(y, rows), **chosen)

    return fit


def take_rows(values: Any, rows: Integers | None) -> Any:
    return values if rows is None else _safe_indexing(values, rows)


def _keyword(estimator: Any, name: str) -> str | None:
    """The keyword under which `fit` passes `name` on to where it is used, if anywhere."""
    if get_config()["enable_metadata_routing"] and get_routing_for_object(estimator).consumes("fit", [name]):
        return name
    if isinstance(estimator, Pipeline):
        step, last = estimator.steps[-1]
        return (inner := _keyword(last, name)) and f"{step}__{inner}"
    if has_fit_parameter(estimator, name):
        return name
    inner = getattr(estimator, "estimator", None) or getattr(estimator, "regressor", None)
    return None if inner is None else _keyword(inner, name)

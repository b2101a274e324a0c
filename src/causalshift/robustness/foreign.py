"""Fitting any scikit-learn regressor, with the arguments that it takes."""

from collections.abc import Callable
from typing import Any

from sklearn import get_config
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from causalshift.data.arrays import Integers
from causalshift.data.errors import InputError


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

"""Getting the environment, the sample weights and the like to the parts of a scikit-learn estimator that use them."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import Any

from sklearn import config_context, get_config
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from causalshift.base.errors import InputError
from causalshift.data.estimator import Estimator
from causalshift.data.scikit import BaseEstimator

SEARCHES = GridSearchCV | RandomizedSearchCV
_OPTIONAL = {"environment", "groups"}  # an estimator need not use these


def parts_of(value: object) -> Iterator[Any]:
    """An estimator and all those within it, however deep. Our own models count as one part each."""
    if isinstance(value, list | tuple):
        for item in value:
            yield from parts_of(item)
    elif isinstance(value, BaseEstimator):
        yield value
        if not isinstance(value, Estimator):
            yield from parts_of(list(vars(value).values()))


def takes(estimator: Any, name: str) -> bool:
    """Whether `fit` can pass the argument `name` on to where it is used."""
    return bool(_keyword(estimator, name) or _requested(estimator, [name]))


def fit_with(estimator: Any, X: Any, y: Any, given: dict[str, Any]) -> None:
    """Fit an estimator in place, by plain keywords where they reach every user, and otherwise by metadata routing."""
    if refused := [name for name in given if name not in _OPTIONAL and not takes(estimator, name)]:
        raise InputError(f"{type(estimator).__name__} does not take {refused[0]}. Leave it out.")
    keywords = {name: keyword for name in given if (keyword := _keyword(estimator, name))}
    requested, needed = _requested(estimator, given), given.keys() - _OPTIONAL
    routed = bool(requested - keywords.keys()) or (get_config()["enable_metadata_routing"] and requested >= needed)
    with config_context(enable_metadata_routing=routed):
        if routed:
            _request(estimator, needed - requested)
            keywords = {name: name for name in requested | needed}
        estimator.fit(X, y, **{keyword: given[name] for name, keyword in keywords.items()})


def _requested(estimator: Any, names: Collection[str]) -> set[str]:
    """Those of the arguments that some part asks for under metadata routing."""
    with config_context(enable_metadata_routing=True), suppress(NotImplementedError):  # as by AdaBoost
        return set(get_routing_for_object(estimator).consumes("fit", names))
    return set()


def _request(estimator: Any, names: Collection[str]) -> None:
    """Let each part that has a parameter for one of these arguments ask for it."""
    for part in parts_of(estimator):
        if own := {name: True for name in names if has_fit_parameter(part, name)}:
            with suppress(AttributeError):  # a part that only passes them on has no requests to set
                part.set_fit_request(**own)


def _keyword(estimator: Any, name: str) -> str | None:
    """The keyword under which `fit`, without routing, passes `name` on to where it is used, if anywhere."""
    if isinstance(estimator, Pipeline):
        step, last = estimator.steps[-1]
        inner = _keyword(last, name)
        return inner and f"{step}__{inner}"
    if name == "groups":
        return name if isinstance(estimator, SEARCHES) and _requested(estimator, [name]) else None
    if has_fit_parameter(estimator, name):
        return name
    settings = estimator.get_params(deep=False)
    if name == "sample_weight" and "estimators" in settings:  # voting and stacking hand the weights to each member
        members = [member for _, member in settings["estimators"] if not isinstance(member, str)]
        return name if all(_keyword(member, name) == name for member in members) else None
    inner = next((settings[each] for each in ("estimator", "regressor") if settings.get(each) is not None), None)
    from sklearn.ensemble import BaseEnsemble  # here, as it would add a tenth of a second to every command

    return None if inner is None or isinstance(estimator, BaseEnsemble) else _keyword(inner, name)

"""Any scikit-learn estimator: passing it the arguments that it takes, and finding our models inside it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from sklearn import config_context, get_config
from sklearn.base import BaseEstimator
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing  # public, despite its name: it is in scikit-learn's API reference
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from causalshift.base.arrays import Integers
from causalshift.base.errors import InputError
from causalshift.base.labels import Label, Labelled
from causalshift.core.estimator import Estimator
from causalshift.core.matrix import Matrix
from causalshift.core.protocols import Model, Predictor
from causalshift.core.scikit import ScikitEstimator, clone
from causalshift.probabilistic.distributions import Distribution
from causalshift.probabilistic.model import Probabilistic
from causalshift.selection.cross_fit import Fold, environment_folds


@dataclass(frozen=True)
class ForeignRefit:
    """Fits copies of any scikit-learn estimator to the user's own X and y."""

    template: ScikitEstimator
    X: Any
    y: Any
    arguments: dict[str, Any]  # the environment, sample weights and so on, where given
    environments: Labelled
    responses: Matrix

    def folds(self, candidates: list[Label]) -> list[Fold]:
        """Up to ten folds."""
        return environment_folds(self.environments, self.responses, candidates)

    def fit(self, fold: Fold | None = None) -> ScikitEstimator:
        """A fit that has not seen the fold or, with None, the fit to all rows."""
        routed, keywords = _delivery(self.template, list(self.arguments))
        X, y, given = self.X, self.y, {keyword: self.arguments[name] for name, keyword in keywords.items()}
        if fold is not None:
            rows = fold.training
            X, y = _safe_indexing(X, rows), _safe_indexing(y, rows)
            given = {keyword: _safe_indexing(values, rows) for keyword, values in given.items()}
        with config_context(enable_metadata_routing=routed):
            return clone(self.template).fit(X, y, **given)

    def inputs(self, rows: Integers) -> Any:
        """Some rows of X, in the user's own form."""
        return _safe_indexing(self.X, rows)


def _delivery(estimator: ScikitEstimator, names: list[str]) -> tuple[bool, dict[str, str]]:
    """Whether to fit with metadata routing, and the keyword under which each argument reaches its user.

    Routing is used where it is on and the requests cover every argument. Only the environment may go unused.
    """
    if get_config()["enable_metadata_routing"]:
        requested = get_routing_for_object(estimator).consumes("fit", names)
        if requested >= set(names) - {"environment"}:
            return True, {name: name for name in names if name in requested}
    keywords = {}
    for name in names:
        if keyword := _keyword(estimator, name):
            keywords[name] = keyword
        elif name != "environment":
            raise InputError(f"{type(estimator).__name__} does not take {name}. Leave it out.")
    return False, keywords


def _keyword(estimator: ScikitEstimator, name: str) -> str | None:
    """The keyword under which `fit`, without routing, passes `name` on to where it is used, if anywhere."""
    if isinstance(estimator, Pipeline):
        step, last = estimator.steps[-1]
        inner = _keyword(last, name)
        return inner and f"{step}__{inner}"
    if has_fit_parameter(estimator, name):
        return name
    settings = estimator.get_params(deep=False) if isinstance(estimator, BaseEstimator) else {}
    if name == "sample_weight" and "estimators" in settings:  # voting and stacking hand the weights to each member
        members = [member for _, member in settings["estimators"] if not isinstance(member, str)]
        return name if all(_keyword(member, name) == name for member in members) else None
    for setting in ("estimator", "regressor"):
        if settings.get(setting) is not None:
            return _keyword(settings[setting], name)
    return None


def own_models(value: object, *, fitted: bool) -> Iterator[Model]:
    """Our fitted, or unfitted, models in a pipeline, search or other wrapper, however deep."""
    if isinstance(value, Estimator):
        if value.__sklearn_is_fitted__() == fitted:
            yield value
    elif isinstance(value, BaseEstimator):
        yield from own_models(list(vars(value).values()), fitted=fitted)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from own_models(item, fitted=fitted)


def with_tuning_fixed(template: ScikitEstimator, fitted: ScikitEstimator) -> ScikitEstimator:
    """A copy of `template` in which our models keep what they chose for themselves in `fitted`."""
    copy = clone(template)
    unfitted, chosen = list(own_models(copy, fitted=False)), list(own_models(fitted, fitted=True))
    if list(map(type, unfitted)) == list(map(type, chosen)):  # not so in bagging, where each copy chooses anew
        for model, source in zip(unfitted, chosen, strict=True):
            model.set_params(**source.tuned_settings())
    return copy


def predictive_distribution(model: Predictor, X: Any, **given: Any) -> Distribution | None:
    """The distribution that a model predicts, also at the end of a pipeline or search; None if it has none."""
    if isinstance(model, Probabilistic):
        return model.predict_distribution(X, **given)
    if isinstance(model, GridSearchCV | RandomizedSearchCV):
        return predictive_distribution(model.best_estimator_, X, **given)
    if isinstance(model, Pipeline) and any(isinstance(each, Probabilistic) for each in own_models(model, fitted=True)):
        transformed = model[:-1].transform(X) if len(model) > 1 else X
        return predictive_distribution(model[-1], transformed, **given)
    return None

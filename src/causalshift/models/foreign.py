"""Any scikit-learn estimator: passing it the arguments that it takes, and finding our models inside it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn import config_context, get_config
from sklearn.base import BaseEstimator, is_classifier
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing  # public, despite its name: it is in scikit-learn's API reference
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from causalshift.base.arrays import Floats, Integers
from causalshift.base.errors import InputError
from causalshift.base.labels import Label, match_labels
from causalshift.data.dataset import (
    Dataset,
    check_indexes,
    check_length,
    is_flat,
    to_environments,
    to_exposure,
    to_weights,
)
from causalshift.data.estimator import Estimator
from causalshift.data.inputs import to_matrix
from causalshift.data.matrix import no_columns
from causalshift.data.protocols import Model, Outcome, Predictor
from causalshift.data.schema import Columns, Schema
from causalshift.data.scikit import ScikitEstimator, clone
from causalshift.data.time_order import time_order
from causalshift.models.imputed import Imputed
from causalshift.outcomes.classes import CLASSES
from causalshift.outcomes.continuous import CONTINUOUS
from causalshift.outcomes.distributions.base import Distribution
from causalshift.outcomes.distributions.model import Probabilistic
from causalshift.validation.plan import Fold, FoldPlan


@dataclass(frozen=True)
class ForeignRefit:
    """Fits copies of any scikit-learn estimator to the user's own X and y."""

    template: ScikitEstimator
    X: Any
    y: Any
    arguments: dict[str, Any]  # the environment, sample weights and so on, where given
    data: Dataset  # the same rows, checked

    def folds(self, candidates: list[Label]) -> list[Fold]:
        """Up to ten folds."""
        return FoldPlan.of_rows(self.data, keep=set(self.data.environments.labels) - set(candidates), most=10).folds(
            self.data.environments
        )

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


def foreign_dataset(X: Any, y: Any, outcome: Outcome, given: dict[str, Any], ordered: bool | str) -> Dataset:
    """The rows, all kept in place. Another library's estimator may take an X that we cannot read, which is left out."""
    check_indexes(X=X, y=y, **given)
    responses, schema = outcome.encode(y)
    rows = np.shape(X)[0]
    check_length("y", responses.length, rows)
    try:
        matrix, features = to_matrix(X, "X", gaps=True)
    except (InputError, TypeError):
        matrix, features = no_columns(rows), Schema()
    environments = to_environments(given.get("environment"), rows)
    return Dataset(
        X=matrix,
        y=responses,
        environments=environments,
        weights=to_weights(given.get("sample_weight"), rows),
        columns=Columns(features, schema, flat=is_flat(y)),
        exposure=to_exposure(given.get("exposure"), rows),
        time_order=time_order(environments.labels, ordered, environments.declared),
    )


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


def outcome_of(model: object) -> Outcome:
    """The kind of response that an estimator predicts. Another library's regressor counts as continuous."""
    if isinstance(model, Estimator):
        return model.outcome_
    if isinstance(model, BaseEstimator) and is_classifier(model):
        return CLASSES
    return next((each.outcome_ for each in own_models(model, fitted=False)), CONTINUOUS)


def predicted_mean(model: Predictor, X: Any, responses: Schema, **given: Any) -> Floats:
    """Any model's mean (n, k) of y as its outcome encodes it. For classes, `responses` gives their order."""
    if isinstance(model, Estimator) and not given:
        return model.predict_mean(X)
    if not responses.classes:
        mean = np.asarray(model.predict(X, **given), dtype=float)
        return mean[:, None] if mean.ndim == 1 else mean
    classifier: Any = model  # scikit-learn's wrappers have these members or not, according to what they wrap
    try:
        predict_proba = classifier.predict_proba
    except AttributeError:
        raise InputError(
            f"{type(model).__name__} gives no probabilities. Wrap it in scikit-learn's CalibratedClassifierCV."
        ) from None
    own = np.asarray(predict_proba(X), dtype=float)
    probabilities = np.zeros((len(own), responses.width))  # a fold may lack some classes
    places = match_labels(list(classifier.classes_), responses.levels[0] or ())
    probabilities[:, np.array(places, int)] = own
    return probabilities


def predictive_distribution(model: Predictor, X: Any, **given: Any) -> Distribution | None:
    """The distribution that a model predicts, also at the end of a pipeline or search; None if it has none."""
    if isinstance(model, Estimator) and model.outcome_ == CLASSES:
        return None
    if isinstance(model, Imputed):
        return predictive_distribution(model.estimator_, model.filled(X), **given)
    if isinstance(model, Probabilistic):
        return model.predict_distribution(X, **given)
    if isinstance(model, GridSearchCV | RandomizedSearchCV):
        return predictive_distribution(model.best_estimator_, X, **given)
    if isinstance(model, Pipeline) and any(isinstance(each, Probabilistic) for each in own_models(model, fitted=True)):
        transformed = model[:-1].transform(X) if len(model) > 1 else X
        return predictive_distribution(model[-1], transformed, **given)
    return None

"""Another library's estimator as one of our models."""

import copy
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self

import narwhals as nw
import numpy as np
import pandas as pd
from sklearn.base import is_classifier, is_regressor
from sklearn.dummy import DummyClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from causalshift.base.arrays import Floats
from causalshift.base.errors import InputError
from causalshift.base.labels import Label, match_labels
from causalshift.data.dataset import Dataset
from causalshift.data.estimator import Estimator
from causalshift.data.inputs import to_matrix
from causalshift.data.matrix import Matrix
from causalshift.data.protocols import Model, Outcome, Summary
from causalshift.data.sampling import systematic_sample
from causalshift.data.schema import Columns, Schema
from causalshift.data.scikit import clone
from causalshift.models.metadata import SEARCHES, fit_with, parts_of, takes
from causalshift.outcomes.classes import CLASSES
from causalshift.outcomes.classifier import check_several_classes, classes_of
from causalshift.outcomes.continuous import CONTINUOUS
from causalshift.outcomes.distributions.model import Probabilistic

_PROBED_ROWS = 20


def as_model(estimator: Any, outcome: Outcome | None = None) -> Model:
    """One of our models as it is, or another library's estimator in an unfitted adapter.

    `outcome` is what that estimator is to predict. By default a classifier predicts classes, and a regressor a number.
    """
    return estimator if isinstance(estimator, Estimator) else Adapter(estimator, outcome)


def as_fitted_model(estimator: Any) -> Model:
    """As `as_model`, for an estimator that the user has fitted."""
    return estimator if isinstance(estimator, Estimator) else Adapter(estimator).as_fitted()


def as_given(model: Model) -> Any:
    """What the user knows a model as: the estimator in an adapter, fitted if that is, or else the model itself."""
    if not isinstance(model, Adapter):
        return model
    return model.estimator_ if model.__sklearn_is_fitted__() else model.estimator


@dataclass(frozen=True)
class AdapterFit:
    """A fitted estimator. The columns that are not known, or that only it can read, have empty schemas."""

    columns: Columns
    rows: dict[Label, int]
    estimator: Any
    keys: tuple[Any, ...] = ()  # the columns that it was given, if X was a frame


class Adapter(Estimator[AdapterFit]):
    """A `Model` around any estimator in scikit-learn's style, which gets the rows in the form that the user gave."""

    def __init__(self, estimator: Any, outcome: Outcome | None = None) -> None:
        self.estimator = estimator
        self.outcome = outcome

    def __sklearn_clone__(self) -> "Adapter":
        return Adapter(_unfitted_copy(self.estimator), self.outcome)

    @property
    def outcome_(self) -> Outcome:
        """The kind of response: as given, or classes for a classifier, or that of our model within."""
        if self.outcome is not None:
            return self.outcome
        if _is_classifier(self.estimator):
            return CLASSES
        return next((each.outcome_ for each in _own_models(self.estimator, fitted=False)), CONTINUOUS)

    @property
    def estimator_(self) -> Any:
        """The fitted estimator."""
        return self._fitted.estimator

    def fit_dataset(self, data: Dataset) -> Self:
        """Fit a copy of the estimator to the user's own form of these rows, and return the adapter."""
        _check_not_frozen(self.estimator)
        check_several_classes(data.columns)
        estimator, rows = _unfitted_copy(self.estimator), data
        if data.weights is not None and not takes(estimator, "sample_weight"):
            rows = _resampled(data, data.weights)
        X, y = self._as_given(rows.X), _user_response(rows)
        if data.columns.responses.classes and (y == y[0]).all():  # as in a fold; many classifiers then fail
            estimator = DummyClassifier().fit(X, y)
        else:
            fit_with(estimator, X, y, _metadata(rows))
        self._record = AdapterFit(data.columns, data.environments.rows, estimator, _keys(X))
        return self

    def as_fitted(self) -> Self:
        """Take the estimator as the user fitted it, and return the adapter."""
        own = [each.columns_ for each in _own_models(self.estimator, fitted=True)]
        responses = CLASSES.encode(np.asarray(self.estimator.classes_))[1] if self.outcome_.categorical else Schema()
        columns = Columns(Schema(), responses, exposure=own[0].exposure if own else None)
        self._record = AdapterFit(columns, {}, self.estimator)
        return self

    def predict(self, X: Any, **given: Any) -> Any:
        """Predict y for each row of X, as the estimator does."""
        return self.estimator_.predict(self._user_rows(X), **given)

    def predict_mean(self, X: Any) -> Floats:
        """Predict the mean (n, k) for each row of X. For classes, these are the probabilities."""
        responses = self.columns_.responses
        if not responses.classes:
            mean = np.asarray(self.predict(X), dtype=float)
            return mean[:, None] if mean.ndim == 1 else mean
        if (predict_proba := getattr(self.estimator_, "predict_proba", None)) is None:
            name = type(self.estimator).__name__
            raise InputError(f"{name} gives no probabilities. Wrap it in scikit-learn's CalibratedClassifierCV.")
        own = np.asarray(predict_proba(self._user_rows(X)), dtype=float)
        probabilities = np.zeros((len(own), responses.width))  # a fold may lack some classes
        places = match_labels(list(self.estimator_.classes_), responses.levels[0] or ())
        probabilities[:, np.array(places, int)] = own
        return probabilities

    def allows_missing(self) -> bool:
        """Return True: the estimator decides for itself what to do with gaps."""
        return True

    def tuned_settings(self) -> dict[str, Any]:
        """Return a copy of the estimator in which our models keep what they chose for themselves."""
        if takes(self.estimator, "groups"):  # its own splitter would hold out the reference that was chosen
            return {}
        fixed = _unfitted_copy(self.estimator)
        unfitted, chosen = _own_models(fixed, fitted=False), _own_models(self.estimator_, fitted=True)
        if list(map(type, unfitted)) == list(map(type, chosen)):  # not so in bagging, where each copy chooses anew
            for model, source in zip(unfitted, chosen, strict=True):
                model.set_params(**source.tuned_settings())
        return {"estimator": fixed}

    def kept_in_training(self) -> list[Label]:
        """Return the labels of the environments that our models within never hold out."""
        return [label for model in _own_models(self.estimator_, fitted=True) for label in model.kept_in_training()]

    def summary(self) -> Summary:
        """Return the estimator's name."""
        return replace(super().summary(), method=type(self.estimator).__name__)

    def wrapped(self, ability: type = object) -> Model | None:
        """Return our model at the end of a pipeline or search, if the `ability` is to predict a distribution.

        Its other abilities concern the transformed columns, and not the user's.
        """
        last = _steps(self.estimator_)[-1]
        return last if ability is Probabilistic and isinstance(last, Estimator) else None

    def passed_on(self, X: Any) -> Any:
        """Return X as the last step of a pipeline or search gets it."""
        X = self._user_rows(X)
        for step in _steps(self.estimator_)[:-1]:
            X = step.transform(X)
        return X

    def without_unread_columns(self, data: Dataset) -> Dataset:
        """Return the rows without the columns of a frame that the estimator predicts the same without."""
        few = self._user_rows(data.X.subset(np.arange(min(len(data), _PROBED_ROWS))))
        is_pipeline = any(isinstance(part, Pipeline) for part in parts_of(self.estimator_))
        takes_any_width = getattr(self.estimator_, "n_features_in_", None) is None
        if not self._fitted.keys or not (is_pipeline or takes_any_width):
            return data
        frame = nw.from_native(few)
        read, expected = list(frame.columns), self.predict_mean(few)
        for name in frame.columns:
            with suppress(Exception):  # each library refuses a missing column in its own way
                if np.array_equal(self.predict_mean(frame.drop([name]).to_native()), expected):
                    read.remove(name)
        if len(read) in (0, len(frame.columns)):
            return data
        whole = nw.from_native(replace(data.X, index=None).as_given(), eager_only=True)
        X, features = to_matrix(whole.select(nw.col(read)).to_native(), "X", gaps=True, any_kind=True)
        return replace(data, X=replace(data.X, parts=X.parts), columns=replace(data.columns, features=features))

    def _user_rows(self, X: Any) -> Any:
        """X in the user's own form. As for our models, a frame may have further columns, and in any order."""
        rows, wanted = self._as_given(X) if isinstance(X, Matrix) else X, self._fitted.keys
        if not wanted or (keys := _keys(rows)) == wanted or not set(keys) >= set(wanted):
            return rows
        return nw.from_native(rows).select(nw.col(wanted)).to_native()

    def _as_given(self, X: Matrix) -> Any:
        if X.source is None:
            raise InputError(
                f"{type(self.estimator).__name__} needs the rows in memory, and these come from Dask or a stream. "
                "Pass an array or a data frame, or leave that estimator out."
            )
        return X.as_given()


def _unfitted_copy(estimator: Any) -> Any:
    try:
        return clone(estimator)
    except RuntimeError:  # its constructor copies a setting, as CatBoost's does with a list
        return type(estimator)(**copy.deepcopy(estimator.get_params(deep=False)))


def _is_classifier(estimator: Any) -> bool:
    try:
        return bool(is_classifier(estimator))
    except AttributeError:  # it has no tags
        return getattr(estimator, "predict_proba", None) is not None


def _keys(X: Any) -> tuple[Any, ...]:
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    return tuple(frame.columns) if isinstance(frame, nw.DataFrame) else ()


def _check_not_frozen(estimator: Any) -> None:
    for part in parts_of(estimator):
        if isinstance(part, FrozenEstimator) and (is_regressor(part) or is_classifier(part)):
            raise InputError(
                "A FrozenEstimator is never fitted again, so no environment can be held out from it, and errors on "
                "rows that it has seen are far too small. Pass the estimator itself. If it has seen none of these "
                "rows, use its predictions as X, as in Calibrated(LeastSquares()).fit(predictions[:, None], ...)."
            )


def _own_models(estimator: Any, *, fitted: bool) -> list[Model]:
    """Our fitted, or unfitted, models in a pipeline, search or other wrapper."""
    own = (part for part in parts_of(estimator) if isinstance(part, Estimator))
    return [model for model in own if model.__sklearn_is_fitted__() == fitted]


def _steps(estimator: Any) -> list[Any]:
    """The fitted transformers that the rows pass through, and then what predicts from them."""
    if isinstance(estimator, SEARCHES):
        return _steps(estimator.best_estimator_)
    if isinstance(estimator, Pipeline):
        return ([estimator[:-1]] if len(estimator) > 1 else []) + _steps(estimator[-1])
    return [estimator]


def _resampled(data: Dataset, weights: Floats) -> Dataset:
    """As many rows, each repeated in proportion to its weight (systematic resampling)."""
    order = np.random.default_rng(0).permutation(len(data))
    rows = systematic_sample(weights[order], len(data))
    return replace(data.subset(np.sort(order[rows])), weights=None)


def _user_response(data: Dataset) -> Any:
    if data.columns.responses.classes:
        return classes_of(data.columns)[data.y.take().argmax(axis=1)]
    if data.y.source is not None:
        return data.y.as_given()
    return data.y.take()[:, 0] if data.columns.flat else data.y.take()


def _metadata(data: Dataset) -> dict[str, Any]:
    """What `fit` may take besides X and y. A splitter knows the environments as groups."""
    environments = data.environments
    environment: Any = pd.Index(environments.labels).to_numpy()[environments.codes]
    if environments.declared:
        environment = pd.Categorical(environment, environments.declared, ordered=True)
    given = {
        "environment": environment,
        "groups": environment,
        "sample_weight": data.weights,
        "anchors": data.anchors and data.anchors.as_given(),
        "exposure": data.exposure,
    }
    return {name: values for name, values in given.items() if values is not None}

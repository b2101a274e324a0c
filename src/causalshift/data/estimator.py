"""What all estimators share: their settings, plus one frozen record once fitted."""

import copy
from abc import ABC, abstractmethod
from typing import Any, Generic, Protocol, Self, TypeVar

import numpy as np
from sklearn.exceptions import NotFittedError

from causalshift.base.arrays import Floats
from causalshift.base.errors import InputError
from causalshift.base.labels import Label
from causalshift.data.dataset import Dataset, prepare
from causalshift.data.inputs import is_lazy, to_matrix
from causalshift.data.matrix import Matrix
from causalshift.data.methods import method_of
from causalshift.data.partitions import Partitions, holds_no_data, prepare_parts
from causalshift.data.protocols import Fact, Outcome, ReadsPartitions, Summary
from causalshift.data.schema import Columns
from causalshift.data.scikit import BaseEstimator
from causalshift.data.screening import warn_of_wild_response

OVERFLOW = "The predictions overflow. Check that X has the units of the training data."


def check_roles_apply(outcome: Outcome, *, exposure: Any = None, event: Any = None) -> None:
    """Refuse an exposure for anything but counts, and events for anything but a time to event."""
    if exposure is not None and (outcome.censored or not outcome.counted):
        raise InputError('An exposure applies to counts only. Leave it out, or fit with outcome="count".')
    if event is not None and not outcome.censored:
        raise InputError("event applies to a time to event only. Leave it out, or fit AnchorCox or BlendSurvival.")


class Record(Protocol):
    """The frozen result of a fit."""

    @property
    def columns(self) -> Columns:
        """The training columns, by role."""

    @property
    def rows(self) -> dict[Label, int]:
        """The number of training rows in each environment."""


R = TypeVar("R", bound=Record)


class Estimator(BaseEstimator, ABC, Generic[R]):
    """The shared part of a `Model`. Fitted attributes read the record, which a fit sets in one step or not at all.

    A subclass gives `fit_dataset` and `predict`. A model file holds the record's fields; see `base.saved`.
    """

    __metadata_request__fit = {"environment": True}  # noqa: RUF012
    _record: R

    @property
    @abstractmethod
    def outcome_(self) -> Outcome:
        """The kind of response."""

    @abstractmethod
    def fit_dataset(self, data: Dataset) -> Self:
        """Fit to rows that are already checked, and return the estimator."""

    @abstractmethod
    def predict(self, X: Any) -> Any:
        """Predict y for each row of X (n, p)."""

    @abstractmethod
    def predict_mean(self, X: Any) -> Floats:
        """Predict the mean (n, k) of y as the outcome encodes it, for each row of X (n, p)."""

    @property
    def columns_(self) -> Columns:
        """The names and categories of the training columns, by role."""
        return self._fitted.columns

    @property
    def environments_(self) -> dict[Label, int]:
        """The number of training rows in each environment, by label."""
        return dict(self._fitted.rows)

    @property
    def n_features_in_(self) -> int:
        """The number of columns of X, a categorical one counting once."""
        return len(self.columns_.features.names)

    @property
    def feature_names_in_(self) -> np.ndarray:
        """The names of X's columns, if it had any."""
        if not self.columns_.features.named:
            raise AttributeError("The model was fitted without column names.")
        return np.array(self.columns_.features.names, dtype=object)

    @property
    def coef_names_(self) -> list[str]:
        """One name for each of the p numeric columns that X stands for; a category's is "column=level"."""
        return self.columns_.features.term_names

    def allows_missing(self) -> bool:
        """Return whether X may have missing values, and categories that training did not have."""
        method = method_of(self)
        return method is not None and method.gaps

    def tuned_settings(self) -> dict[str, Any]:
        """Return the settings, by name, that make a refit keep whatever this fit chose for itself."""
        return {}

    def kept_in_training(self) -> list[Label]:
        """Return the labels of the environments that cannot stand for a new one, such as the reference."""
        return []

    def feature_scales(self) -> Floats | None:
        """Return the training mean and standard deviation (2, p) of X's columns, or None if the fit keeps none."""
        return None

    def summary(self) -> Summary:
        """Return the fit in words and numbers, as `causalshift fit` prints it."""
        intervals = "There are no prediction intervals. Calibrated adds them, given 3 environments besides a reference."
        return Summary(type(self).__name__, intervals, self._facts())

    def _facts(self) -> dict[str, Fact]:
        return {}

    def record_to_save(self) -> R:
        """Return the frozen result of the fit, whose fields a model file holds."""
        return self._fitted

    def with_record(self, record: R) -> Self:
        """Return a copy whose fit is this record."""
        return self._with(record)

    def _fit_inputs(self, X: Any, y: Any, **others: Any) -> Self:
        """Check the arguments of `fit`, and fit to them in memory or, where the method can, on Dask's workers."""
        others.setdefault("outcome", self.outcome_)
        others["gaps"] = self.allows_missing()
        check_roles_apply(self.outcome_, exposure=others.get("exposure"), event=others.get("event"))
        if is_lazy(X) and isinstance(self, ReadsPartitions) and not self.outcome_.censored:
            parts = prepare_parts(X, y, **others)
            assert isinstance(parts, Partitions)
            self.fit_partitions(parts)
            return self
        data = prepare(X, y, **others)
        warn_of_wild_response(data)
        return self.fit_dataset(data)

    @property
    def _fitted(self) -> R:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. {self._why_unfitted()}")
        return self._record

    def _why_unfitted(self) -> str:
        return "Call fit first."

    def _with(self, record: R, **params: Any) -> Self:
        """A copy with another record, and the settings that would give it."""
        model = copy.copy(self)
        model.__dict__.update(params, _record=record)
        return model

    def _design(self, X: Any) -> Matrix:
        """X with its columns matched to the training ones."""
        if isinstance(X, Matrix):
            return X
        features = self.columns_.features
        try:
            return to_matrix(X, "X", features, gaps=self.allows_missing())[0]
        except InputError:
            if not holds_no_data(X):
                raise
        return Matrix((np.empty((0, features.width)),), 0)  # Dask needs only the type and width of the answer

    def __sklearn_is_fitted__(self) -> bool:
        return "_record" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = self.allows_missing()
        return tags

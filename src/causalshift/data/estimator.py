"""What all estimators share: their settings, plus one frozen record once fitted."""

import copy
from abc import ABC, abstractmethod
from typing import Any, ClassVar, Generic, Protocol, Self, TypeVar

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.exceptions import NotFittedError

from causalshift.data.arrays import Floats
from causalshift.data.dataset import Dataset, prepare
from causalshift.data.errors import InputError
from causalshift.data.inputs import to_matrix
from causalshift.data.labels import Label
from causalshift.data.matrix import Matrix
from causalshift.data.partitions import prepare_parts
from causalshift.data.schema import Columns

OVERFLOW = "The predictions overflow. Check that X has the units of the training data."


class Record(Protocol):
    @property
    def columns(self) -> Columns: ...
    @property
    def rows(self) -> dict[Label, int]: ...


R = TypeVar("R", bound=Record)


class Estimator(RegressorMixin, BaseEstimator, ABC, Generic[R]):
    """Fitted attributes are read from the record, which `fit` sets in one step or not at all."""

    __metadata_request__fit = {"environment": True}  # noqa: RUF012
    _record: R
    _reads_parts: ClassVar[bool] = False  # whether `_fit` takes Dask partitions too

    def __sklearn_is_fitted__(self) -> bool:
        return "_record" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _prepared(self, *arguments: Any) -> Any:
        return (prepare_parts if self._reads_parts else prepare)(*arguments)

    @abstractmethod
    def _fit(self, data: Dataset) -> Self:
        """`fit`, from checked data."""

    def _why_unfitted(self) -> str:
        return "Call fit first."

    @property
    def _fitted(self) -> R:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. {self._why_unfitted()}")
        return self._record

    @property
    def columns_(self) -> Columns:
        """Names and categories of the training columns."""
        return self._fitted.columns

    @property
    def environments_(self) -> dict[Label, int]:
        """Training rows by environment label."""
        return dict(self._fitted.rows)

    @property
    def n_features_in_(self) -> int:
        return len(self.columns_.features.names)

    @property
    def feature_names_in_(self) -> np.ndarray:
        if not self.columns_.features.named:
            raise AttributeError("The model was fitted without column names.")
        return np.array(self.columns_.features.names, dtype=object)

    @property
    def coef_names_(self) -> list[str]:
        """One name for each coefficient; a category's is "column=level"."""
        return self.columns_.features.term_names

    @property
    def moments_(self) -> Any:
        """The `Moments` of the training rows, from which `diagnose` works."""
        moments = getattr(self._fitted, "moments", None)
        if moments is None:
            raise AttributeError("A fit with so many columns keeps no moments. Call fit on all rows.")
        return moments

    def _with(self, record: R, **params: Any) -> Self:
        """A copy with another record, and the settings that would give it."""
        model = copy.copy(self)
        model.__dict__.update(params, _record=record)
        return model

    def _design(self, X: Any) -> Matrix:
        return X if isinstance(X, Matrix) else to_matrix(X, "X", self.columns_.features)[0]

    def _affine(self, X: Any, coef: Floats, intercept: Floats) -> Floats:
        """X @ coef + intercept, for (p, k) coefficients, refusing NaN and infinity in X."""
        design = self._design(X)
        # BLAS may skip a zero coefficient, and with it a NaN in that column: add a product that skips none.
        guarded = coef if coef.any(axis=1).all() else np.column_stack([coef, np.full(len(coef), 1e-300)])
        result = design.times(guarded)
        if not np.isfinite(result).all():
            design.check_finite(self.coef_names_)
            raise InputError(OVERFLOW)
        return result[:, : coef.shape[1]] + intercept

    def _like_y(self, values: Floats) -> Floats:
        """Drop the last axis, that of the responses, if y was 1-D."""
        return values[..., 0] if self.columns_.flat else values

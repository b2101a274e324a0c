"""What every fitted linear predictor offers."""

from typing import TYPE_CHECKING, Any, Protocol, TypeVar

import numpy as np

from causalshift.base.arrays import Floats
from causalshift.base.errors import InputError
from causalshift.data.equation import Equation
from causalshift.data.estimator import OVERFLOW
from causalshift.data.protocols import Summary
from causalshift.models.linear.statistics import DiagnosableRegressor, RecordWithStatistics


class LinearRecord(RecordWithStatistics, Protocol):
    """The result of a fit that predicts X @ coef + intercept."""

    @property
    def coef(self) -> Floats:
        """The slopes (p, k)."""

    @property
    def intercept(self) -> Floats:
        """The intercepts (k,)."""


R = TypeVar("R", bound=LinearRecord)


class LinearModel(DiagnosableRegressor[R]):
    """A model whose mean is linear in X."""

    @property
    def coef_(self) -> Floats:
        """The slopes (p,), or (k, p) if y was 2-D. `coef_names_` names the p."""
        return self._like_y(self._fitted.coef).T

    @property
    def intercept_(self) -> float | Floats:
        """The intercept, or one for each response (k,) if y was 2-D."""
        return float(self._fitted.intercept[0]) if self.columns_.flat else self._fitted.intercept

    def predict(self, X: Any) -> Floats:
        """Predict the mean response of each row.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n, p)
            A frame's columns are matched by name, and any others are ignored.

        Returns
        -------
        ndarray of shape (n,), or (n, k) if y was 2-D
        """
        return self._like_y(self._affine(X, self._fitted.coef, self._fitted.intercept))

    def summary(self) -> Summary:
        """Return the fit in words and numbers, with its table of coefficients."""
        return super().summary().with_estimates(self._equation(), flat=self.columns_.flat)

    def _equation(self) -> Equation:
        coef = np.vstack([self._fitted.intercept, self._fitted.coef])
        return Equation(self.columns_, coef, ("The prediction is the score.",))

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

    if not TYPE_CHECKING:  # it exists for its message alone, and a type checker must go on rejecting the call

        @property
        def predict_interval(self) -> Any:
            """Absent: wrap the model in `Calibrated` for intervals."""
            name = type(self).__name__
            raise AttributeError(f"{name} predicts a mean only. For intervals, fit Calibrated({name}(...)).")

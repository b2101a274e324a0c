"""What every fitted linear predictor offers."""

from typing import Any, Protocol, TypeVar

from causalshift.data.arrays import Floats
from causalshift.data.estimator import Estimator, Record


class LinearRecord(Record, Protocol):
    @property
    def coef(self) -> Floats: ...
    @property
    def intercept(self) -> Floats: ...


R = TypeVar("R", bound=LinearRecord)


class LinearModel(Estimator[R]):
    @property
    def coef_(self) -> Floats:
        """(p,), or (k, p) if y was 2-D. `coef_names_` names the p."""
        return self._like_y(self._fitted.coef).T

    @property
    def intercept_(self) -> float | Floats:
        return float(self._fitted.intercept[0]) if self.columns_.flat else self._fitted.intercept

    @property
    def predict_interval(self) -> Any:
        name = type(self).__name__
        raise AttributeError(f"{name} predicts a mean only. For intervals, fit Calibrated({name}(...)).")

    def predict(self, X: Any) -> Floats:
        """The predicted response for each row. A frame's columns are matched by name."""
        return self._like_y(self._affine(X, self._fitted.coef, self._fitted.intercept))

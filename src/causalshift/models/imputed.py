"""Gaps and new categories, for the methods whose theory needs complete rows."""

from dataclasses import dataclass, replace
from typing import Annotated, Any, Self

from causalshift.base.arrays import Floats
from causalshift.base.errors import InputError
from causalshift.base.labels import Label
from causalshift.data.dataset import Dataset
from causalshift.data.gaps import column_means, fill_gaps, without_rare_columns
from causalshift.data.matrix import Matrix
from causalshift.data.protocols import Model, Summary
from causalshift.data.schema import Columns
from causalshift.data.scikit import clone
from causalshift.data.wrapper import Wrapper
from causalshift.outcomes.regressor import Regressor


@dataclass(frozen=True)
class ImputedFit:
    """A fitted model, and the values that stand in its gaps."""

    columns: Columns
    rows: dict[Label, int]
    estimator: Model
    fill: Annotated[Floats, "p"]

    def is_sound(self) -> bool:
        """Whether the model inside has the same columns."""
        return self.estimator.columns_ == self.columns


class Imputed(Wrapper[ImputedFit], Regressor[ImputedFit]):
    """Fill each gap in X with its column's training mean, and fit a method that needs complete rows.

    A missing or new category counts as the training mixture of the categories. `compare` wraps the linear methods so.
    Filling by means weakens the slopes of columns that are often missing: boosted trees and the blend do better there.

    Parameters
    ----------
    estimator : a causalshift regressor

    Attributes
    ----------
    estimator_ : estimator
        The fit to the filled rows. Its own attributes, such as `coef_`, can be read from the wrapper too.

    Examples
    --------
    >>> model = Imputed(DRIG()).fit(X_with_gaps, y, environment=site)
    """

    _shares_attributes = True

    def __init__(self, estimator: Model) -> None:
        self.estimator = estimator

    def fit(self, X: Any, y: Any, *, environment: Any = None, sample_weight: Any = None) -> Self:
        """Learn the fill-ins from X (n, p), fit the estimator to y (n,) or (n, k), and return the wrapper."""
        return self._fit_inputs(X, y, environment=environment, sample_weight=sample_weight)

    def fit_dataset(self, data: Dataset) -> Self:
        """Fit to rows that are already checked, and return the wrapper."""
        if not isinstance(self.estimator, Regressor) or self.estimator.allows_missing():
            name = type(self.estimator).__name__
            raise InputError(f"Imputed wraps causalshift's methods that need complete rows. Use {name} by itself.")
        data.check_finite(gaps=True)
        X = without_rare_columns(data.X)
        fill = column_means(X, data.weights)
        return self.wrap(clone(self.estimator).fit_dataset(replace(data, X=fill_gaps(X, fill))), fill)

    def wrap(self, model: Model, fill: Floats) -> Self:
        """Take a model that is already fitted, with the values (p,) for its gaps, and return the wrapper."""
        self._record = ImputedFit(model.columns_, model.environments_, model, fill)
        return self

    @property
    def estimator_(self) -> Model:
        """The wrapped estimator, fitted to the filled rows."""
        return self._fitted.estimator

    def passed_on(self, X: Any) -> Matrix:
        """Return X (n, p) with its gaps filled, in the form that the wrapped estimator takes."""
        return fill_gaps(self._design(X), self._fitted.fill)

    def predict(self, X: Any) -> Floats:
        """Predict the mean (n,) or (n, k) for each row of X (n, p), which may have gaps."""
        return self.estimator_.predict(self.passed_on(X))

    def summary(self) -> Summary:
        """Return the wrapped model's summary, with the values that stand in for gaps."""
        own = super().summary()
        return own if own.equation is None else own.with_equation(replace(own.equation, fill=self._fitted.fill))

    def tuned_settings(self) -> dict[str, Any]:
        """Return what the wrapped model chose for itself, under the names that `set_params` takes."""
        return {f"estimator__{name}": value for name, value in self.estimator_.tuned_settings().items()}

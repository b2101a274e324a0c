"""Anchor regression and DRIG as scikit-learn estimators."""

from collections.abc import Iterable, Mapping
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from causalshift.data.arrays import Floats
from causalshift.data.dataset import Dataset, prepare
from causalshift.data.errors import InputError
from causalshift.data.labels import Label
from causalshift.data.partitions import Partitions
from causalshift.data.settings import check_choice, check_number, check_tunable
from causalshift.linear.fitting import LinearFit, Request, fit_data, fit_moments
from causalshift.linear.model import LinearModel
from causalshift.linear.moments import Moments, moments_of
from causalshift.linear.objective import Settings
from causalshift.linear.sandwich import standard_errors
from causalshift.selection.path import ModelPath, check_values
from causalshift.selection.rule import HeldOutRisks


class GammaModel(LinearModel[LinearFit]):
    """The settings and methods that the two estimators share."""

    __metadata_request__partial_fit = {"environment": True}  # noqa: RUF012
    _reads_parts = True
    _method: ClassVar[str]
    _pending: tuple[Moments, str]  # chunks that give no fit yet, and why

    def __init__(
        self,
        gamma: float | str = "auto",
        reference: Any = None,
        center: str = "pooled",
        weights: str | Mapping[Any, float] = "size",
        alpha: float = 0.0,
        l1_ratio: float = 0.0,
        fit_intercept: bool = True,
    ) -> None:
        self.gamma = gamma
        self.reference = reference
        self.center = center
        self.weights = weights
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _request(self) -> Request:
        check_choice("center", self.center, ("pooled", "reference"))
        if not isinstance(self.weights, Mapping):
            check_choice("weights, unless a mapping from label to weight,", self.weights, ("size", "equal"))
        alpha, ratio = check_number("alpha", self.alpha), check_number("l1_ratio", self.l1_ratio, 1)
        center = self.center if self.fit_intercept else "origin"
        settings = Settings(self._method, center, alpha * (1 - ratio), alpha * ratio)
        return Request(settings, check_tunable("gamma", self.gamma, infinite=True), self.reference, self.weights)

    def _keep(self, fit: LinearFit) -> Self:
        self._record = fit
        self.__dict__.pop("_pending", None)
        return self

    def _fit(self, data: Dataset | Partitions) -> Self:
        return self._keep(fit_data(data, self._request()))

    def fit_moments(self, moments: Moments) -> Self:
        """Fit from `Moments` in place of rows."""
        return self._keep(fit_moments(moments, self._request()))

    def _partial_fit(self, data: Dataset | Partitions) -> Self:
        request, moments = self._request(), moments_of(data)
        if "_pending" in vars(self) or self.__sklearn_is_fitted__():
            moments = self.moments_ + moments
        try:
            return self._keep(fit_moments(moments, request))
        except InputError as error:
            # A sorted file starts with one environment. Later chunks may mend this; until then, no predictions.
            self.__dict__.pop("_record", None)
            self._pending = moments, str(error)
            return self

    def _why_unfitted(self) -> str:
        if "_pending" in vars(self):
            return f"The chunks so far give no fit: {self._pending[1]}"
        return super()._why_unfitted()

    @property
    def moments_(self) -> Moments:
        """The moments of all rows seen."""
        return self._pending[0] if "_pending" in vars(self) else super().moments_

    @property
    def gamma_(self) -> float:
        """The γ in use."""
        return self._fitted.gamma

    @property
    def gamma_max_(self) -> float:
        """The γ from which the objective has no minimiser; infinite for anchor regression."""
        return self._fitted.solver.spectrum.gamma_max

    @property
    def reference_(self) -> Label | None:
        """The reference's label, or None where none was named or needed."""
        fit = self._fitted
        return None if fit.reference is None else list(fit.rows)[fit.reference]

    @property
    def held_out_(self) -> HeldOutRisks | None:
        """The risks that "auto" chose by; `.summary()` gives a table."""
        return self._fitted.held_out

    def path(self, values: Iterable[float]) -> ModelPath[Self]:
        """The fitted model at each γ, without another pass over the rows."""
        gammas = check_values("gamma", values, infinite=True)
        return ModelPath(gammas, (self._with(self._fitted.at(gamma), gamma=gamma) for gamma in gammas))

    def worst_case_risk(self, gamma: float | None = None) -> float | Floats:
        """The largest mean squared error of this fit over shifts of strength γ, by default its own.

        It is a plug-in value: the sampling error of the training moments is not included.
        """
        fit = self._fitted
        gamma = fit.gamma if gamma is None else check_number("gamma", gamma, infinite=True)
        risk = fit.solver.worst_case_risk(gamma, fit.reduced)
        return float(risk[0]) if self.columns_.flat else risk

    def standard_errors(
        self, X: Any, y: Any, *, environment: Any = None, sample_weight: Any = None, anchors: Any = None
    ) -> pd.Series | pd.DataFrame:
        """Heteroskedasticity-robust errors of the coefficients and, last, the intercept.

        Pass the training data again. γ and the reference are taken as fixed. With several responses the
        result has one column for each.
        """
        data = prepare(X, y, environment, sample_weight, anchors, self.columns_)
        errors: np.ndarray = standard_errors(self._fitted, data, size_weights=self.weights == "size")
        table = pd.DataFrame(errors, [*self.coef_names_, "intercept"], list(self.columns_.responses.names))
        return table.iloc[:, 0].rename("standard_error") if self.columns_.flat else table


class AnchorRegression(GammaModel):
    """Least squares that withstands shifts in mean (Rothenhäusler, Meinshausen, Bühlmann and Peters 2021).

    Minimises the mean squared residual plus (γ − 1) times the part of it that the anchors explain.

    Parameters
    ----------
    gamma : "auto" or a number from 0 to infinity
        How many times stronger, in variance, than the training shifts a shift may be. 0 partials the
        anchors out, 1 is least squares and infinity is two-stage least squares. "auto" chooses by
        held-out environments.
    reference : label, optional
        The unshifted environment. It is never held out, and gives the centre if `center="reference"`.
    center : "pooled" or "reference"
        The mean that the fitted line passes through.
    weights : "size", "equal" or a mapping from label to weight
    alpha, l1_ratio : float
        Elastic net: α(ρ‖b‖₁ + (1 − ρ)‖b‖²/2) is added to half the objective, as in scikit-learn.
    fit_intercept : bool
    """

    _method = "anchor"

    def fit(self, X: Any, y: Any, *, environment: Any = None, sample_weight: Any = None, anchors: Any = None) -> Self:
        """Fit to X (n, p) and y (n,) or (n, k), with labels (n,), numeric anchors (n, q), or both."""
        return self._fit(self._prepared(X, y, environment, sample_weight, anchors))

    def partial_fit(
        self, X: Any, y: Any, *, environment: Any = None, sample_weight: Any = None, anchors: Any = None
    ) -> Self:
        """Add a chunk of rows. The result is that of `fit` on all rows so far."""
        return self._partial_fit(self._prepared(X, y, environment, sample_weight, anchors))


class DRIG(GammaModel):
    """Least squares that withstands shifts in mean and variance (Shen, Bühlmann and Taeb, arXiv:2307.10299).

    Minimises R₀ + γ Σ wₑ(Rₑ − R₀), where Rₑ is the risk in environment e and 0 is the reference.

    Parameters
    ----------
    gamma : "auto" or a number from 0 to `gamma_max_`
        How many times stronger, in variance, than the training shifts a shift may be. 0 gives the
        reference's slopes and 1 is least squares. "auto" chooses by held-out environments.
    reference : label, optional
        The unshifted environment; by default the one in which X varies least.
    center, weights, alpha, l1_ratio, fit_intercept
        As in `AnchorRegression`.
    """

    _method = "drig"

    def fit(self, X: Any, y: Any, *, environment: Any = None, sample_weight: Any = None) -> Self:
        """Fit to X (n, p) and y (n,) or (n, k), with one environment label for each row."""
        return self._fit(self._prepared(X, y, environment, sample_weight))

    def partial_fit(self, X: Any, y: Any, *, environment: Any = None, sample_weight: Any = None) -> Self:
        """Add a chunk of rows. The result is that of `fit` on all rows so far."""
        return self._partial_fit(self._prepared(X, y, environment, sample_weight))

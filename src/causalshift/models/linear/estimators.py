"""Anchor regression and DRIG as scikit-learn estimators."""

from collections.abc import Iterable, Mapping
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from causalshift.base.arrays import Floats
from causalshift.base.errors import InputError
from causalshift.base.labels import Label
from causalshift.base.settings import check_choice, check_number, check_tunable
from causalshift.data.dataset import Dataset, prepare
from causalshift.data.partitions import Partitions, prepare_parts
from causalshift.data.protocols import Fact
from causalshift.models.linear.alpha import with_alpha
from causalshift.models.linear.fitting import LinearFit, Request, fit_data, fit_moments
from causalshift.models.linear.model import LinearModel
from causalshift.models.linear.moments import Moments, check_no_instruments, moments_of
from causalshift.models.linear.objective import Settings
from causalshift.models.linear.reference import reference_fact
from causalshift.models.linear.sandwich import standard_errors
from causalshift.models.linear.tuning import GAMMAS, gamma_fact
from causalshift.validation.path import ModelPath, check_values
from causalshift.validation.rule import HeldOutRisks


class GammaModel(LinearModel[LinearFit]):
    """The settings and methods that the two estimators share."""

    __metadata_request__partial_fit = {"environment": True}  # noqa: RUF012
    _method: ClassVar[str]
    _pending: tuple[Moments, str]  # chunks that give no fit yet, and why

    def __init__(
        self,
        gamma: float | str = "auto",
        reference: Any = None,
        center: str = "pooled",
        weights: str | Mapping[Any, float] = "size",
        alpha: float | str = 0.0,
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
        alpha, ratio = check_tunable("alpha", self.alpha), check_number("l1_ratio", self.l1_ratio, 1)
        gamma = check_tunable("gamma", self.gamma, infinite=True)
        center = self.center if self.fit_intercept else "origin"
        settings = with_alpha(Settings(self._method, center, 1 - ratio, ratio), 1 if alpha is None else alpha)
        return Request(settings, gamma, self.reference, self.weights, auto_alpha=alpha is None)

    def _keep(self, fit: LinearFit) -> Self:
        self._record = fit
        self.__dict__.pop("_pending", None)
        return self

    def fit_dataset(self, data: Dataset) -> Self:
        """Fit to rows that are already checked, and return the estimator."""
        return self._keep(fit_data(data, self._request()))

    def fit_partitions(self, parts: Partitions) -> Self:
        """Fit to Dask partitions, which stay on their workers, and return the estimator."""
        request = self._request()
        return self._keep(fit_moments(moments_of(parts), request))

    def fit_moments(self, moments: Moments) -> Self:
        """Fit from `Moments` in place of rows, and return the estimator."""
        check_no_instruments(moments)
        return self._keep(fit_moments(moments, self._request()))

    def _partial_fit(self, X: Any, y: Any, **others: Any) -> Self:
        request = self._request()
        moments = moments_of(prepare_parts(X, y, outcome=self.outcome_, **others))
        if "_pending" in vars(self):
            moments = self._pending[0] + moments
        elif self.__sklearn_is_fitted__():
            statistics = self.training_statistics()
            if statistics.moments is None:
                raise InputError(statistics.why_no_moments)
            moments = statistics.moments + moments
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
    def alpha_(self) -> float:
        """The strength of the penalty in use."""
        return self._fitted.settings.ridge + self._fitted.settings.lasso

    @property
    def gamma_max_(self) -> float:
        """The γ from which the objective has no minimiser; infinite for anchor regression."""
        return self._fitted.gamma_max

    @property
    def reference_(self) -> Label | None:
        """The reference's label, or None where none was named or needed."""
        return self._fitted.reference

    @property
    def held_out_(self) -> HeldOutRisks | None:
        """The risks that "auto" chose by; `.summary()` gives a table."""
        return self._fitted.held_out

    def tuned_settings(self) -> dict[str, Any]:
        """Return γ, alpha and the reference in use, by name."""
        return {"gamma": self.gamma_, "alpha": self.alpha_, "reference": self.reference_}

    def kept_in_training(self) -> list[Label]:
        """Return the reference's label, if the fit has one."""
        return [] if self.reference_ is None else [self.reference_]

    def path(self, values: Iterable[float]) -> ModelPath[Self]:
        """Give the fitted model at each γ, without another pass over the rows.

        A loaded model has a path only if it was saved with `statistics=True`.

        Parameters
        ----------
        values : iterable of v numbers

        Returns
        -------
        ModelPath
            A sequence of v fitted models, with `.values`, `.coefs` and `.intercepts`.
        """
        gammas = check_values("gamma", values, infinite=True)
        alpha = self.alpha_ if self.alpha == "auto" else self.alpha
        models = [self._with(self._fitted.at(gamma), gamma=gamma, alpha=alpha) for gamma in gammas]
        coefs = np.array([model.coef_ for model in models])
        return ModelPath(gammas, models, coefs, np.array([model.intercept_ for model in models]))

    def path_grid(self) -> Floats:
        """Return the values of γ that "auto" tries, as far as they lie clearly below `gamma_max_`."""
        return GAMMAS[0.99 * self.gamma_max_ > GAMMAS]

    def worst_case_risk(self, gamma: float | None = None) -> float | Floats:
        """Compute the largest mean squared error of this fit over shifts of strength γ.

        It is a plug-in value: the sampling error of the training moments is not included.

        Parameters
        ----------
        gamma : float, optional
            By default the model's own.

        Returns
        -------
        float, or ndarray of shape (k,) if y was 2-D
        """
        gamma = self.gamma_ if gamma is None else check_number("gamma", gamma, infinite=True)
        risk = self._fitted.guarantee.worst_case_risk(gamma)
        return float(risk[0]) if self.columns_.flat else risk

    def standard_errors(
        self, X: Any, y: Any, *, environment: Any = None, sample_weight: Any = None, anchors: Any = None
    ) -> pd.Series | pd.DataFrame:
        """Compute heteroskedasticity-robust errors of the coefficients, taking γ and the reference as fixed.

        Parameters
        ----------
        X, y, environment, sample_weight, anchors
            The training data again, as they were given to `fit`.

        Returns
        -------
        Series of shape (p + 1,), or DataFrame of shape (p + 1, k) if y was 2-D
            The intercept's error is last. A coefficient that the data do not determine has NaN.
        """
        others = {"environment": environment, "sample_weight": sample_weight, "anchors": anchors}
        data = prepare(X, y, outcome=self.outcome_, known=self.columns_, **others)
        errors = standard_errors(self._fitted, data, self._request())
        table = pd.DataFrame(errors, [*self.coef_names_, "intercept"], list(self.columns_.responses.names))
        return table.iloc[:, 0].rename("standard_error") if self.columns_.flat else table

    def _facts(self) -> dict[str, Fact]:
        untuned = self.gamma == "auto" and self.held_out_ is None
        facts = {
            "gamma": gamma_fact(self.gamma_, untuned=untuned),
            "gamma_max": Fact(self.gamma_max_, "no limit" if np.isinf(self.gamma_max_) else "γ must stay below this"),
            **reference_fact(self.reference_),
        }
        if self._fitted.untuned_alpha:
            facts["alpha"] = Fact(self.alpha_, "the weakest penalty, as tuning takes 3 environments or the rows")
        elif self.alpha_:
            facts["alpha"] = Fact(self.alpha_, "the strength of the penalty on the coefficients")
        return facts


class AnchorRegression(GammaModel):
    """Fit least squares that withstands shifts in mean (Rothenhäusler, Meinshausen, Bühlmann and Peters 2021).

    It minimises the mean squared residual plus (γ − 1) times the part of it that the anchors explain.

    Parameters
    ----------
    gamma : "auto" or a number from 0 to infinity
        How many times stronger, in variance, than the training shifts a shift may be. 0 partials the
        anchors out, 1 is least squares and infinity is two-stage least squares, which is refused unless
        every direction of X is shifted. "auto" chooses by held-out environments, or is 1 with under three.
    reference : label, optional
        The unshifted environment. It is never held out, and gives the centre if `center="reference"`.
    center : "pooled" or "reference"
        The mean that the fitted line passes through.
    weights : "size", "equal" or a mapping from label to weight
        How much each environment counts.
    alpha : "auto" or a number
        Elastic net: α(ρ‖b‖₁ + (1 − ρ)‖b‖²/2) is added to half the objective, as in scikit-learn.
        "auto" holds out environments or, of too few, rows: at the given γ, or at γ = 1 before γ is chosen.
    l1_ratio : float
        The lasso's share ρ.
    fit_intercept : bool
        False takes the line through the origin.

    Attributes
    ----------
    coef_ : ndarray of shape (p,), or (k, p) if y was 2-D
    intercept_ : float, or ndarray of shape (k,)
    gamma_, alpha_ : float
        The γ and the α in use.
    held_out_ : HeldOutRisks or None
        The risks that "auto" chose by.
    reference_ : label or None
    moments_ : Moments

    Examples
    --------
    >>> model = AnchorRegression(gamma=5).fit(X, y, environment=site)
    >>> model.path([1, 5, 25]).coefs
    """

    _method = "anchor"

    def fit(self, X: Any, y: Any, *, environment: Any = None, sample_weight: Any = None, anchors: Any = None) -> Self:
        """Fit the model to rows with environments, anchors, or both.

        Parameters
        ----------
        X : array, sparse matrix, frame or Dask collection of shape (n, p)
        y : array, series or frame of shape (n,) or (n, k)
        environment : labels of shape (n,), optional
        sample_weight : array of shape (n,), optional
        anchors : array or frame of shape (n, q), optional
            Numeric or categorical variables along which shifts are expected.

        Returns
        -------
        self
        """
        return self._fit_inputs(X, y, environment=environment, sample_weight=sample_weight, anchors=anchors)

    def partial_fit(
        self, X: Any, y: Any, *, environment: Any = None, sample_weight: Any = None, anchors: Any = None
    ) -> Self:
        """Add a chunk of rows, given as to `fit`, and return the estimator as `fit` would leave it on all so far.

        A loaded model can go on only if it was saved with `statistics=True`.
        """
        return self._partial_fit(X, y, environment=environment, sample_weight=sample_weight, anchors=anchors)


class DRIG(GammaModel):
    """Fit least squares that withstands shifts in mean and variance (Shen, Bühlmann and Taeb, arXiv:2307.10299).

    It minimises R₀ + γ Σ wₑ(Rₑ − R₀), where Rₑ is the risk in environment e and 0 is the reference.

    Parameters
    ----------
    gamma : "auto" or a number from 0 to `gamma_max_`
        How many times stronger, in variance, than the training shifts a shift may be. 0 gives the
        reference's slopes and 1 is least squares. "auto" chooses by held-out environments.
    reference : label, optional
        The unshifted environment; by default the one in which X varies least, allowing for sampling noise.
    center, weights, alpha, l1_ratio, fit_intercept
        As in `AnchorRegression`.

    Attributes
    ----------
    coef_, intercept_, gamma_, alpha_, held_out_, moments_
        As in `AnchorRegression`.
    gamma_max_ : float
        The γ from which the objective has no minimiser.
    reference_ : label

    Examples
    --------
    >>> model = DRIG(gamma=5, reference="control").fit(X, y, environment=knockdown)
    >>> model.worst_case_risk()
    """

    _method = "drig"

    def fit(self, X: Any, y: Any, *, environment: Any = None, sample_weight: Any = None) -> Self:
        """Fit the model to rows from two or more environments.

        Parameters
        ----------
        X : array, sparse matrix, frame or Dask collection of shape (n, p)
        y : array, series or frame of shape (n,) or (n, k)
        environment : labels of shape (n,)
        sample_weight : array of shape (n,), optional

        Returns
        -------
        self
        """
        return self._fit_inputs(X, y, environment=environment, sample_weight=sample_weight)

    def partial_fit(self, X: Any, y: Any, *, environment: Any = None, sample_weight: Any = None) -> Self:
        """Add a chunk of rows, given as to `fit`, and return the estimator as `fit` would leave it on all so far.

        A loaded model can go on only if it was saved with `statistics=True`.
        """
        return self._partial_fit(X, y, environment=environment, sample_weight=sample_weight)

"""Generalised linear models with the anchor penalty, as scikit-learn estimators."""

import math
from collections.abc import Iterable
from typing import Any, Self

import numpy as np

from causalshift.base.arrays import Floats
from causalshift.base.errors import InputError
from causalshift.base.settings import check_tunable
from causalshift.data.dataset import Dataset
from causalshift.data.equation import Equation
from causalshift.data.estimator import OVERFLOW
from causalshift.data.inventory import Parts
from causalshift.data.partitions import Partitions, Whole
from causalshift.data.protocols import Fact, Outcome, Summary
from causalshift.models.glm.fitting import GlmFit, fit_glm
from causalshift.models.linear.statistics import DiagnosableModel
from causalshift.models.linear.tuning import GAMMAS, gamma_fact
from causalshift.outcomes.choice import numeric_outcome
from causalshift.outcomes.classes import event_of
from causalshift.outcomes.classifier import Classifier
from causalshift.outcomes.counts import COUNTS
from causalshift.outcomes.regressor import Regressor
from causalshift.validation.path import ModelPath, check_values
from causalshift.validation.rule import HeldOutRisks


class AnchorGlm(DiagnosableModel[GlmFit]):
    """The settings and methods that the estimators share."""

    def __init__(self, gamma: float | str = "auto", alpha: float | str = "auto") -> None:
        self.gamma = gamma
        self.alpha = alpha

    def fit_dataset(self, data: Dataset) -> Self:
        """Fit to rows that are already checked, and return the estimator."""
        return self._fit_parts(Whole(data))

    def fit_partitions(self, parts: Partitions) -> Self:
        """Fit to Dask partitions, of which only a bounded sample leaves the workers, and return the estimator."""
        return self._fit_parts(parts)

    def _fit_parts(self, parts: Parts) -> Self:
        self._record = fit_glm(parts, self.outcome_, check_gamma(self.gamma), check_tunable("alpha", self.alpha))
        return self

    def predict_mean(self, X: Any) -> Floats:
        """Predict the mean (n, k) for each row of X (n, p): probabilities, or a count for an exposure of 1."""
        line, design = self._fitted.line, self._design(X)
        scores = line.scores(design)
        finite = np.isfinite(scores).all()
        if not (finite and line.coef.any(axis=1).all()):  # BLAS may skip a zero coefficient, and an infinity with it
            design.check_finite(self.coef_names_, gaps=True)
        if not finite:
            raise InputError(OVERFLOW)
        return self.outcome_.inverse_link(scores)

    @property
    def coef_(self) -> Floats:
        """The slopes (s, p) of the s raw scores, in the units of X. `coef_names_` names the p."""
        return self._fitted.line.coef.T

    @property
    def intercept_(self) -> float | Floats:
        """The intercept (s,) of each raw score."""
        return self._fitted.line.intercept

    @property
    def gamma_(self) -> float:
        """The γ in use."""
        return self._fitted.gamma

    @property
    def alpha_(self) -> float:
        """The ridge α in use."""
        return self._fitted.alpha

    @property
    def held_out_(self) -> HeldOutRisks | None:
        """The losses that gamma="auto" chose by; `.summary()` gives a table."""
        return self._fitted.held_out

    def tuned_settings(self) -> dict[str, Any]:
        """Return γ and α in use, by name."""
        return {"gamma": self.gamma_, "alpha": self.alpha_}

    def path(self, values: Iterable[float]) -> ModelPath[Self]:
        """Give the fitted model at each γ, with the same α. Each fit starts from its neighbour's.

        It reads the training rows again, so they must be unchanged, and a loaded or unpickled model has no path.

        Parameters
        ----------
        values : iterable of v numbers

        Returns
        -------
        ModelPath
            A sequence of v fitted models, with `.values`, `.coefs` and `.intercepts`.
        """
        gammas = check_values("gamma", values, infinite=True)
        check_gamma(max(gammas))
        models = [self._with(fit, gamma=fit.gamma, alpha=fit.alpha) for fit in self._fitted.along(gammas)]
        coefs = np.array([model.coef_ for model in models])
        return ModelPath(gammas, models, coefs, np.array([model.intercept_ for model in models]))

    def path_grid(self) -> Floats:
        """Return values of γ from 0 to 100 or, if this fit has no path, its own γ."""
        return GAMMAS.copy() if self._fitted.has_path else np.array([self.gamma_])

    def summary(self) -> Summary:
        """Return the fit in words and numbers, with its table of coefficients on the scale of the link."""
        return super().summary().with_estimates(self._equation(), flat=len(self._fitted.line.intercept) == 1)

    def _equation(self) -> Equation:
        line = self._fitted.line
        coef = np.vstack([line.intercept, line.coef])
        responses, ratio = self.columns_.responses, self.outcome_.words.ratio
        reference = 1 - event_of(responses) if len(responses.classes) == 2 else 0
        return Equation(self.columns_, coef, (self._from_score(),), ratio, line.fill, reference_class=reference)

    def _from_score(self) -> str:
        """How a raw score becomes a prediction, as a sentence."""
        responses = self.columns_.responses
        if len(responses.classes) == 2:
            return f"The probability of {responses.term_names[event_of(responses)]} is 1 / (1 + exp(-score))."
        if responses.classes:
            return (
                f"The reference class, {responses.term_names[0]}, has the score 0. A class's probability is "
                "exp(score), divided by the sum of that over all classes."
            )
        mean = "exp(score)" if self.outcome_.words.ratio else "the inverse link of the score"
        return f"The prediction is {mean}{'' if self.columns_.exposure is None else ', times the exposure'}."

    def _facts(self) -> dict[str, Fact]:
        gamma = gamma_fact(self.gamma_, untuned=self.gamma == "auto" and self.held_out_ is None)
        return {"gamma": gamma, "alpha": Fact(self.alpha_, "the ridge on the coefficients of the standardised columns")}


def check_gamma(setting: float | str) -> float | None:
    """A finite γ, or None for "auto"."""
    if (gamma := check_tunable("gamma", setting, infinite=True)) == math.inf:
        raise InputError(
            "gamma must be finite for classes, counts and times, where no formula gives the limit. "
            "Use a large value, such as 100."
        )
    return gamma


class AnchorClassifier(AnchorGlm, Classifier[GlmFit]):
    """Fit logistic or softmax regression that withstands shifts between environments.

    It minimises L + (γ − 1)(L − L₀) + (α/2)‖b‖². L is the mean log loss, and L₀ is what is left of it once each
    environment has its own intercepts and the anchors their own slopes. X may have gaps and new categories.

    Parameters
    ----------
    gamma : "auto" or a finite number, at least 0
        How many times stronger than the training shifts a shift may be. 0 gives the slopes within environments, and
        1 is the pooled fit. "auto" chooses by held-out environments, and is 1 with fewer than three.
    alpha : "auto" or a number, at least 0
        The ridge on the coefficients b of the standardised columns. "auto" minimises the held-out log loss.

    Attributes
    ----------
    classes_ : ndarray of shape (K,)
    coef_ : ndarray of shape (1, p) for two classes, and otherwise (K, p)
        The slopes of the log odds of the second class, or of each class's score. The latter add up to 0.
    intercept_ : ndarray of shape (1,) or (K,)
    gamma_, alpha_ : float
        The values in use.
    held_out_ : HeldOutRisks or None
        The losses that gamma="auto" chose by.

    Examples
    --------
    >>> model = AnchorClassifier(gamma=5).fit(X, diagnosis, environment=hospital)
    >>> model.predict_proba(X_new)
    """

    def fit(self, X: Any, y: Any, *, environment: Any = None, sample_weight: Any = None, anchors: Any = None) -> Self:
        """Fit the model to rows with environments, anchors, or both.

        Parameters
        ----------
        X : array, sparse matrix, frame or Dask collection of shape (n, p)
        y : text, booleans or codes of shape (n,)
        environment : labels of shape (n,), optional
        sample_weight : array of shape (n,), optional
        anchors : array or frame of shape (n, q), optional
            Numeric or categorical variables along which shifts are expected.

        Returns
        -------
        self
        """
        return self._fit_inputs(X, y, environment=environment, sample_weight=sample_weight, anchors=anchors)


class AnchorGlmRegressor(AnchorGlm, Regressor[GlmFit]):
    """Fit the generalised linear model of an outcome, so that it withstands shifts between environments.

    It minimises the objective of `AnchorClassifier`, with half the outcome's mean deviance as L.

    Parameters
    ----------
    gamma, alpha : "auto" or a finite number, at least 0
        As in `AnchorClassifier`.
    outcome : str, default "count"
        The name of any outcome that is a number with a link.
    """

    def __init__(self, gamma: float | str = "auto", alpha: float | str = "auto", outcome: str = "count") -> None:
        super().__init__(gamma, alpha)
        self.outcome = outcome

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self.outcome_.support[0] >= 0
        return tags

    @property
    def outcome_(self) -> Outcome:
        """The kind of response."""
        outcome = numeric_outcome(self.outcome)
        if outcome.quadratic:
            raise InputError(f"The outcome {self.outcome!r} has no link. Use AnchorRegression.")
        return outcome

    @property
    def coef_(self) -> Floats:
        """The slopes (p,) on the scale of the link, in the units of X. `coef_names_` names the p."""
        return self._fitted.line.coef[:, 0]

    @property
    def intercept_(self) -> float:
        """The raw score where X is 0 and the exposure 1."""
        return float(self._fitted.line.intercept[0])

    def fit(
        self,
        X: Any,
        y: Any,
        *,
        environment: Any = None,
        sample_weight: Any = None,
        anchors: Any = None,
        exposure: Any = None,
    ) -> Self:
        """Fit the model to rows with environments, anchors, or both.

        Parameters
        ----------
        X : array, sparse matrix, frame or Dask collection of shape (n, p)
        y : array or series of shape (n,)
            Counts need not be whole.
        environment : labels of shape (n,), optional
        sample_weight : array of shape (n,), optional
        anchors : array or frame of shape (n, q), optional
            Numeric or categorical variables along which shifts are expected.
        exposure : positive array of shape (n,), optional
            The time, area or population over which each row was counted.

        Returns
        -------
        self
        """
        others = {"environment": environment, "sample_weight": sample_weight, "anchors": anchors}
        return self._fit_inputs(X, y, exposure=exposure, **others)

    def predict(self, X: Any, exposure: Any = None) -> Floats:
        """Predict the mean of y in each row.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n, p)
        exposure : positive number or array of shape (n,), optional
            By default 1, which gives a rate.

        Returns
        -------
        ndarray of shape (n,), or (n, 1) if y was 2-D
        """
        return self._at_exposure(self.predict_mean(X), exposure)


class AnchorPoisson(AnchorGlmRegressor):
    """Fit Poisson regression that withstands shifts between environments.

    It minimises the objective of `AnchorClassifier`, with half the mean Poisson deviance as L. The mean count is
    exposure · exp(X @ coef_ + intercept_). X may have gaps and new categories.

    Parameters
    ----------
    gamma, alpha : "auto" or a finite number, at least 0
        As in `AnchorClassifier`.

    Attributes
    ----------
    coef_ : ndarray of shape (p,)
    intercept_ : float
    gamma_, alpha_, held_out_
        As in `AnchorClassifier`.

    Examples
    --------
    >>> model = AnchorPoisson(gamma=5).fit(X, claims, environment=region, exposure=years)
    >>> model.predict(X_new, exposure=years_new)
    """

    outcome = COUNTS.name

    def __init__(self, gamma: float | str = "auto", alpha: float | str = "auto") -> None:
        self.gamma = gamma
        self.alpha = alpha

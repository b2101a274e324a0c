"""What linear and neural IPP share as estimators."""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, Protocol, Self, TypeVar

import numpy as np
import pandas as pd

from causalshift.base.arrays import Floats
from causalshift.base.errors import InputError
from causalshift.base.settings import check_tunable
from causalshift.data.dataset import Dataset, prepare
from causalshift.data.protocols import Fact, Summary
from causalshift.models.ipp.invariance import SIGNIFICANCE, Invariance
from causalshift.models.linear.statistics import DiagnosableRegressor, RecordWithStatistics
from causalshift.validation.hold_out import TOO_FEW
from causalshift.validation.path import ModelPath, check_values
from causalshift.validation.rule import HeldOutRisks


class InvariantRecord(RecordWithStatistics, Protocol):
    """The result of a fit at one λ."""

    @property
    def invariance(self) -> Invariance:
        """How equal its training risks are."""


R = TypeVar("R", bound=InvariantRecord)
Training = TypeVar("Training")  # the training rows, in the form that the method's solver works on
M = TypeVar("M", bound="InvariantModel[Any, Any]", covariant=True)


@dataclass(frozen=True)
class PathPoint(Generic[R]):
    """The fit at one λ, with the slopes (p, 1) and the intercept (1,) that the path reports for it."""

    fit: R
    coef: Floats
    intercept: Floats


class PenaltyPath(ModelPath[M]):
    """One fitted IPP model for each of v values of λ, in the order given.

    Attributes
    ----------
    values : ndarray of shape (v,)
    coefs : ndarray of shape (v, p), or (v, 1, p) if y was 2-D
        The slopes of the mean. For `NeuralIPP` they are those of the least-squares line through each model's
        predicted means, on the sample of training rows that it is scored on.
    intercepts : ndarray of shape (v,), or (v, 1) if y was 2-D
    risks : DataFrame of shape (v, environments)
    p_values : ndarray of shape (v,)
    """

    @property
    def risks(self) -> pd.DataFrame:
        """The mean training scores, with one row for each λ and one column for each environment."""
        return pd.DataFrame([model.risks_ for model in self], pd.Index(self.values, name="penalty"))

    @property
    def p_values(self) -> Floats:
        """The p-value of Welch's test of equal risks at each λ (v,)."""
        return np.array([model.p_value_ for model in self])


class InvariantModel(DiagnosableRegressor[R], Generic[R, Training]):
    """A model that minimises meanₑ Rₑ + λ·varₑ Rₑ. It holds its prepared rows for `path`, in memory only."""

    penalty: float | str
    _training: Training | None = None

    @abstractmethod
    def _prepare(self, data: Dataset) -> Training:
        """Check the settings, and do the work that all values of λ share."""

    @abstractmethod
    def _fit_at(self, training: Training, penalty: float) -> R:
        """The fit at one λ."""

    @abstractmethod
    def _fit_auto(self, training: Training) -> R:
        """The fit at the λ that "auto" chooses."""

    @abstractmethod
    def _fit_path(self, training: Training, rising: Sequence[float]) -> list[PathPoint[R]]:
        """The fit at each of some distinct values of λ, in rising order."""

    def _prepare_inputs(self, X: Any, y: Any, **others: Any) -> Training:
        """`_prepare`, from the user's arguments."""
        return self._prepare(prepare(X, y, outcome=self.outcome_, **others))

    def fit(self, X: Any, y: Any, *, environment: Any = None, sample_weight: Any = None) -> Self:
        """Fit the predictive distribution to rows from several environments.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n, p)
            A frame's text and categorical columns count as categories.
        y : array or series of shape (n,)
        environment : array or series of shape (n,)
            The label of each row's environment. There must be at least two.
        sample_weight : array of shape (n,), optional
            The weight of each row within its environment. Environments always count equally.

        Returns
        -------
        self
        """
        return self._fit_inputs(X, y, environment=environment, sample_weight=sample_weight)

    def fit_dataset(self, data: Dataset) -> Self:
        """Fit to rows that are already checked, and return the estimator."""
        penalty = check_tunable("penalty", self.penalty)
        return self._fit_prepared(self._prepare(data), penalty)

    def _fit_prepared(self, training: Training, penalty: float | None) -> Self:
        self._record = self._fit_auto(training) if penalty is None else self._fit_at(training, penalty)
        self._training = training
        return self

    def path(
        self,
        values: Iterable[float],
        X: Any = None,
        y: Any = None,
        *,
        environment: Any = None,
        sample_weight: Any = None,
    ) -> PenaltyPath[Self]:
        """Fit the model at each of several values of λ, starting each fit from the one below it.

        Parameters
        ----------
        values : sequence of float
            The values of λ, in any order.
        X, y, environment, sample_weight : optional
            The training rows, as for `fit`. By default they are the rows that `fit` was given. A model that was
            saved or pickled has none, so pass them here.

        Returns
        -------
        PenaltyPath
            A sequence of fitted models, with `.values`, `.coefs`, `.intercepts`, `.risks` and `.p_values`.

        Examples
        --------
        >>> path = model.path([0, 1, 10])
        >>> path.p_values, path[2].predict(X)
        """
        penalties = check_values("penalty", values)
        if X is not None:
            training = self._prepare_inputs(X, y, environment=environment, sample_weight=sample_weight)
        elif self._training is not None:
            training = self._training
        else:
            raise InputError(
                "This model does not hold its training rows, as it is not fitted, or was saved or pickled. "
                "Pass them: path(values, X, y, environment=...)."
            )
        rising = sorted(set(penalties))
        points = dict(zip(rising, self._fit_path(training, rising), strict=True))
        models = [self._with(points[value].fit, penalty=value, _training=training) for value in penalties]
        coefs = np.array([points[value].coef.T for value in penalties])
        intercepts = np.array([points[value].intercept for value in penalties])
        if models[0].columns_.flat:
            coefs, intercepts = coefs[:, 0], intercepts[:, 0]
        return PenaltyPath(penalties, models, coefs, intercepts)

    def tuned_settings(self) -> dict[str, Any]:
        """Return the λ in use, as `{"penalty": λ}`, so that a refit does not choose it again."""
        return {"penalty": self.penalty_}

    def summary(self) -> Summary:
        """Return the fit in words and numbers, with the risk in each training environment."""
        summary = super().summary()
        return replace(summary, details=summary.details | {"risks": self.risks_.to_dict()})

    def _facts(self) -> dict[str, Fact]:
        meaning = "the weight on equal loss in all environments; 0 is the pooled fit"
        if self.penalty == "auto" and self.held_out_ is None and not (self.penalty_ or self.p_value_ > SIGNIFICANCE):
            meaning = f"no value makes the losses equal; {TOO_FEW}"
        return {
            "penalty": Fact(self.penalty_, meaning),
            "objective": Fact(self.objective_, "mean loss plus the penalty"),
            "p_value": Fact(self.p_value_, "Welch's test of equal loss in training; the penalty raises it by design"),
        }

    def __getstate__(self) -> dict[str, Any]:
        """Leave the prepared rows out of a pickle."""
        return {name: value for name, value in super().__getstate__().items() if name != "_training"}

    @property
    def penalty_(self) -> float:
        """The λ in use."""
        return self._fitted.invariance.penalty

    @property
    def objective_(self) -> float:
        """The value of meanₑ Rₑ + λ·varₑ Rₑ at the fit."""
        return self._fitted.invariance.objective

    @property
    def risks_(self) -> pd.Series:
        """The mean score in each training environment, by label."""
        labels = pd.Index(self.environments_, name="environment")
        return pd.Series(self._fitted.invariance.risks, labels, name="risk")

    @property
    def p_value_(self) -> float:
        """The p-value of Welch's test that all training environments have the same risk."""
        return self._fitted.invariance.p_value

    @property
    def held_out_(self) -> HeldOutRisks | None:
        """The held-out risks that "auto" chose by, if Welch's test rejected at every λ; otherwise None."""
        return self._fitted.invariance.held_out

"""What linear and neural IPP share as estimators."""

from abc import abstractmethod
from collections.abc import Iterable
from typing import Any, Self, TypeVar

import numpy as np
import pandas as pd

from causalshift.data.arrays import Floats
from causalshift.data.dataset import Dataset
from causalshift.data.errors import InputError
from causalshift.data.estimator import Estimator, Record
from causalshift.data.settings import check_tunable
from causalshift.probabilistic.invariance import Invariance
from causalshift.selection.path import ModelPath, check_values
from causalshift.selection.rule import HeldOutRisks

M = TypeVar("M")
R = TypeVar("R", bound=Record)


class PenaltyPath(ModelPath[M]):
    @property
    def risks(self) -> pd.DataFrame:
        """One row for each λ and one column for each environment."""
        return pd.DataFrame([model.risks_ for model in self._models], pd.Index(self.values, name="penalty"))

    @property
    def p_values(self) -> Floats:
        return np.array([model.p_value_ for model in self._models])


class InvariantModel(Estimator[R]):
    penalty: float | str
    _training: Any  # the prepared rows, for `path`

    @abstractmethod
    def _prepare(self, data: Dataset) -> Any: ...
    @abstractmethod
    def _along(self, training: Any, rising: list[float]) -> list[R]: ...
    @abstractmethod
    def _auto(self, training: Any) -> R: ...

    def fit(self, X: Any, y: Any, *, environment: Any = None, sample_weight: Any = None) -> Self:
        """Fit to X (n, p) and y (n,), with one environment label for each row."""
        return self._fit(self._prepared(X, y, environment, sample_weight))

    def _fit(self, data: Dataset) -> Self:
        penalty, training = check_tunable("penalty", self.penalty), self._prepare(data)
        self._record = self._auto(training) if penalty is None else self._along(training, [penalty])[0]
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
        """The fitted model at each λ, each started from the last. It has `.risks` and `.p_values` too.

        It uses the rows given to `fit`. A model that was saved or pickled has none: pass them here.
        """
        penalties = check_values("penalty", values)
        if X is None and "_training" not in vars(self):
            raise InputError(
                "This model does not hold its training rows, as it is not fitted, or was saved or pickled. "
                "Pass them: path(values, X, y, environment=...)."
            )
        training = self._training if X is None else self._prepare(self._prepared(X, y, environment, sample_weight))
        rising = sorted(set(penalties))
        fits = dict(zip(rising, self._along(training, rising), strict=True))
        return PenaltyPath(
            penalties, (self._with(fits[value], penalty=value, _training=training) for value in penalties)
        )

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds no training rows."""
        return {name: value for name, value in super().__getstate__().items() if name != "_training"}

    @property
    def _invariance(self) -> Invariance:
        return self._fitted.invariance  # type: ignore[attr-defined]

    @property
    def penalty_(self) -> float:
        """The λ in use."""
        return self._invariance.penalty

    @property
    def objective_(self) -> float:
        return self._invariance.objective

    @property
    def risks_(self) -> pd.Series:
        """The mean score in each training environment."""
        return pd.Series(self._invariance.risks, pd.Index(self.environments_, name="environment"), name="risk")

    @property
    def p_value_(self) -> float:
        """Welch's test of equal risks."""
        return self._invariance.p_value

    @property
    def held_out_(self) -> HeldOutRisks | None:
        """The risks that "auto" chose by, if Welch's test rejected at every λ."""
        return self._invariance.held_out

"""The invariance penalty, Welch's test of equal risks, and the paper's choice of λ."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from scipy.special import fdtrc

from causalshift.data.arrays import Floats
from causalshift.data.errors import InputError
from causalshift.selection.folds import FEWEST_HELD_OUT
from causalshift.selection.path import ModelPath
from causalshift.selection.rule import HeldOutRisks, choose

SIGNIFICANCE = 0.05
M = TypeVar("M")


def objective(risks: Floats, penalty: float) -> float:
    """meanₑ Rₑ + λ·varₑ Rₑ, the variance having divisor m."""
    return float(risks.mean() + penalty * risks.var())


def risk_weights(risks: Any, penalty: Any) -> Any:
    """The derivative of `objective` by each risk."""
    return (1 + 2 * penalty * (risks - risks.mean())) / len(risks)


def welch_p_value(means: Floats, variances: Floats, sizes: Floats) -> float:
    """Welch's one-way test, from variances with divisor n. Environments with no spread cannot take part."""
    usable = (sizes > 1 + 1e-9) & (variances > 0)
    means, sizes, count = means[usable], sizes[usable], int(usable.sum())
    if count < 2:
        return np.nan
    precision = (sizes - 1) / variances[usable]
    share = precision / precision.sum()
    imbalance = ((1 - share) ** 2 / (sizes - 1)).sum() / (count**2 - 1)
    statistic = precision @ (means - share @ means) ** 2 / (count - 1) / (1 + 2 * (count - 2) * imbalance)
    return float(fdtrc(count - 1, 1 / (3 * imbalance), statistic))


def choose_penalty(
    p_values: Iterable[tuple[float, float]], environments: int, held_out: Callable[[], HeldOutRisks]
) -> tuple[float, HeldOutRisks | None]:
    """The smallest λ at which equal risks are not rejected, or else the choice by held-out environments.

    `p_values` yields (λ, p) in rising order, and is read no further than needed.
    """
    for penalty, p_value in p_values:
        if p_value > SIGNIFICANCE:
            return penalty, None
    if environments < FEWEST_HELD_OUT:
        raise InputError(
            'penalty="auto" found no λ that makes the risks equal, and needs at least '
            f"{FEWEST_HELD_OUT} environments to choose by holding them out. Set penalty yourself: "
            "0 is the pooled fit, and 10 weighs equal risks strongly."
        )
    risks = held_out()
    return choose(risks), risks


@dataclass(frozen=True)
class Invariance:
    """How equal the training risks are at one λ."""

    penalty: float
    risks: Floats  # (m,)
    objective: float
    p_value: float
    held_out: HeldOutRisks | None = None


class Invariant:
    """The fitted attributes of the two IPP estimators."""

    _training: Any  # the rows, for `path`

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds no training rows."""
        state: Any = super().__getstate__()
        return {name: value for name, value in state.items() if name != "_training"}

    def _rows_kept(self) -> Any:
        if "_training" not in vars(self):
            raise InputError(
                "This model does not hold its training rows, as it is not fitted, or was saved or pickled. "
                "Pass them: path(values, X, y, environment=...)."
            )
        return self._training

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
        labels = pd.Index(self.environments_, name="environment")  # type: ignore[attr-defined]
        return pd.Series(self._invariance.risks, labels, name="risk")

    @property
    def p_value_(self) -> float:
        """Welch's test of equal risks."""
        return self._invariance.p_value

    @property
    def held_out_(self) -> HeldOutRisks | None:
        """The risks that "auto" chose by, if Welch's test rejected at every λ."""
        return self._invariance.held_out


class PenaltyPath(ModelPath[M]):
    def __init__(self, values: Iterable[float], models: Iterable[M], training: Any) -> None:
        super().__init__(values, models)
        for model in self._models:
            model._training = training

    @property
    def risks(self) -> pd.DataFrame:
        """One row for each λ and one column for each environment."""
        return pd.DataFrame([model.risks_ for model in self._models], pd.Index(self.values, name="penalty"))

    @property
    def p_values(self) -> Floats:
        return np.array([model.p_value_ for model in self._models])

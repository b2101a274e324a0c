"""The invariance penalty, Welch's test of equal risks, and the paper's choice of λ."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
from scipy.special import fdtrc

from causalshift.base.arrays import Floats, Integers
from causalshift.base.disclosure import pooled_if_small
from causalshift.base.errors import InputError
from causalshift.base.labels import Label
from causalshift.data.dataset import check_environments
from causalshift.data.schema import Columns
from causalshift.validation.rule import HeldOutRisks, choose

SIGNIFICANCE = 0.05


def check_invariance_data(columns: Columns, counts: Integers) -> None:
    """Refuse data with several responses, or whose rows per environment, `counts`, allow no comparison of risks."""
    check_environments(counts)
    if columns.responses.width != 1:
        raise InputError(f"IPP models one response, and y has {columns.responses.width}. Fit one model for each.")


def objective(risks: Floats, penalty: float) -> float:
    """Return meanₑ Rₑ + λ·varₑ Rₑ for m risks, the variance having divisor m."""
    return float(risks.mean() + penalty * risks.var())


def risk_weights(risks: Floats, penalty: float) -> Floats:
    """The derivative of `objective` by each risk."""
    return (1 + 2 * penalty * (risks - risks.mean())) / len(risks)


def welch_p_value(means: Floats, variances: Floats, sizes: Floats) -> float:
    """The p-value of Welch's one-way test that m groups have equal means.

    `means`, `variances` (with divisor n) and `sizes` are each (m,). A group with no spread cannot take part, and
    with fewer than two groups left the result is NaN.
    """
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
    p_values: Iterable[tuple[float, float]], held_out: Callable[[], HeldOutRisks | None]
) -> tuple[float, HeldOutRisks | None]:
    """The smallest λ at which equal risks are not rejected, or else the choice by held-out environments, or else 0.

    `p_values` yields (λ, p) in rising order, and is read no further than needed.
    """
    for penalty, p_value in p_values:
        if p_value > SIGNIFICANCE:
            return penalty, None
    risks = held_out()
    return 0.0 if risks is None else choose(risks), risks


@dataclass(frozen=True)
class Invariance:
    """How equal the training risks are at one λ."""

    penalty: float
    risks: Annotated[Floats, "m"]
    objective: float
    p_value: float
    held_out: HeldOutRisks | None = None  # the risks that "auto" chose by, if it held environments out

    def for_file(self, rows: dict[Label, int], statistics: bool) -> "Invariance":
        """The smallest environments share their risks."""
        return replace(self, risks=pooled_if_small(self.risks, list(rows.values())))

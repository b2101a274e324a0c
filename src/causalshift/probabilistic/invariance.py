"""The invariance penalty, Welch's test of equal risks, and the paper's choice of λ."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import fdtrc

from causalshift.data.arrays import Floats, Integers
from causalshift.data.dataset import check_environments
from causalshift.data.errors import InputError
from causalshift.data.schema import Columns
from causalshift.selection.folds import FEWEST_HELD_OUT
from causalshift.selection.rule import HeldOutRisks, choose

SIGNIFICANCE = 0.05


def check_invariance_data(columns: Columns, counts: Integers) -> None:
    check_environments(counts)
    if columns.responses.width != 1:
        raise InputError(f"IPP models one response, and y has {columns.responses.width}. Fit one model for each.")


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

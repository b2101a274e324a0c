"""Which method `compare` recommends, from a table of held-out errors (environments × methods)."""

from collections.abc import Sequence

import pandas as pd

from causalshift.comparison.candidates import BLEND, CONSTANT
from causalshift.validation.folds import FEWEST_HELD_OUT
from causalshift.validation.rule import clear_winner

_MARGIN = 0.01  # the share of the mean error that a simpler method may cost; twice that of the worst


def unless_clearly_beaten(errors: pd.DataFrame, default: str) -> str:
    """The best of the methods that clearly beat `default`, or that one."""
    if len(errors) < FEWEST_HELD_OUT:
        return default
    return errors.columns[clear_winner(errors.to_numpy(), list(errors).index(default))]


def recommend(errors: pd.DataFrame, judged: pd.DataFrame, simpler: Sequence[str]) -> str:
    """The blend, unless another method clearly beats it or one of the `simpler` ones is as good; or the constant.

    The methods are `judged` on their errors under stronger shifts, where those differ from the held-out `errors`.
    """
    judged = judged.drop(columns=CONSTANT)
    best = unless_clearly_beaten(judged, BLEND)
    best = next((name for name in simpler if _as_good(judged[name], judged[best])), best)
    return best if _carries_over(errors[best], errors[CONSTANT]) else CONSTANT


def _as_good(errors: pd.Series, best: pd.Series) -> bool:
    """Whether what a method costs is within the margin, even if it is a standard error more than it seems."""
    cost = errors - best
    return (
        cost.mean() + _standard_error(cost) <= _MARGIN * best.mean() and errors.max() <= (1 + 2 * _MARGIN) * best.max()
    )


def _carries_over(errors: pd.Series, constant: pd.Series) -> bool:
    """Whether the gain over the constant passes the margin or, if it is smaller, two standard errors."""
    gain = constant - errors
    return gain.mean() > min(_MARGIN * constant.mean(), max(2 * _standard_error(gain), 0.1 * _MARGIN * constant.mean()))


def _standard_error(values: pd.Series) -> float:
    """Of the mean. A single value is taken to be as uncertain as it is large."""
    return values.sem() if len(values) > 1 else abs(values.mean())

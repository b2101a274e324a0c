"""The rule behind every "auto": from a table of held-out risks to one value."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from causalshift.data.arrays import Floats
from causalshift.data.labels import Label

_CAUTION = 20  # environments at which "auto" goes half way


@dataclass(frozen=True)
class HeldOutRisks:
    """`risks[e, j]` is the risk in environment e of the fit at `values[j]` that never saw e.

    It is infinite where that fit does not exist. `neutral` is the value that gives the pooled fit.
    """

    values: Floats
    labels: tuple[Label, ...]
    risks: Floats
    neutral: float

    def summary(self) -> pd.DataFrame:
        """By value: the mean, tail and worst risk, and the mean paired change from the pooled fit with its error.

        The tail is the mean plus √m/2 standard deviations: about half as far out as the worst of m can lie.
        """
        usable = np.isfinite(self.risks).all(axis=0)
        risks = self.risks[:, usable]
        change = risks - self.risks[:, self.values == self.neutral]
        table = {
            "mean": risks.mean(axis=0),
            "tail": _tail(risks),
            "worst": risks.max(axis=0),
            "change": change.mean(axis=0),
            "standard_error": change.std(axis=0, ddof=1) / np.sqrt(len(change)),
        }
        return pd.DataFrame(table, index=pd.Index(self.values[usable], name="value"))


def choose(held_out: HeldOutRisks) -> float:
    """Go part of the way from the pooled fit to the more robust value with the lowest `tail` risk.

    The mean risk alone favours the pooled fit, which is built for it, and the worst alone is noise. The tail lies
    between. The part is m/(m + 20) of the grid's steps, for m environments: the first steps along a path
    bring most of the gain and little of the noise.
    """
    if not np.isfinite(held_out.risks[:, held_out.values == held_out.neutral]).all():
        return held_out.neutral  # nothing can be shown to beat a pooled fit that fails on held-out data
    tails, count = held_out.summary()["tail"].loc[held_out.neutral :], len(held_out.risks)
    best = int(np.argmax(tails <= tails.min() + 1e-9 * abs(tails.iloc[0])))
    return float(np.interp(best * count / (count + _CAUTION), np.arange(len(tails)), tails.index))


def clear_winner(risks: Floats, neutral: int) -> int:
    """Of the columns of an environments × methods table, the best that clearly beats column `neutral`, or that one.

    Clearly means no higher worst risk, and a mean or tail risk that is lower by 1% or more and by a one-sided
    jackknife t-test at 5% divided by the number of methods, since each gets a try.
    """
    count = len(risks)
    deviations = risks - risks.mean(axis=0)
    # The mean and standard deviation with each environment left out in turn.
    means = risks.mean(axis=0) - deviations / (count - 1)
    squares = (deviations**2).sum(axis=0) - deviations**2 * count / (count - 1)
    tails = means + np.sqrt(count) / 2 * np.sqrt(np.maximum(squares, 0) / (count - 2))
    clear = np.zeros(risks.shape[1], bool)
    for whole, left_out in ((risks.mean(axis=0), means), (_tail(risks), tails)):
        error = (left_out - left_out[:, [neutral]]).std(axis=0) * np.sqrt(count - 1)
        clear |= whole[neutral] - whole > np.maximum(
            stdtrit(count - 1, 1 - 0.05 / risks.shape[1]) * error, 0.01 * whole[neutral]
        )
    clear &= risks.max(axis=0) <= risks[:, neutral].max()
    return int(np.where(clear, _tail(risks), np.inf).argmin()) if clear.any() else neutral


def _tail(risks: Floats) -> Floats:
    return risks.mean(axis=0) + np.sqrt(len(risks)) / 2 * risks.std(axis=0, ddof=1)

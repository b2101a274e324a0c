"""The rule behind every "auto": from a table of held-out risks to one value."""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from causalshift.base.arrays import Floats, Mask
from causalshift.base.disclosure import pooled_if_small
from causalshift.base.labels import Label

_SHRINKAGE = 20  # environments at which "auto" goes half way


@dataclass(frozen=True)
class HeldOutRisks:
    """`risks[e, j]` is the risk in environment e of the fit at `values[j]` that never saw e.

    It is infinite where that fit does not exist. `neutral` is the value that gives the pooled fit.
    """

    values: Annotated[Floats, "n"]
    labels: tuple[Label, ...]
    risks: Annotated[Floats, "labels, n"]
    neutral: float

    def summary(self) -> pd.DataFrame:
        """By value: the mean, tail and worst risk, and the mean paired change from the pooled fit with its error.

        `tail_risks` defines the tail.
        """
        usable = np.isfinite(self.risks).all(axis=0)
        risks = self.risks[:, usable]
        change = risks - self.risks[:, self.values == self.neutral]
        table = {
            "mean": risks.mean(axis=0),
            "tail": tail_risks(risks, int(np.argmax(self.values[usable] == self.neutral)))[0],
            "worst": risks.max(axis=0),
            "change": change.mean(axis=0),
            "standard_error": change.std(axis=0, ddof=1) / np.sqrt(len(change)),
        }
        return pd.DataFrame(table, index=pd.Index(self.values[usable], name="value"))

    def for_file(self, rows: dict[Label, int], statistics: bool) -> "HeldOutRisks":
        """The smallest environments share their risks."""
        return replace(self, risks=pooled_if_small(self.risks, [rows[label] for label in self.labels]))


def choose(held_out: HeldOutRisks) -> float:
    """Go part of the way from the pooled fit to the more robust value with the lowest tail risk.

    The mean risk alone favours the pooled fit, which is built for it, and the worst alone is noise. The tail lies
    between. The part is m/(m + 20) of the grid's steps, for m environments: the first steps along a path
    bring most of the gain and little of the noise. The longer the way, the clearer the gain must be.
    """
    values, usable = held_out.values, np.isfinite(held_out.risks.sum(axis=0))
    if not usable[values == held_out.neutral].all():
        return held_out.neutral  # nothing can be shown to beat a pooled fit that fails on held-out data
    usable &= values >= held_out.neutral
    risks = held_out.risks[:, usable]
    part, (tails, errors) = len(risks) / (len(risks) + _SHRINKAGE), tail_risks(risks, 0)
    tails = np.where((tails[0] - tails >= 2 * part * errors) & _worth_it(risks, 0), tails, np.inf)
    best = int(np.argmax(tails <= tails.min() + 1e-9 * abs(tails[0])))
    return float(np.interp(best * part, np.arange(len(tails)), values[usable]))


def clear_winner(risks: Floats, neutral: int) -> int:
    """Of the columns of an environments × methods table, the best that clearly beats column `neutral`, or that one.

    Clearly means `_worth_it`, and a mean or tail risk that is lower by 1% or more and by a one-sided jackknife
    t-test at 5% divided by the number of methods, since each gets a try.
    """
    count, methods = risks.shape
    means = risks.mean(axis=0), (risks - risks[:, [neutral]]).std(axis=0, ddof=1) / np.sqrt(count)
    tails, clear = tail_risks(risks, neutral), np.zeros(methods, bool)
    for levels, errors in (means, tails):
        least = np.maximum(stdtrit(count - 1, 1 - 0.05 / methods) * errors, 0.01 * levels[neutral])
        clear |= levels[neutral] - levels > least
    clear &= _worth_it(risks, neutral)
    return int(np.where(clear, tails[0], np.inf).argmin()) if clear.any() else neutral


def tail_risks(risks: Floats, neutral: int) -> tuple[Floats, Floats]:
    """Each column's tail over m ≥ 3 environments, and the jackknife error of its gap to column `neutral`.

    The tail is the mean plus √m/2 standard deviations, about half as far out as the worst of m can lie; but no more
    of them than the worst does lie out in column `neutral`, or with many environments only the spread would count.
    """
    count, means, spreads = len(risks), risks.mean(axis=0), risks.std(axis=0, ddof=1)
    deviations = risks - means
    reach = min(np.sqrt(count) / 2, deviations[:, neutral].max() / (spreads[neutral] or np.inf))
    squares = (deviations**2).sum(axis=0) - deviations**2 * count / (count - 1)  # with each environment left out
    left_out = means - deviations / (count - 1) + reach * np.sqrt(np.maximum(squares, 0) / (count - 2))
    return means + reach * spreads, (left_out - left_out[:, [neutral]]).std(axis=0) * np.sqrt(count - 1)


def _worth_it(risks: Floats, neutral: int) -> Mask:
    """The worst risk does not rise, and falls by at least what the mean risk rises."""
    means, worst = risks.mean(axis=0), risks.max(axis=0)
    return worst[neutral] - worst >= np.maximum(means - means[neutral], 0)

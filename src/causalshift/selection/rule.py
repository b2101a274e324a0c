"""The rule behind every "auto": from a table of held-out risks to one value."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from causalshift.data.arrays import Floats
from causalshift.data.labels import Label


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
        """By value: mean and worst risk, and the mean paired change from the pooled fit with its error."""
        usable = np.isfinite(self.risks).all(axis=0)
        risks = self.risks[:, usable]
        change = risks - self.risks[:, self.values == self.neutral]
        table = {
            "mean": risks.mean(axis=0),
            "worst": risks.max(axis=0),
            "change": change.mean(axis=0),
            "standard_error": change.std(axis=0, ddof=1) / np.sqrt(len(change)),
        }
        return pd.DataFrame(table, index=pd.Index(self.values[usable], name="value"))


def choose(held_out: HeldOutRisks) -> float:
    """The value with the lowest mean paired change in risk plus one standard error."""
    if not np.isfinite(held_out.risks[:, held_out.values == held_out.neutral]).all():
        return held_out.neutral  # nothing can be shown to beat a pooled fit that fails on held-out data
    table = held_out.summary()
    bound = table["change"] + table["standard_error"]
    worthwhile = bound.min() < -1e-9 * abs(table["mean"][held_out.neutral])
    return float(bound.idxmin()) if worthwhile else held_out.neutral

"""The batches of a diagnosis as a report shows them: in order, with their trend, and with no single row's figures."""

from dataclasses import replace

import pandas as pd
from scipy.stats import kendalltau

from causalshift.base.disclosure import FEWEST_ROWS
from causalshift.base.display import number
from causalshift.base.errors import InputError
from causalshift.data.time_order import time_order
from causalshift.diagnosis.result import Diagnosis

_FEWEST_FOR_TREND = 5  # with fewer batches, no order of them is significant
_MATERIAL = 1.1  # the factor between the earliest and the latest third


def in_order(diagnosis: Diagnosis, ordered: bool | str) -> tuple[pd.DataFrame, bool]:
    """The batches from the earliest on, and True; or, if they are not in time, as they are printed."""
    batches = diagnosis.batches
    if "answer" not in batches:
        raise InputError("This diagnosis is a comparison's, of its training data. Use diagnose(result.model, X_new).")
    order = time_order(batches.index.tolist(), ordered)
    return batches.loc[list(order or diagnosis.sections()[0].table.index)], order is not None


def without_small_batches(diagnosis: Diagnosis) -> Diagnosis:
    """Only the batches with five rows, and five labels or none. Unlike a mean, a finding cannot be pooled."""
    batches = diagnosis.batches
    small = batches["n"] < FEWEST_ROWS
    if "labels" in batches:
        small |= batches["labels"].between(1, FEWEST_ROWS - 1)
    return replace(diagnosis, batches=batches[~small])


def latest_answer(batches: pd.DataFrame) -> str:
    """A sentence on the last of these batches in time, and since when it has had that answer."""
    answers = batches["answer"]
    run = answers.index[(answers == answers.iloc[-1])[::-1].cummin()[::-1]].tolist()
    since = f", as has every batch since {run[0]!r}" if len(run) > 1 else ""
    return f'The latest batch, {run[-1]!r}, has the answer "{answers.iloc[-1]}"{since}.'


def trend(values: pd.Series, measure: str) -> str:
    """A sentence on whether positive `values` in time rise or fall: by a tenth, and by the Mann-Kendall test at 5%."""
    values = values.dropna()
    if len(values) < _FEWEST_FOR_TREND:
        return f"It takes {_FEWEST_FOR_TREND} batches to tell a trend in the {measure}."
    third = round(len(values) / 3)
    early, late = values.head(third).median(), values.tail(third).median()
    figures = f"its median is {number(early)} in the first {third:,} batches and {number(late)} in the last {third:,}"
    if max(early, late) > _MATERIAL * min(early, late) and kendalltau(range(len(values)), values).pvalue < 0.05:
        return f"The {measure} {'rises' if late > early else 'falls'} over time: {figures}."
    return f"The {measure} shows no steady trend: {figures}."

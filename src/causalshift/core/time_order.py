"""Whether the environments follow each other in time, and in which order."""

import re
from collections.abc import Sequence
from typing import Any

import pandas as pd

from causalshift.base.errors import InputError, listing
from causalshift.base.labels import Label, canonical_label

_DATE = re.compile(r"\d{4}(-(0[1-9]|1[0-2])(-\d\d(T.*)?)?|Q[1-4])")  # as labels spell dates and periods
_YEAR_LAST = re.compile(r"\d{1,2}\D+\d{4}\b|^\d{1,2}[-/.]\d{1,2}[-/.]\d\d\b")
_NUMBERS = re.compile(r"\d+")
_DECIMAL = re.compile(r"-?\d+(\.\d+)?")


def time_order(labels: Sequence[Label], ordered: bool | str, environment: Any = None) -> tuple[Label, ...] | None:
    """The sorted `labels` from the earliest to the latest, or None where they are not in time.

    With `ordered="auto"`, dates and periods are in time. With True, so are numbers, text that differs only in its
    numbers, such as "week 9" and "week 10", and an `environment` that is an ordered pandas category.
    """
    if ordered not in (True, False, "auto"):
        raise InputError(f'ordered must be True, False or "auto", not {ordered!r}.')
    if not ordered or len(labels) < 2:
        return None
    if all(isinstance(label, str) and _DATE.fullmatch(label) for label in labels):
        return tuple(labels)
    if ordered == "auto":
        return None
    kind = environment.dtype if isinstance(environment, pd.Series | pd.Categorical) else None
    if isinstance(kind, pd.CategoricalDtype) and kind.ordered:
        present = set(labels)
        return tuple(label for label in map(canonical_label, kind.categories) if label in present)
    if all(not isinstance(label, str) or _DECIMAL.fullmatch(label) for label in labels):
        return tuple(sorted(labels, key=float))
    texts = list(map(str, labels))
    if len({_NUMBERS.sub("", text) for text in texts}) > 1 or any(map(_YEAR_LAST.search, texts)):
        raise InputError(
            f"The order in time of the environments {listing(labels, 4)} cannot be told from their labels. "
            "Use numbers, or dates that start with the year, such as 2020-01."
        )
    return tuple(sorted(labels, key=lambda label: list(map(int, _NUMBERS.findall(str(label))))))

"""Whether the environments follow each other in time, and in which order."""

import re
import warnings
from collections.abc import Sequence
from typing import Literal

from causalshift.base.dates import YEAR_FIRST, formats_of, read_moments, two_readings
from causalshift.base.errors import InputError, listing
from causalshift.base.labels import Label

# ISO dates, months, weeks and quarters, which sort as text. A code such as 1001-01 is none.
_ISO = re.compile(r"(1[7-9]|2[0-3])\d\d(-(0[1-9]|1[0-2])(-\d\d([T/].*)?)?|-W\d\d|[- ]?Q[1-4])")
_QUARTER_FIRST = re.compile(r"^(Q[1-4])[- /]?(\d{4})$")
_NAME_AND_TWO_DIGITS = re.compile(r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[- ]\d\d", re.IGNORECASE)
_YEAR_LAST = re.compile(r"\d{1,2}\D+\d{4}\b|^\d{1,2}[-/.]\d{1,2}[-/.]\d\d\b")
_NUMBERS = re.compile(r"\d+")
_DECIMAL = re.compile(r"-?\d+(\.\d+)?")

Order = tuple[Label, ...]
OrderOrAuto = Order | Literal["auto"] | None  # "auto" leaves it to the labels, which are not all known yet


class _AmbiguousDates(Exception):
    """The labels are dates, in an order that depends on how they are read."""


def time_order(labels: Sequence[Label], ordered: bool | str, declared: Sequence[Label] = ()) -> Order | None:
    """The `labels` from the earliest to the latest, or None where they are not in time.

    With `ordered="auto"`, dates and periods are in time. With True, so are numbers, text that differs only in its
    numbers, such as "week 9" and "week 10", and labels with a `declared` order, which comes before any other.
    """
    if ordered not in (True, False, "auto"):
        raise InputError(f'ordered must be True, False or "auto", not {ordered!r}.')
    if not ordered or len(labels) < 2:
        return None
    present = set(labels)
    as_declared = tuple(label for label in declared if label in present)
    if ordered != "auto" and as_declared:
        return as_declared
    try:
        by_date = _order_of_dates(labels)
    except _AmbiguousDates as doubt:
        cause = f"The environments look like dates, but their order in time cannot be told: {doubt}."
        if ordered != "auto":
            raise InputError(f"{cause} {YEAR_FIRST}.") from None
        warnings.warn(f"{cause} They are treated as groups in no order. {YEAR_FIRST}.", stacklevel=2)
        return None
    return by_date if by_date or ordered == "auto" else _order_of_numbers(labels)


def settled_order(order: OrderOrAuto, labels: Sequence[Label]) -> Order | None:
    """The order in time, now that all `labels` are known."""
    return time_order(labels, "auto") if isinstance(order, str) else order


def _order_of_dates(labels: Sequence[Label]) -> Order | None:
    """None unless all are dates. Day and month may be in doubt, as long as the order is the same either way."""
    texts = [label for label in labels if isinstance(label, str)]
    if len(texts) < len(labels):
        return None
    year_first = {text: _QUARTER_FIRST.sub(r"\2\1", text.strip()) for text in texts}
    if all(map(_ISO.fullmatch, year_first.values())):
        return tuple(sorted(texts, key=year_first.__getitem__))
    if all(map(_NAME_AND_TWO_DIGITS.fullmatch, texts)):
        raise _AmbiguousDates(f"the number in {texts[0]!r} may be a year or a day")
    formats = formats_of(texts)
    orders = {tuple(texts[i] for i in read_moments(texts, form).argsort(kind="stable")) for form in formats}
    if len(orders) > 1:
        raise _AmbiguousDates(two_readings(texts, formats))
    return next(iter(orders), None)


def _order_of_numbers(labels: Sequence[Label]) -> Order:
    if all(not isinstance(label, str) or _DECIMAL.fullmatch(label) for label in labels):
        return tuple(sorted(labels, key=float))
    texts = list(map(str, labels))
    if len({_NUMBERS.sub("", text) for text in texts}) > 1 or any(map(_YEAR_LAST.search, texts)):
        raise InputError(
            f"The order in time of the environments {listing(labels, 4)} cannot be told from their labels. "
            "Use numbers, an ordered category, or dates that start with the year, such as 2020-01."
        )
    return tuple(sorted(labels, key=lambda label: list(map(int, _NUMBERS.findall(str(label))))))

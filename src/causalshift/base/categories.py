"""Text predictors: which of them are categories, and how their levels are named and ordered."""

import re
from collections.abc import Iterable, Mapping
from itertools import compress

import numpy as np

from causalshift.base import limits
from causalshift.base.amounts import find_amount
from causalshift.base.errors import InputError, listing
from causalshift.base.labels import Label, label_text

_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    rf"\d{{1,4}}[-/.]\d{{1,2}}[-/.]\d{{1,4}}\b|\d{{1,2}}[-. ]+{_MONTH}[- ,]+\d|{_MONTH} \d{{1,2}},? \d|\d+:\d\d",
    re.IGNORECASE,
)
_NUMBER = re.compile(r"\s*[-+]?(\d[\d,.]*|\.\d+)(e[-+]?\d+)?\s*", re.IGNORECASE)
_FEW = 30  # so few levels are harmless whatever they look like


def sorted_levels(levels: Iterable[str]) -> tuple[str, ...]:
    """Each level once, with whole numbers first and in their own order: 2 before 10."""
    return tuple(sorted(set(levels), key=lambda level: (len(level) if level.isdecimal() else np.inf, level)))


def check_categories(name: str, counts: Mapping[Label, int], *, declared: bool) -> None:
    """Refuse text that is a number, an amount, a date or an identifier, given the rows of each of its labels.

    `declared` columns have a categorical type.
    """
    levels, rows = [label_text(label) for label in counts], sum(counts.values())
    remedy = "Leave it out of the predictors, or turn it into numbers or fewer groups."
    if not declared:
        numeric = [_NUMBER.fullmatch(level) and not _DATE.match(level) for level in levels]
        if sum(compress(counts.values(), numeric)) > rows / 2:
            words = [level for level, number in zip(levels, numeric, strict=True) if not number]
            among = f", among them {listing(words, 3)}" if words else ""
            raise InputError(
                f"Column {name!r} holds numbers as text{among}. "
                "Convert it to a numeric type, or to a categorical type if the values are groups."
            )
        if amount := find_amount(levels):
            raise InputError(
                f"Column {name!r} holds amounts as text, such as {amount!r}, which as categories would lose their "
                "size. Write them as plain numbers in one unit. If they are groups, give the column a categorical "
                "type, or name it in --categorical."
            )
        if len(levels) > _FEW and all(_DATE.match(level) for level in levels[:_FEW]):
            raise InputError(f"Column {name!r} holds dates or times, such as {levels[0]!r}. {remedy}")
        if len(levels) > max(_FEW, rows / 3):
            raise InputError(
                f"Column {name!r} looks like an identifier: {len(levels):,} different values in {rows:,} rows. {remedy}"
            )
    check_level_count(name, len(levels))


def check_level_count(name: str, count: int) -> None:
    """Refuse more categories than the stated limit."""
    if count > limits.CATEGORIES:
        raise InputError(
            f"Column {name!r} has {count:,} categories, past the limit of {limits.CATEGORIES:,}. "
            "Leave it out of the predictors, or merge its rare values."
        )

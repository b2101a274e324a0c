"""Environments that are the weeks, months or quarters of a column of dates, as in "date:month"."""

import re
from collections.abc import Iterable, Sequence

import pandas as pd
import pyarrow as pa

from causalshift.base.dates import FORMATS, YEAR_FIRST, formats_of, read_days, two_readings
from causalshift.base.errors import InputError

_FREQUENCIES = {"week": "W", "month": "M", "quarter": "Q"}
_ISO_DAY = re.compile(r"\d{4}-\d\d-\d\d")


class AmbiguousDays(InputError):
    """No value of a column of dates tells the day from the month."""


def dates_behind(environment: str | None) -> list[str]:
    """The column that `environment` groups into periods, if it is written so."""
    column, _, period = (environment or "").rpartition(":")
    return [column] if column and period in _FREQUENCIES else []


def find_date_format(files: Iterable[Iterable[Sequence[str]]], column: str) -> str | None:
    """The format of those dates that are not ISO, from the batches of labels of as many files as it takes to tell.

    One batch is not enough: all its days may lie before the 13th. None where there are no such dates.
    """
    formats: Sequence[str] = FORMATS
    doubt = None
    for batches in files:
        for labels in batches:
            if not (texts := [text for text in labels if not _ISO_DAY.match(text)]):
                break
            texts = [text for text in texts if any(map(str.isdigit, text))]  # a stray word is refused by its name later
            if not (fitting := formats_of(texts, formats)):
                return min(formats, key=lambda form: read_days(texts, form).isna().sum())
            if len(formats := fitting) == 1:
                return formats[0]
            if not read_days(texts, formats[0]).equals(read_days(texts, formats[1])):
                doubt = two_readings(texts, formats)
    if doubt:
        raise AmbiguousDays(f"In column {column!r}, {doubt}, and no other date tells which. {YEAR_FIRST}.")
    return None if len(formats) == len(FORMATS) else formats[0]


def period_labels(dates: pa.DictionaryArray, environment: str, form: str | None) -> pa.DictionaryArray:
    """The period of each date, which is ISO or has the format `form`. A week is labelled by its Monday."""
    column, _, period = environment.rpartition(":")
    texts = pd.Index(dates.dictionary.to_pylist(), dtype=object)
    days = pd.to_datetime(texts.str[:10], format="%Y-%m-%d", errors="coerce")
    if form is not None and days.hasnans and (period != "week" or "%d" in form):  # a month lies in several weeks
        days = days.where(days.notna(), read_days(texts.tolist(), form))
    if days.hasnans:
        raise InputError(
            f"Column {column!r} holds {texts[days.isna()][0]!r}, which cannot be put in a {period}. {YEAR_FIRST}, "
            "or name a column that holds the periods."
        )
    periods = days.to_period(_FREQUENCIES[period])
    labels = periods.start_time.strftime("%Y-%m-%d") if period == "week" else periods.astype(str)
    return pa.array(labels.tolist(), pa.string()).take(dates.indices).dictionary_encode()

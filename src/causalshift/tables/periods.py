"""Environments that are the weeks, months or quarters of a column of dates, as in "date:month"."""

import pandas as pd
import pyarrow as pa

from causalshift.base.errors import InputError

_FREQUENCIES = {"week": "W", "month": "M", "quarter": "Q"}


def dates_behind(environment: str | None) -> list[str]:
    """The column that `environment` groups into periods, if it is written so."""
    column, _, period = (environment or "").rpartition(":")
    return [column] if column and period in _FREQUENCIES else []


def period_labels(dates: pa.DictionaryArray, environment: str) -> pa.DictionaryArray:
    """The period of each date. A week is labelled by its Monday."""
    column, _, period = environment.rpartition(":")
    texts = pd.Index(dates.dictionary.to_pylist(), dtype=object)
    days = pd.to_datetime(texts.str[:10], format="%Y-%m-%d", errors="coerce")
    if days.hasnans:
        raise InputError(
            f"Column {column!r} holds {texts[days.isna()][0]!r}, which cannot be put in a {period}. Write dates with "
            "the year first, as in 2024-01-31, or name a column that holds the periods."
        )
    periods = days.to_period(_FREQUENCIES[period])
    labels = periods.start_time.strftime("%Y-%m-%d") if period == "week" else periods.astype(str)
    return pa.array(labels.tolist(), pa.string()).take(dates.indices).dictionary_encode()

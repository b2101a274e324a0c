"""Text as dates. pandas does the parsing, in one format for all values, so that day and month never swap by row."""

import re
from collections.abc import Sequence

import pandas as pd

YEAR_FIRST = "Write dates with the year first, as in 2024-01-31"

# Each has a year and a month, which labels such as "May", "3-4" or "1.2.10" lack.
_NUMERIC = ("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y-%m", "%Y/%m", "%m/%Y", "%m-%Y", "%d.%m.%Y")
_EITHER_ORDER = ("%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y", "%d/%m/%y", "%m/%d/%y")
_NAMED = ("%b %Y", "%Y %b", "%d %b %Y", "%b %d %Y", "%Y %b %d", "%d %b %y")
FORMATS = (*_NUMERIC, *_EITHER_ORDER, *_NAMED)

_MONTH = re.compile(
    r"\W*(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(?:r?uary|ch|il|y|ust|t?ember|ober|e|t)?\W*", re.IGNORECASE
)
_CLOCK = re.compile(r"[T, ]+(\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[AP]M)?)$", re.IGNORECASE)
_YEARS = (1700, 2200)  # beyond them, as in the dilution 1/4000, four digits are no year


def read_days(texts: Sequence[str], form: str) -> pd.DatetimeIndex:
    """The day of each text in one of the `FORMATS`, or NaT. A month counts as its first day."""
    days = pd.to_datetime([_day_text(text) for text in texts], format=form, errors="coerce")
    return days.where((days.year >= _YEARS[0]) & (days.year <= _YEARS[1]))


def read_moments(texts: Sequence[str], form: str) -> pd.DatetimeIndex:
    """As `read_days`, with the time of day where a text has one."""
    clocks = [match[1] if (match := _CLOCK.search(text.strip())) else "00:00" for text in texts]
    times = pd.to_datetime(clocks, format="mixed", errors="coerce")
    return read_days(texts, form) + (times - times.normalize())


def formats_of(texts: Sequence[str], among: Sequence[str] = FORMATS) -> list[str]:
    """The formats in which every text is a date. Several mean that the day cannot be told from the month."""
    if not all(re.search(r"\d\d", text) for text in texts):  # spares most other labels the parser
        return []
    likely = [form for form in among if not read_days(texts[:1], form).hasnans]
    return [form for form in likely if not read_days(texts, form).hasnans]


def two_readings(texts: Sequence[str], formats: Sequence[str]) -> str:
    """Words for a message, on a text that is one day in the first of two formats and another in the second."""
    one, other = (read_days(texts, form) for form in formats[:2])
    i = int((one != other).argmax())
    return f"{texts[i]!r} may be {one[i].day} {one[i]:%B %Y} or {other[i].day} {other[i]:%B %Y}"


def _day_text(text: str) -> str:
    """Without the time of day, and with a month's name as three letters between spaces."""
    day = _MONTH.sub(r" \1 ", _CLOCK.sub("", text.strip()))
    return " ".join(day.replace(",", " ").split())

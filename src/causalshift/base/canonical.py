"""One spelling for each number, truth value and date, whichever program wrote it."""

import math
import re

import numpy as np

TRUTH_VALUES = {"false": False, "true": True}  # by their text in lower case

_SPELLINGS = re.compile(
    r"""
    (?P<whole>-?(?:0|[1-9]\d*))\.0+
    | (?P<number>-?\d(?:\.\d+)?e[-+]\d\d?)  # 1E5, with no sign, is more often a code
    | (?P<long>-?(?:0|[1-9]\d*)\.\d{7,})
    | (?P<truth>true|false)
    | (?P<time>\d\d:\d\d:\d\d)\.0+
    | (?P<moment>
        (?P<year>\d{4})[-/](?P<month>0[1-9]|1[0-2])[-/](?P<day>[0-2]\d|3[01])
        (?:[T ](?P<minute>\d\d?:\d\d)(?::(?P<second>\d\d)(?:\.(?P<fraction>\d+))?)?
            [ ]?(?:Z|UTC|[-+]\d\d(?::?\d\d)?)?
        )?
    )
    """,
    re.VERBOSE | re.IGNORECASE | re.ASCII,
)
_DECIMAL_COMMA = re.compile(r"-?\d+,\d\d?")  # with three digits the comma may group thousands
_SINGLE_PRECISION_WIDTH = 12  # a number written with more characters has more digits than a float32 holds


def canonical_text(text: str) -> str:
    """Respell text that is a number, a truth value or a year-first date. Other text is returned as it is.

    `1.0` becomes `1`, `TRUE` becomes `True`, and `2020-01-01 00:00:00+01:00` becomes `2020-01-01`: a date-time is
    what its own clock shows, since workbooks hold no time zone. `01` and `1.10` may be codes, and do not change.
    """
    match = _SPELLINGS.fullmatch(text)
    if match is None:
        return text
    if match["whole"]:
        return "0" if match["whole"] == "-0" else match["whole"]
    if match["number"]:
        return number_text(float(text))
    if match["long"]:
        number = float(text)
        return text if without_widening(number) == number else number_text(number)
    if match["truth"]:
        return text.capitalize()
    return match["time"] or _moment_text(match)


def _moment_text(match: re.Match[str]) -> str:
    """ISO 8601 with no time zone, no trailing zeros, and no time at midnight."""
    date = f"{match['year']}-{match['month']}-{match['day']}"
    time = f"{match['minute'] or '00:00':0>5}:{match['second'] or '00'}"
    if fraction := (match["fraction"] or "").rstrip("0"):
        time += f".{fraction}"
    return date if time == "00:00:00" else f"{date}T{time}"


def number_text(number: float) -> str:
    """The shortest text of a number, with no exponent, and with no point if it is whole."""
    if number.is_integer():
        return str(int(number))
    return np.format_float_positional(without_widening(number))


def without_widening(number: float) -> float:
    """Give 0.1 for 0.10000000149011612, which is what a float32 0.1 becomes in a workbook or as a Python float."""
    if number.is_integer() or len(repr(number)) <= _SINGLE_PRECISION_WIDTH or not math.isfinite(number):
        return number
    single = np.float32(number)
    # Spreadsheets keep 15 digits.
    return float(str(single)) if math.isclose(float(single), number, rel_tol=1e-14) else number


def with_decimal_point(text: str) -> str:
    """Respell a short number that has a decimal comma, such as `1,5` or `2,0`. Other text is returned as it is."""
    return canonical_text(text.replace(",", ".")) if _DECIMAL_COMMA.fullmatch(text) else text

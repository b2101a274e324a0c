"""Text that is a number with a unit, a currency or a bound, such as `45 mg`, `$45` or `<5`, and so no category."""

import re
from collections import Counter
from collections.abc import Sequence

_CURRENCY = r"[A-Z]{0,2}[$¢£¥\u20a0-\u20bf]|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|SEK|NOK|DKK|PLN|BRL|Rs\.?|kr\.?|zł"
_AMOUNT = re.compile(
    rf"""
    (?P<bound>[<>]=?|[≤≥~≈])? \s* [-+−(]? \s* (?P<currency>{_CURRENCY})? \s* [-+−(]?
    (?:\d+(?:[.,'’\s]\d+)*|[.,]\d+)(?:[eE][-+]?\d+)? \s*
    (?P<suffix>[^\d\s)+\-–_.,:][^\d)]*[23]?)? \)?
    """,
    re.VERBOSE,
)
# Letters that as often end a code, as in 4G, 2A, 4K or 1990s, are left out.
_UNIT = re.compile(
    rf"""
    (?: {_CURRENCY} | [%‰"'″′] | [°º]\s?[CF] | ° | [kmµμunp]?g | [kcmµμun]?m[²³23]? | [mdcµμu]?[lL] | [mµμun]?mol
      | [mµμun]M | [mµμn]s | h | [kMG]?Hz | [kM]?Wh? | [mk]V | [hkM]?Pa | [kMGT]B | k?J | I?U
      | (?i: kgs? | mc?g | lbs? | oz | ft | in | mi | mph | kph | mmhg | bpm | rpm | pp[mb] | k?cal | psi | bar
           | secs? | seconds? | mins? | minutes? | hrs? | hours? | days? | weeks? | months? | yrs? | years? | percent )
    ) \.? (?:\s?/.+)?
    """,
    re.VERBOSE,
)
_ORDINAL = re.compile(r"(st|nd|rd|th|e|er|ème|º|ª|'?s)\b.*", re.IGNORECASE)  # and the s of a decade
_MANY = 8  # so many numbers with one suffix, or so many bounds, are measurements and not groups


def find_amount(levels: Sequence[str]) -> str | None:
    """An example of an amount, if most of a column's distinct values are numbers and some of them are amounts.

    Ranges (`10-24`), open groups (`55+`), ordinals (`3rd`) and codes (`A1`, `2WD`) are not amounts. Nor are a few
    bounds that stand alone or close a set of ranges (`<5`, `5-10`, `>10`).
    """
    matches = [match for level in levels if (match := _AMOUNT.fullmatch(level))]
    suffixes = Counter(match["suffix"] for match in matches)

    def is_unit(suffix: str) -> bool:
        is_shared = suffixes[suffix] >= _MANY and 2 * suffixes[suffix] > len(levels)
        return bool(_UNIT.fullmatch(suffix)) or (is_shared and not _ORDINAL.fullmatch(suffix))

    numbers = [match for match in matches if match["currency"] or not match["suffix"] or is_unit(match["suffix"])]
    if len(numbers) < _MANY and (len(numbers) < len(levels) or all(match["bound"] for match in numbers)):
        numbers = [match for match in numbers if not match["bound"]]
    if len(numbers) < 2 or 2 * len(numbers) <= len(levels):
        return None
    return next((match[0] for match in numbers if match["bound"] or match["currency"] or match["suffix"]), None)

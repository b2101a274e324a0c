"""The search for a time to event that was not declared as one, so that its other half stands among the predictors."""

import re
from collections.abc import Callable, Iterable

import pandas as pd

from causalshift.base.errors import InputError, listing

_EVENTS = "events?|f?u?stat(us)?|dead|death|died|deceased|cens(or|ored|oring)?|observed|relapse|recurrence|progression"
_TIMES = "(f|fu|surv|survival|os|pfs|dfs|rfs)?times?|duration|follow(up)?|survival|surv|tte|days|weeks|months"
_QUALIFIERS = "os|pfs|dfs|rfs|efs|dss|overall|vital|free|fu|up|last|to|of|in|is|obs|years|yrs|indicator|flag"
_CLOSE = 0.3  # a rank correlation with the follow-up that a second endpoint has, and a baseline predictor seldom


def check_no_event_leak(
    target: str, predictors: Iterable[str], column: Callable[[str], pd.Series], remedy: str
) -> None:
    """Refuse a time that would be predicted from its event, or an event from its time.

    The predictor's name must say nothing else, so smoking_status and prothrombin_time pass. `remedy` is a template
    with the fields `time`, `event` and `predictor`.
    """
    may_be_time, may_be_event = _mentions(target, f"{_TIMES}|years|os|pfs"), _mentions(target, _EVENTS)
    for name in predictors:
        pairs = [(target, name)] if may_be_time and _only(name, _EVENTS) else []
        pairs += [(name, target)] if may_be_event and _only(name, _TIMES) else []
        for time, event in pairs:
            if column(event).nunique() == 2 and column(time).nunique() != 2:
                advice = remedy.format(time=time, event=event, predictor=name)
                raise InputError(
                    f"{time!r} and {event!r} look like a time to event. The predictor {name!r} is then not known "
                    f"beforehand, and would give the target away. {advice}"
                )


def check_no_other_endpoint(
    time: pd.Series, event: pd.Series, predictors: Iterable[str], column: Callable[[str], pd.Series], remedy: str
) -> None:
    """Refuse a second time to event among the predictors of one, such as dfs_months and dfs_status.

    Half of such a pair may be a disease's duration or a performance status, so it must also follow the target.
    """
    names = list(predictors)
    times = [name for name in names if _only(name, _TIMES) and column(name).nunique() != 2]
    events = [name for name in names if _only(name, _EVENTS) and column(name).nunique() == 2]
    if not (times and events):
        times = [name for name in times if _rank_correlation(column(name), time) > _CLOSE]
        events = [name for name in events if abs(_rank_correlation(column(name), event)) > _CLOSE]
    if times or events:
        raise InputError(
            f"Among the predictors, another time to event seems to be recorded in {listing(times + events)}. That is "
            f"not known beforehand, and would give the target away. {remedy}"
        )


def _rank_correlation(one: pd.Series, other: pd.Series) -> float:
    """Spearman's, for numbers or labels; NaN if either is constant."""
    ranks = [pd.Series(pd.factorize(each, sort=True)[0]).where(each.notna()) for each in (one, other)]
    return float(pd.concat(ranks, axis=1).corr("spearman").to_numpy()[0, 1])


def _words(name: str) -> list[str]:
    return re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower())


def _mentions(name: str, pattern: str) -> bool:
    return any(re.fullmatch(pattern, word) for word in _words(name))


def _only(name: str, pattern: str) -> bool:
    known = all(re.fullmatch(f"{_EVENTS}|{_TIMES}|{_QUALIFIERS}", word) for word in _words(name))
    return known and _mentions(name, pattern)

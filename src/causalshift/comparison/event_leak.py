"""The search for a time to event that was not declared as one, so that its other half stands among the predictors."""

import re
from collections.abc import Callable, Iterable

from causalshift.base.errors import InputError, listing

_EVENTS = "events?|f?u?stat(us)?|dead|death|died|deceased|cens(or|ored|oring)?|observed|relapse|recurrence|progression"
_TIMES = "(f|fu|surv|survival|os|pfs|dfs|rfs)?times?|duration|follow(up)?|survival|surv|tte|days|weeks|months"
_QUALIFIERS = "os|pfs|dfs|rfs|efs|dss|overall|vital|free|fu|up|last|to|of|in|is|obs|years|yrs|indicator|flag"


def check_no_event_leak(
    target: str, predictors: Iterable[str], has_two_values: Callable[[str], bool], remedy: str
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
            if has_two_values(event) and not has_two_values(time):
                advice = remedy.format(time=time, event=event, predictor=name)
                raise InputError(
                    f"{time!r} and {event!r} look like a time to event. The predictor {name!r} is then not known "
                    f"beforehand, and would give the target away. {advice}"
                )


def check_no_other_endpoint(predictors: Iterable[str], has_two_values: Callable[[str], bool], remedy: str) -> None:
    """Refuse a second time to event among the predictors of one, such as dfs_months and dfs_status."""
    names = list(predictors)
    times = [name for name in names if _only(name, _TIMES) and not has_two_values(name)]
    events = [name for name in names if _only(name, _EVENTS) and has_two_values(name)]
    if times and events:
        raise InputError(
            f"The predictors {listing(times + events)} look like another time to event. They are then not known "
            f"beforehand, and would give the target away. {remedy}"
        )


def _words(name: str) -> list[str]:
    return re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower())


def _mentions(name: str, pattern: str) -> bool:
    return any(re.fullmatch(pattern, word) for word in _words(name))


def _only(name: str, pattern: str) -> bool:
    known = all(re.fullmatch(f"{_EVENTS}|{_TIMES}|{_QUALIFIERS}", word) for word in _words(name))
    return known and _mentions(name, pattern)

"""From the name of an outcome, or from y itself, to the outcome."""

from typing import Any

import numpy as np

from causalshift.base.settings import check_choice
from causalshift.data.follow_up import is_structured
from causalshift.data.frames import as_frame, column_keys, numbers_of
from causalshift.data.protocols import Outcome
from causalshift.outcomes.classes import CLASSES
from causalshift.outcomes.continuous import CONTINUOUS
from causalshift.outcomes.counts import COUNTS
from causalshift.outcomes.survival import SURVIVAL

OUTCOMES: dict[str, Outcome] = {each.name: each for each in (CONTINUOUS, COUNTS, CLASSES, SURVIVAL)}


def choose_outcome(name: str, y: Any, exposure: Any = None, event: Any = None) -> Outcome:
    """The outcome of that name.

    "auto" means a time to event if there are events, counts if there is an exposure, classes for text, boolean and
    two-valued y, and otherwise continuous.
    """
    check_choice("outcome", name, ("auto", *OUTCOMES))
    if name != "auto":
        return OUTCOMES[name]
    if event is not None or is_structured(y):
        return SURVIVAL
    if exposure is not None:
        return COUNTS
    return CLASSES if y is not None and _holds_classes(y) else CONTINUOUS


def numeric_outcome(name: str) -> Outcome:
    """The outcome of a regressor's setting, which is any but classes and a time to event."""
    numbers = (each.name for each in OUTCOMES.values() if not each.categorical and not each.censored)
    check_choice("outcome", name, tuple(numbers))
    return OUTCOMES[name]


def _holds_classes(y: Any) -> bool:
    if np.ndim(y) == 1 and isinstance(y, np.ndarray | list):
        y = np.asarray(y)
        if y.dtype.kind in "fiub":
            return _has_two_values(y)
    frame = as_frame(y, "outcome")  # under any other role than y's, every series and all text become a frame
    if frame is None:
        values = np.asarray(y)
        return values.shape[1:] == (1,) and _holds_classes(values[:, 0])
    keys = list(column_keys(frame, "y").values())
    if len(keys) > 1:
        return False
    numbers = numbers_of(frame[keys[0]], "y")
    return numbers is None or _has_two_values(numbers)


def _has_two_values(values: np.ndarray) -> bool:
    if len(np.unique(values[:1000])) > 3:  # settles a measurement at once, with room for NaN
        return False
    return values.dtype.kind == "b" or int(np.count_nonzero(~np.isnan(np.unique(values).astype(float)))) == 2

"""A time to event as the user gives it: for each row, how long it was followed and whether that ended in the event."""

import re
from dataclasses import dataclass
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd

from causalshift.base.arrays import Floats
from causalshift.base.errors import InputError, listing
from causalshift.data.frames import as_frame

EVENT_WORDS = {
    **dict.fromkeys(("yes", "y", "true", "event", "dead", "died", "death", "deceased", "relapse", "recurrence"), 1.0),
    **dict.fromkeys(("no", "n", "false", "no event", "censored", "censor", "alive", "living"), 0.0),
}
_MARKS_NO_EVENT = re.compile(r"(is_?)?(censored|cnsr|alive|living|survived|\w+[_ -]free)(_?flag)?", re.IGNORECASE)
_CODING = "Write 1 for the event, and 0 for a row that was censored."


@dataclass(frozen=True)
class FollowUp:
    """The `times` (n,) and the `events` (n,), which are 1 or 0. Both are NaN in a row without a label."""

    times: Floats
    events: Floats
    names: tuple[str, str] | None  # of the two columns, if the user's had any

    def check_complete(self) -> "FollowUp":
        """Refuse rows without a label."""
        if (absent := np.isnan(self.times)).any():
            raise InputError(f"Row {absent.argmax()} (counting from 0) lacks its time or its event. Drop such rows.")
        return self


def is_structured(y: Any) -> bool:
    """Whether y is a structured array of two fields, as in scikit-survival."""
    return isinstance(y, np.ndarray) and len(y.dtype.names or ()) == 2


def to_follow_up(y: Any, event: Any = None) -> FollowUp:
    """From the times y and `event`, or from y alone: a structured array, or the two columns time and event."""
    columns = _columns(y) if event is None else [*_columns(y), *_columns(event)]
    if len(columns) != 2:
        raise InputError("A time to event is one column of times and one of events. Pass the times as y, and event=.")
    time, event = columns
    if len(time) != len(event):
        raise InputError(f"event has {len(event):,} rows but y has {len(time):,}. They must describe the same rows.")
    times, events = _times(time), _events(event)
    absent = np.where(np.isnan(times + events), np.nan, 0)
    named = isinstance(time.name, str) and isinstance(event.name, str) and time.name and event.name
    return FollowUp(times + absent, events + absent, (str(time.name), str(event.name)) if named else None)


def _columns(values: Any) -> list[pd.Series]:
    if is_structured(values):  # the event is the boolean field, and otherwise the first as in scikit-survival
        names = sorted(values.dtype.names, key=lambda name: values.dtype[name].kind != "b")
        return [pd.Series(values[name], name=name) for name in reversed(names)]
    series = nw.from_native(values, series_only=True, pass_through=True)
    if isinstance(series, nw.Series):
        return [series.to_pandas()]
    if (frame := as_frame(values, "y")) is not None:
        return [column for _, column in nw.from_native(frame, eager_only=True).to_pandas().items()]
    return [pd.Series(column) for column in np.asarray(values).reshape(len(values), -1).T]


def _times(column: pd.Series) -> Floats:
    try:
        if column.dtype.kind in "mM":
            raise TypeError
        times = pd.to_numeric(column).to_numpy(float, na_value=np.nan)
    except (TypeError, ValueError):
        raise InputError(
            "The times must be numbers. Give each row's days, months or years from entry to the event or censoring."
        ) from None
    if (impossible := (times < 0) | np.isinf(times)).any():
        row = int(impossible.argmax())
        raise InputError(
            f"A time cannot be negative or infinite, and is {times[row]:g} in row {row} (counting from 0). "
            "Mend it, or drop the row."
        )
    return times


def _events(column: pd.Series) -> Floats:
    codes, found = pd.factorize(column)
    shown = listing(sorted(found.tolist(), key=str), 5)
    if len(found) > 2:
        raise InputError(
            f"The event column must have two values, and has {len(found):,}: {shown}. {_CODING} "
            "Competing risks are not handled."
        )
    words = [str(each).strip().lower() for each in found]
    values = [_meaning(word) for word in words]
    if not set(values) <= {0, 1}:
        raise InputError(f"The event column holds {shown}, which does not say which is the event. {_CODING}")
    if _MARKS_NO_EVENT.fullmatch(str(column.name)) and not re.search("censored|alive|living", " ".join(words)):
        raise InputError(
            f"By its name, {column.name!r} marks the rows without the event, which would be taken for events. "
            f'{_CODING} Then call the column "event".'
        )
    return np.append(np.array(values, float), np.nan)[codes]


def _meaning(word: str) -> float:
    """The number that a word, a numeral or a pair such as "1:deceased" stands for. NaN if the pair disagrees."""
    code, _, label = word.partition(":")
    value = EVENT_WORDS.get(code, float(pd.to_numeric(code, errors="coerce")))
    return value if EVENT_WORDS.get(label.strip(), value) == value else np.nan

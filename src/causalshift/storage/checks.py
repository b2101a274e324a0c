"""Checks of a loaded record against what it declares; see `causalshift.base.saved`. A fault is a ValueError."""

from dataclasses import is_dataclass
from operator import attrgetter
from typing import Any

import numpy as np

from causalshift.base.saved import Inherited, Mark
from causalshift.data.estimator import Estimator
from causalshift.storage.hints import saved_fields

Sizes = dict[str, int]
_SCALARS = str | int | float | None


def model_sizes(model: Estimator[Any]) -> Sizes:
    """The sizes that any of a model's records may refer to."""
    features, responses = model.columns_.features, model.columns_.responses.width
    sizes = {"q": len(features.names), "p": features.width, "k": responses, "s": model.outcome_.score_width(responses)}
    if min(sizes.values()) < 1:
        raise ValueError("the model has no columns")
    return sizes | {"m": len(model.environments_)}


def check(value: Any, sizes: Sizes) -> None:
    """Check a record, or the records in a collection, and all those inside."""
    if isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            if not isinstance(item, _SCALARS):
                check(item, sizes)
    elif is_dataclass(value):
        _check_record(value, sizes)


def _check_record(record: Any, sizes: Sizes) -> None:
    known = dict(sizes)  # and the lengths that this record's fields share
    for name, _, marks in saved_fields(record.__class__):
        value, inner = getattr(record, name), dict(sizes)
        if value is None or any(isinstance(mark, Inherited) for mark in marks):
            continue
        for text in (mark for mark in marks if isinstance(mark, str)):
            if "=" in text:
                settings = (each.split("=") for each in text.split(", "))
                inner |= {size: _size(length, record, known) for size, length in settings}
            elif not _fits(value, text, record, known):
                raise ValueError(f"{name} does not have the shape {text}")
        if Mark.FINITE in marks and not np.isfinite(value).all():
            raise ValueError(f"{name} is not finite")
        check(value, inner)
    if "is_sound" in dir(type(record)) and not record.is_sound():
        raise ValueError(f"the parts of a {type(record).__name__} do not fit together")


def _fits(value: Any, text: str, record: Any, known: Sizes) -> bool:
    """Whether the value has the declared shape. A new name enters `known` with the length that it has here."""
    lengths, _, bound = text.partition(" < ")
    shape = (len(value),) if isinstance(value, list | tuple | dict) else value.shape
    if len(shape) != len(lengths.split(", ")):
        return False
    for length, found in zip(lengths.split(", "), shape, strict=True):
        if length.isidentifier() and length not in dir(record):
            known.setdefault(length, found)
        if _size(length, record, known) != found:
            return False
    return not bound or bool(((value >= 0) & (value < _size(bound, record, known))).all())


def _size(length: str, record: Any, known: Sizes) -> int:
    if " + " in length:
        return sum(_size(term, record, known) for term in length.split(" + "))
    if length.isdigit():
        return int(length)
    found = known[length] if length in known else attrgetter(length)(record)
    return int(found) if isinstance(found, int | np.integer) else len(found)

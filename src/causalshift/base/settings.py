"""Checks on the values of settings."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np

from causalshift.base.errors import InputError, listing


def check_choice(name: str, value: Any, options: Collection[str]) -> None:
    if not isinstance(value, str) or value not in options:
        raise InputError(f"{name} must be one of {listing(options, 20)}, not {value!r}.")


def check_number(name: str, value: Any, high: float = math.inf, *, infinite: bool = False) -> float:
    """`value` as a float from 0 to `high`."""
    if isinstance(value, Real) and not isinstance(value, bool):
        number = float(value)
        if 0 <= number <= high and (infinite or math.isfinite(number)):
            return number
    allowed = f"from 0 to {high:g}" if high < math.inf or infinite else "that is finite and at least 0"
    raise InputError(f"{name} must be a number {allowed}, not {value!r}.")


def check_count(name: str, value: Any, least: int = 1) -> int:
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
        raise InputError(f"{name} must be a whole number, at least {least}, not {value!r}.")
    return int(value)


def check_tunable(name: str, value: Any, *, infinite: bool = False) -> float | None:
    """A setting that is a number, or None where it says "auto"."""
    if isinstance(value, str):
        if value != "auto":
            raise InputError(f'{name} must be "auto" or a number, not {value!r}.')
        return None
    return check_number(name, value, infinite=infinite)


def check_seed(random_state: Any) -> int:
    """A seed below 2³¹, from a number or a generator. None gives 0, so that a fit is repeatable."""
    if isinstance(random_state, np.random.RandomState | np.random.Generator):
        return int(random_state.random() * 2**31)
    return 0 if random_state is None else check_count("random_state", random_state, least=0) % 2**31

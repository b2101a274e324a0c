"""The failures that users see, and the checks on settings that raise them."""

import difflib
import math
from collections.abc import Collection, Iterable
from importlib import import_module
from numbers import Integral, Real
from typing import Any


class InputError(ValueError):
    """The data or settings cannot give a right answer. The message names the cause and the remedy."""


class ConvergenceError(RuntimeError):
    """A solver stopped short of an answer that can be trusted."""


def listing(items: Iterable[Any], most: int = 8) -> str:
    """The first few items, quoted, for a message."""
    items = list(items)
    shown = ", ".join(repr(item) for item in items[:most])
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"


def suggest(wanted: Any, options: Collection[Any]) -> str:
    """A sentence that names the option nearest in spelling."""
    spelled = {str(option).casefold(): option for option in options}
    nearest = difflib.get_close_matches(str(wanted).casefold(), spelled, n=1, cutoff=0)
    return f"The nearest is {spelled[nearest[0]]!r}." if nearest else ""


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


class MissingExtra(ImportError):
    """An optional part of causalshift is not installed."""


def require(module: str, extra: str) -> Any:
    """Import a module that comes with one of the package's extras."""
    try:
        return import_module(module)
    except ImportError as error:
        raise MissingExtra(
            f'This needs {module}, from the "{extra}" extra. In causalshift\'s folder, run: pip install ".[{extra}]"'
        ) from error

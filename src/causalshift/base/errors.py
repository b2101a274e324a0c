"""The failures that users see, and the words for their messages."""

import difflib
from collections.abc import Collection, Iterable
from importlib import import_module
from typing import Any

ALLOW_MISSING = (
    "Missing values and new categories in the predictors are allowed by compare, the blend (--method blend), "
    "BoostedRegressor and BoostedClassifier (--method boosted), and any model inside Imputed."
)


class InputError(ValueError):
    """The data or settings cannot give a right answer. The message names the cause and the remedy."""


class NoMinimiser(InputError):
    """The objective is unbounded below at this setting, as DRIG's is from `gamma_max_` on."""


class ConvergenceError(RuntimeError):
    """A solver stopped short of an answer that can be trusted."""


def listing(items: Iterable[Any], most: int = 8) -> str:
    """The first few items, quoted, for a message."""
    items = list(items)
    shown = ", ".join(repr(item) for item in items[:most])
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"


def counted(count: int, noun: str) -> str:
    """A number with its noun, such as "1 row" or "2,000 rows"."""
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def suggest(wanted: Any, options: Collection[Any]) -> str:
    """A sentence that names the option nearest in spelling."""
    spelled = {str(option).casefold(): option for option in options}
    nearest = difflib.get_close_matches(str(wanted).casefold(), spelled, n=1, cutoff=0)
    return f"The nearest is {spelled[nearest[0]]!r}." if nearest else ""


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

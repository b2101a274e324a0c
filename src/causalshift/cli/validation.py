"""A `Validation` in the terminal, in tables narrow enough for it, and as JSON."""

import shutil
import textwrap
from typing import Any

import numpy as np
import pandas as pd

from causalshift.cli.printing import say, show_table
from causalshift.comparison.wording import number
from causalshift.validation.summary import Validation

_GAP = 3  # between the columns of a printed table


def show_summary(validation: Validation, title: str) -> None:
    """Print each metric's pooled value with its intervals."""
    pooled = validation.pooled
    columns = {
        "estimate": ["" if np.isnan(value) else number(value) for value in pooled["estimate"]],
        "95% CI": _ranges(pooled["low"], pooled["high"]),
        "next environment": _ranges(pooled["next_low"], pooled["next_high"]),
        "I²": ["" if np.isnan(share) else f"{share:.0%}" for share in pooled["i_squared"]],
    }
    show_narrow(title, pd.DataFrame({name: cells for name, cells in columns.items() if any(cells)}, pooled.index))


def explain_summary() -> None:
    """Print what the columns of a summary over several environments mean."""
    show_text(
        'The estimate is that of a typical environment, by random effects. "next environment" is the 95% prediction '
        "interval for a new one, given three or more. I² is the share of their variance that chance does not explain."
    )


def show_narrow(title: str, table: pd.DataFrame) -> None:
    """Print a table, with the columns that do not fit in the terminal below the others."""
    say(f"\n{title}")
    room = _width() - max(len(str(label)) for label in [table.index.name, *table.index])
    panels: list[list[str]] = []
    left = 0
    for name, cells in table.items():
        needed = _GAP + max(len(f"{cell:,}" if isinstance(cell, int) else cell) for cell in [name, *cells])
        if needed > left:
            panels.append([])
            left = room
        panels[-1].append(str(name))
        left -= needed
    for names in panels:
        say()
        show_table(table[names])


def show_text(text: str) -> None:
    """Print a paragraph."""
    say(f"\n{textwrap.fill(text, min(_width(), 100))}")


def as_json(validation: Validation) -> dict[str, Any]:
    """The summary by metric, and the metrics by environment."""
    return {"pooled": validation.pooled.to_dict("index"), "environments": validation.by_environment.to_dict("index")}


def _ranges(lows: pd.Series, highs: pd.Series) -> list[str]:
    return ["" if np.isnan(low) else f"{number(low)} to {number(high)}" for low, high in zip(lows, highs, strict=True)]


def _width() -> int:
    return shutil.get_terminal_size((100, 24)).columns

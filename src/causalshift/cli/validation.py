"""A `Validation` in the terminal, in tables narrow enough for it, and as JSON."""

import shutil
import textwrap
from typing import Any

import pandas as pd

from causalshift.cli.printing import say, show_table
from causalshift.validation.summary import POOLED_CAPTION, Validation

_GAP = 3  # between the columns of a printed table


def show_summary(validation: Validation, title: str) -> None:
    """Print each metric's pooled value with its intervals."""
    show_narrow(title, validation.printed_sections()[0].table)


def explain_summary() -> None:
    """Print what the columns of a summary over several environments mean."""
    show_text(POOLED_CAPTION)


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
    say(f"\n{textwrap.fill(text, min(_width(), 100), break_on_hyphens=False)}")


def as_json(validation: Validation) -> dict[str, Any]:
    """The summary by metric, and the metrics by environment."""
    return {"pooled": validation.pooled.to_dict("index"), "environments": validation.by_environment.to_dict("index")}


def _width() -> int:
    return shutil.get_terminal_size((100, 24)).columns

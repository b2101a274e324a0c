"""Tables and JSON on stdout, notes on stderr. Users' text is never read as markup."""

import json
import math
import re
import sys
from typing import Any

import pandas as pd
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from causalshift.base.display import Result, Section, number, wrap

_MOST_ROWS = 60


def _safe(text: str) -> str:
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", "\ufffd", text)  # a label must not steer the terminal


def say(text: str = "") -> None:
    """Print a line of the result."""
    print(_safe(text))


def note(text: str) -> None:
    """Print a line about the work, apart from the result."""
    print(_safe(text), file=sys.stderr)


def show_json(result: dict[str, Any]) -> None:
    """Print strict JSON."""
    print(json.dumps(_strict(result), indent=2))


def with_json_keys(table: pd.DataFrame) -> pd.DataFrame:
    """A table whose columns have underscores for their spaces and hyphens."""
    return table.rename(columns=lambda name: re.sub("[ -]", "_", name))


def _strict(value: Any) -> Any:
    """JSON has no infinity or NaN: they become "inf" and null."""
    if isinstance(value, dict):
        return {str(key): _strict(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_strict(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value


def show_table(frame: pd.DataFrame, digits: int = 6) -> None:
    """Print the first rows of a table, to so many significant digits."""

    def cell(value: Any) -> Text:
        if isinstance(value, bool):
            return Text("yes" if value else "no")
        if isinstance(value, float):
            return Text("" if math.isnan(value) else number(value, digits))
        return Text(f"{value:,}" if isinstance(value, int) else _safe(str(value)))

    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    table.add_column(cell(frame.index.name or ""))
    for name, kind in frame.dtypes.items():
        table.add_column(cell(name), justify="right" if kind.kind in "fiu" else "left")
    for label, *values in frame.head(_MOST_ROWS).itertuples():
        table.add_row(cell(label if isinstance(label, float) else str(label)), *map(cell, values))
    Console(width=10_000).print(table)  # a narrow terminal must not cut digits off
    if len(frame) > _MOST_ROWS:
        say(f"... and {len(frame) - _MOST_ROWS:,} more rows; --json prints them all.")


def show_result(result: Result) -> None:
    """Print a verdict and its tables."""
    say(wrap(result.verdict))
    show_sections(result.printed_sections())


def show_sections(sections: list[Section]) -> None:
    """Print tables with their titles and captions."""
    for title, table, caption in sections:
        say(f"\n{title}\n")
        show_table(table, digits=4)
        say(f"\n{wrap(caption)}")

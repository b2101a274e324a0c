"""Results that read well in a terminal and in a notebook."""

from abc import ABC, abstractmethod
from functools import partial
from html import escape
from textwrap import fill
from typing import NamedTuple

import pandas as pd

_WIDTH = 100


class Section(NamedTuple):
    """A table with its title and caption."""

    title: str
    table: pd.DataFrame
    caption: str  # what the columns mean


class Result(ABC):
    """A verdict, followed by titled tables."""

    @property
    @abstractmethod
    def verdict(self) -> str:
        """The finding, in a few sentences."""

    @abstractmethod
    def sections(self) -> list[Section]:
        """The tables behind the verdict."""

    def printed_sections(self) -> list[Section]:
        """The tables for a terminal, which has less room than a page."""
        return self.sections()

    def __repr__(self) -> str:
        parts = [wrap(self.verdict)]
        for title, table, caption in self.printed_sections():
            cells = table.to_string(max_rows=30, float_format=partial(number, digits=4), na_rep="", line_width=_WIDTH)
            parts.append(f"{title}\n{cells}\n{wrap(caption)}")
        return "\n\n".join(parts)

    def _repr_html_(self) -> str:
        tables = (
            f"<h4>{escape(title)}</h4>{as_html(table, 30)}<p>{escape(caption)}</p>"
            for title, table, caption in self.sections()
        )
        verdict = escape(self.verdict).replace("\n", "<br>")
        # These classes stop MathJax from reading a label such as $x$ as a formula.
        return f'<div class="tex2jax_ignore mathjax_ignore"><p><b>{verdict}</b></p>{"".join(tables)}</div>'


def wrap(text: str) -> str:
    """Text in lines that fit a terminal. Its own line breaks stay, and the items of a list hang."""
    lines = []
    for line in text.split("\n"):
        indent = "  " if line.startswith("- ") else ""
        lines.append(fill(line, _WIDTH, subsequent_indent=indent, break_on_hyphens=False))
    return "\n".join(lines)


def number(value: float, digits: int = 3) -> str:
    """So many significant digits, without an exponent where one is not needed."""
    rounded = float(f"{value:.{digits}g}")
    whole = abs(rounded) >= 10 ** (digits - 1)
    return f"{rounded:,.0f}" if whole and abs(rounded) < 1e12 else f"{rounded:,.{digits}g}"


def as_html(table: pd.DataFrame, rows: int | None = None) -> str:
    """An HTML table of at most `rows` rows, with every cell escaped."""
    flat = table.rename_axis(index=None, columns=table.index.name)
    return flat.to_html(max_rows=rows, float_format="{:.4g}".format, na_rep="", border=0, escape=True)

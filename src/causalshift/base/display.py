"""Results that read well in a terminal and in a notebook."""

from abc import ABC, abstractmethod
from html import escape
from textwrap import fill
from typing import NamedTuple

import pandas as pd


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

    def __repr__(self) -> str:
        tables = (
            f"{title}\n{table.to_string(max_rows=30, float_format='{:.4g}'.format)}\n{fill(caption, 100)}"
            for title, table, caption in self.sections()
        )
        return "\n\n".join([fill(self.verdict, 100), *tables])

    def _repr_html_(self) -> str:
        tables = (
            f"<h4>{escape(title)}</h4>{as_html(table, 30)}<p>{escape(caption)}</p>"
            for title, table, caption in self.sections()
        )
        # These classes stop MathJax from reading a label such as $x$ as a formula.
        return f'<div class="tex2jax_ignore mathjax_ignore"><p><b>{escape(self.verdict)}</b></p>{"".join(tables)}</div>'


def as_html(table: pd.DataFrame, rows: int | None = None) -> str:
    """An HTML table of at most `rows` rows, with every cell escaped."""
    flat = table.rename_axis(index=None, columns=table.index.name)
    return flat.to_html(max_rows=rows, float_format="{:.4g}".format, na_rep="", border=0, escape=True)

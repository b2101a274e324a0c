"""A fitted model as JSON and as text."""

from textwrap import fill
from typing import Any

from causalshift.base.errors import counted
from causalshift.cli.printing import say, show_table
from causalshift.data.protocols import Model


def summary_as_json(model: Model) -> dict[str, Any]:
    """The model's summary as plain values."""
    summary = model.summary()
    return {
        **({"headline": summary.headline} if summary.headline else {}),
        "method": summary.method,
        **{name: fact.value for name, fact in summary.facts.items()},
        **summary.details,
        "intervals": summary.intervals,
        "environments": model.environments_,
    }


def show_model(model: Model) -> None:
    """Print the model's summary."""
    summary, rows = model.summary(), model.environments_
    if summary.headline:
        say(fill(summary.headline, 100) + "\n")
    say(f"{summary.method} on {sum(rows.values()):,} rows in {counted(len(rows), 'environment')}")
    say("\n".join(summary.lines()))
    if summary.coefficients is not None:
        say()
        show_table(summary.coefficients)

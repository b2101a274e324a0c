"""A fitted model as JSON and as text."""

from typing import Any

from causalshift.base.errors import counted
from causalshift.cli.printing import say, show_table
from causalshift.core.protocols import Model


def summary_as_json(model: Model) -> dict[str, Any]:
    """The model's summary as plain values."""
    summary = model.summary()
    return {
        "method": summary.method,
        **{name: fact.value for name, fact in summary.facts.items()},
        **summary.details,
        "intervals": summary.intervals,
        "environments": model.environments_,
    }


def show_model(model: Model) -> None:
    """Print the model's summary."""
    summary, rows = model.summary(), model.environments_
    say(f"{summary.method} on {sum(rows.values()):,} rows in {counted(len(rows), 'environment')}")
    for name, fact in summary.facts.items():
        if fact.value is not None:
            shown = f"{fact.value:g}" if isinstance(fact.value, float) else fact.value
            say(f"{name}: {shown} ({fact.meaning})")
    say(summary.intervals)
    if summary.coefficients is not None:
        say()
        show_table(summary.coefficients)

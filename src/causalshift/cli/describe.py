"""A fitted model as JSON and as text."""

from typing import Any

from causalshift.base.display import wrap
from causalshift.base.errors import counted
from causalshift.cli.printing import say, with_json_keys
from causalshift.data.equation import Equation
from causalshift.data.protocols import Model


def summary_as_json(model: Model) -> dict[str, Any]:
    """The model's summary as plain values."""
    summary = model.summary()
    return {
        **({"headline": summary.headline} if summary.headline else {}),
        "method": summary.method,
        **{name: fact.value for name, fact in summary.facts.items()},
        **summary.details,
        **equation_as_json(summary.equation),
        "intervals": summary.intervals,
        "environments": model.environments_,
    }


def equation_as_json(equation: Equation | None) -> dict[str, Any]:
    """A linear model's table and its notes as plain values, or nothing."""
    if equation is None:
        return {}
    table = with_json_keys(equation.table().reset_index())
    return {"coefficients": table.to_dict("records"), "coefficient_notes": equation.notes()}


def show_model(model: Model) -> None:
    """Print the model's summary."""
    summary, rows = model.summary(), model.environments_
    if summary.headline:
        say(wrap(summary.headline) + "\n")
    say(f"{summary.method} on {sum(rows.values()):,} rows in {counted(len(rows), 'environment')}")
    say("\n".join(summary.lines()))
    if summary.coefficients is not None:
        say("\n" + summary.coefficients_as_text())

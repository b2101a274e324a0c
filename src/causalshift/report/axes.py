"""What all plots share: colours, axes and users' labels."""

from collections.abc import Iterable
from typing import Any

from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator

from causalshift.comparison.result import Comparison

BLUE, ORANGE, GREY = "#0072b2", "#d55e00", "#666666"
NAMED = 25  # up to this many environments or columns are labelled one by one
NO_MODEL = "This comparison recommends no model, as it has too few environments."
NO_TEST = "This comparison has no test data. Pass test= to compare."


def open_axes(ax: Axes | None) -> Axes:
    """These axes, or those of a new figure, without a frame at the top and right."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def log_ticks(axis: Axis) -> None:
    """Plain numbers at 1, 2 and 5 times each power of ten, for a logarithmic axis that spans up to three."""
    axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axis.set_minor_locator(NullLocator())


def as_text(labels: Iterable[Any], longest: int = 26) -> list[str]:
    """Users' labels, shortened, and with no $ left to start a formula."""
    texts = ("".join(c if c.isprintable() else " " for c in str(label)) for label in labels)
    return [(text if len(text) <= longest else text[: longest - 1] + "…").replace("$", r"\$") for text in texts]


def label_right(ax: Axes, places: Iterable[float], texts: list[str]) -> None:
    """A column of text to the right of a plot, at these heights."""
    right = ax.secondary_yaxis("right")
    right.set_yticks(list(places), texts, fontsize="small")
    right.tick_params(length=0, pad=6)
    right.spines["right"].set_visible(False)


def coverage_label(comparison: Comparison) -> str:
    """The title of an axis that shows coverage."""
    return f"share of rows inside the 90% {'set' if comparison.outcome.categorical else 'interval'}"

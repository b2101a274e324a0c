"""A forest plot: one metric in each environment, its pooled value, and the prediction interval."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, MaxNLocator, ScalarFormatter

from causalshift.base.display import number
from causalshift.outcomes.metrics import LOG, Scale, metric_of
from causalshift.report.axes import BLUE, GREY, NAMED, ORANGE, as_text, label_right, log_ticks
from causalshift.validation.summary import Validation

_WIDEST = 3  # an interval runs off the axis if it is so many times as wide as all the usual ones together


def forest_height(environments: int) -> float:
    """In inches."""
    return 1.5 + 0.21 * min(environments, NAMED)


def draw_forest(ax: Axes, validation: Validation, metric: str, ideal: float | None) -> None:
    """A few environments are named, with their figures. Many are sorted by their estimate, without."""
    rows, pooled = validation.intervals(metric), validation.pooled.loc[metric].to_dict()
    named = len(rows) <= NAMED
    if not named:
        rows = rows.dropna(subset="estimate").sort_values("estimate")
    summary = pd.DataFrame(
        {
            "pooled": [pooled["estimate"], pooled["low"], pooled["high"]],
            "next environment": [np.nan, pooled["next_low"], pooled["next_high"]],
        },
        ["estimate", "low", "high"],
    ).T
    _set_value_axis(ax, rows, summary, metric_of(metric).scale, ideal)
    lines = min(len(rows), NAMED)
    places, below = np.linspace(0, lines - 1, len(rows)), lines + np.array([0.5, 1.5])
    areas = (10 + 40 * rows["n"] / rows["n"].max()).to_numpy() / (1 if named else 4)
    _draw_intervals(ax, places, rows, BLUE, 1.2 if named else 0.6)
    ax.scatter(rows["estimate"], places, areas, BLUE, marker="s", linewidths=0)
    corners = [pooled[name] for name in ("low", "estimate", "high", "estimate")]
    ax.fill(corners, below[0] + np.array([0, 0.4, 0, -0.4]), facecolor="#bbbbbb", edgecolor="black")
    _draw_intervals(ax, below[:1], summary.head(1), "black", 1.2)
    _draw_intervals(ax, below[1:], summary.tail(1), ORANGE, 3)

    labelled, ticks = (pd.concat([rows, summary]), [*places, *below]) if named else (summary, list(below))
    ax.set_yticks(ticks, as_text(labelled.index), fontsize="small")
    label_right(ax, ticks, [_figures(*row) for row in labelled[["estimate", "low", "high"]].to_numpy()])
    ax.tick_params(axis="y", length=0, pad=6)
    ax.spines["left"].set_visible(False)
    ax.set(ylim=(below[1] + 0.8, -0.8), xlabel=as_text([metric_of(metric).title], 50)[0])
    if not named:
        middle = f"{len(rows):,}\nenvironments,\nin order"
        ax.text(-0.02, 0.55, middle, transform=ax.transAxes, ha="right", fontsize="small")


def _set_value_axis(ax: Axes, rows: pd.DataFrame, summary: pd.DataFrame, scale: Scale, ideal: float | None) -> None:
    """Span the intervals but the widest, on the log scale if the metric has it, and mark the ideal value."""
    logarithmic = scale is LOG and rows["estimate"].dropna().median() > 0
    each, pooled = _ends(rows, logarithmic), _ends(summary, logarithmic)
    shown = _values_within(each, _WIDEST * (each["high"] - each["low"]).dropna().median())
    for ends in (each, pooled):
        shown += _values_within(ends, _WIDEST * np.ptp(shown or 0))
    if ideal is not None and scale.limits[0] < ideal < scale.limits[1]:
        ax.axvline(ideal, color=GREY, linestyle=":")
        shown.append(np.log(ideal) if logarithmic else ideal)
    low, high = min(shown, default=0), max(shown, default=1)
    margin = 0.05 * (high - low) or 0.05
    limits = np.array([low - margin, high + margin])
    if logarithmic:
        ax.set_xscale("log")
        log_ticks(ax.xaxis)
    if not logarithmic or high - low < np.log(10):
        ax.xaxis.set_major_locator(MaxNLocator(4))
        ax.xaxis.set_major_formatter(ScalarFormatter(useOffset=False))
        ax.xaxis.get_offset_text().set(x=1.05, ha="left")  # a power of ten, clear of the axis's title
    elif high - low > np.log(100):
        ax.xaxis.set_major_locator(LogLocator(numticks=5))
    ax.set_xlim(*(np.exp(limits) if logarithmic else limits))


def _ends(rows: pd.DataFrame, logarithmic: bool) -> pd.DataFrame:
    ends = rows[["low", "estimate", "high"]]
    return pd.DataFrame(np.log(ends.where(ends > 0))) if logarithmic else ends


def _values_within(ends: pd.DataFrame, width: float) -> list[float]:
    """The finite values in the rows whose interval is no wider than that."""
    values = ends[~(ends["high"] - ends["low"] > width)].to_numpy(float)
    return list(values[np.isfinite(values)])


def _draw_intervals(ax: Axes, places: np.ndarray, rows: pd.DataFrame, colour: str, width: float) -> None:
    """Lines from `low` to `high`, with an arrow where one runs off the axis."""
    left, right = ax.get_xlim()
    ax.hlines(places, rows["low"].clip(left, right), rows["high"].clip(left, right), color=colour, linewidth=width)
    for edge, beyond, marker in ((left, rows["low"] < left, "<"), (right, rows["high"] > right, ">")):
        ax.scatter(np.full(beyond.sum(), edge), places[beyond], 16 + 8 * width, colour, marker=marker, clip_on=False)


def _figures(estimate: float, low: float, high: float) -> str:
    value = "" if np.isnan(estimate) else number(estimate)
    interval = "" if np.isnan(low) else f"({number(low)} to {number(high)})"
    return f"{value} {interval}".strip() or "unknown"

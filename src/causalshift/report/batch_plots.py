"""Plots of the batches in a `Diagnosis`."""

import math

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from causalshift.base.errors import InputError
from causalshift.diagnosis.result import AT_FAULT, BEYOND, LIKE, NOT_CHECKED, Diagnosis
from causalshift.report.axes import BLUE, GREY, NAMED, ORANGE, as_text, log_ticks, open_axes
from causalshift.report.batches import in_order, without_small_batches

_MARKS = {LIKE: (BLUE, "o"), BEYOND: ("#e69f00", "^"), AT_FAULT: (ORANGE, "s"), NOT_CHECKED: (GREY, "o")}


def plot_batches(diagnosis: Diagnosis, *, ordered: bool | str = "auto", ax: Axes | None = None) -> Axes:
    """Plot each batch's expected loss with its 90% range, in the colour of its answer, and any actual loss.

    A model that was not calibrated has no expected loss, so its batches' stretch is shown. Batches of under five rows
    or labels are left out.

    Parameters
    ----------
    diagnosis : Diagnosis
    ordered : bool or "auto"
        Whether the batches follow each other in time. Otherwise they are in order of concern.
    ax : matplotlib Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    Axes
    """
    batches, in_time = _shown(diagnosis, ordered)
    ax, places = open_axes(ax), np.arange(len(batches))
    if diagnosis.loss_name is None:
        stretch = batches["stretch"]
        infinite = np.isinf(stretch)
        _draw(ax, batches, stretch.mask(infinite), in_time)
        for place in places[infinite]:
            ax.text(place, 0.95, "∞", color=ORANGE, ha="center", transform=ax.get_xaxis_transform())
        ax.axhline(1, color=GREY, linestyle=":", label="training")
        ax.set_ylabel("stretch")
    else:
        colours = [_MARKS[answer][0] for answer in batches["answer"]]
        ax.vlines(places, batches["low"], batches["high"], colors=colours, alpha=0.35, linewidth=_size(batches) / 8)
        _draw(ax, batches, batches["expected loss"], in_time)
        if "loss" in batches:
            ax.scatter(places, batches["loss"], _size(batches), "black", marker="x", label="actual", zorder=3)
        ax.axhline(batches["usual loss"].iloc[0], color=GREY, linestyle=":", label="usual")
        ax.set_ylabel(diagnosis.loss_name)
    low, high = ax.dataLim.intervaly
    if high > 10 * low > 0:
        ax.set_yscale("log")
        if high < 1000 * low:
            log_ticks(ax.yaxis)
    else:
        ax.set_ylim(0, 1.1 * high)
    _legend(ax)
    return ax


def plot_batch_coverage(diagnosis: Diagnosis, *, ordered: bool | str = "auto", ax: Axes | None = None) -> Axes:
    """Plot how the 90% intervals or sets cover in each batch with five labels or more.

    `diagnosis`, `ordered`, `ax` and the result are as in `plot_batches`.
    """
    batches, in_time = _shown(diagnosis, ordered)
    if not has_coverage(batches):
        raise InputError("This diagnosis has no coverage. Pass y to diagnose, with a calibrated model.")
    ax = open_axes(ax)
    _draw(ax, batches, batches["coverage"], in_time)
    ax.axhline(0.9, color=GREY, linestyle=":", label="promised")
    ax.set(ylabel="coverage at a level of 90%", ylim=(min(0.7, batches["coverage"].min() - 0.05), 1.02))
    _legend(ax)
    return ax


def has_coverage(batches: pd.DataFrame) -> bool:
    """Whether it was measured in any of these batches."""
    return "coverage" in batches and bool(batches["coverage"].notna().any())


def _shown(diagnosis: Diagnosis, ordered: bool | str) -> tuple[pd.DataFrame, bool]:
    shown = without_small_batches(diagnosis)
    if shown.batches.empty:
        raise InputError("Every batch has under five rows or labels, so a plot would show single rows. Join them.")
    return in_order(shown, ordered)


def _draw(ax: Axes, batches: pd.DataFrame, values: pd.Series, in_time: bool) -> None:
    """One mark for each batch, which tells its answer, above its name."""
    places = np.arange(len(batches))
    if in_time:
        ax.plot(places, values, color=GREY, linewidth=0.8, zorder=1)
    for answer, (colour, marker) in _MARKS.items():
        if (chosen := (batches["answer"] == answer).to_numpy()).any():
            ax.scatter(places[chosen], values[chosen], _size(batches), colour, marker=marker, label=answer, zorder=2)
    step = math.ceil(len(batches) / NAMED)
    ax.set_xticks(places[::step], as_text(batches.index[::step]), rotation=40, ha="right", fontsize="small")
    ax.set_xlim(-0.7, len(batches) - 0.3)


def _size(batches: pd.DataFrame) -> float:
    return 40 if len(batches) <= 2 * NAMED else 10


def _legend(ax: Axes) -> None:
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize="small")

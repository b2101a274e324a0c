"""Plots of the methods in a `Comparison`, and of a `Diagnosis`."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from causalshift.base.errors import InputError
from causalshift.base.settings import check_choice
from causalshift.comparison.descriptions import tuned_value
from causalshift.comparison.failures import mean_test_coverage_fails
from causalshift.comparison.result import Comparison
from causalshift.diagnosis.result import Diagnosis
from causalshift.report.axes import BLUE, GREY, NAMED, NO_TEST, ORANGE, as_text, coverage_label, log_ticks, open_axes
from causalshift.report.pooling import with_small_environments_pooled


def plot_errors(comparison: Comparison, *, test: bool = False, ax: Axes | None = None) -> Axes:
    """Plot each method's error in each environment, one dot for each.

    Parameters
    ----------
    comparison : Comparison
    test : bool
        Whether to show the test environments in place of the held-out ones.
    ax : matplotlib Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    Axes
    """
    comparison = with_small_environments_pooled(comparison)
    errors = comparison.test_errors if test else comparison.errors
    if errors is None:
        raise InputError(NO_TEST)
    ax, jitter = open_axes(ax), np.random.default_rng(0).uniform(-0.22, 0.22, len(errors))
    edge = _error_axis(ax, pd.concat([comparison.errors, comparison.test_errors]), comparison.pooled)
    style = {"s": 30 if len(errors) <= NAMED else 14, "alpha": min(0.7, 6 / np.sqrt(len(errors))), "linewidths": 0}
    for row, (name, values) in enumerate(errors.items()):
        colour = ORANGE if name == comparison.recommended else BLUE
        for marker, chosen in (("o", values <= edge), (">", values > edge)):
            ax.scatter(values[chosen].clip(upper=edge), row + jitter[chosen], marker=marker, color=colour, **style)
    means = errors.mean().where(errors.mean() <= edge)
    ax.scatter(means, range(len(means)), marker="|", s=260, color="black", label="mean", zorder=0.5)
    if errors.max(axis=None) > edge:
        ax.scatter([], [], marker=">", color=BLUE, label="off the scale")
    ax.axvline(errors[comparison.pooled].max(), color=GREY, linestyle=":", label=f"worst for {comparison.pooled}")
    ax.set_yticks(range(errors.shape[1]), as_text(errors.columns))
    kind = "test" if test else "held-out" if comparison.held_out else "training"
    ax.set(ylim=(errors.shape[1] - 0.5, -0.5), xlabel=f"{comparison.loss_name} in each {kind} environment")
    ax.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=3, frameon=False, fontsize="small")
    return ax


def _error_axis(ax: Axes, errors: pd.DataFrame, pooled: str) -> float:
    """One range for held-out and test errors. Returns its end, which keeps a poor method from squeezing the rest."""
    low, high = errors.min(axis=None), min(errors.max(axis=None), 3 * errors[pooled].max())
    if 1000 * low > high > 10 * low:
        ax.set_xscale("log")
        log_ticks(ax.xaxis)
    ax.update_datalim([(low, 0), (high, 0)])
    return float(high)


def _tuning_axis(ax: Axes, comparison: Comparison, method: str, values: Any) -> None:
    ax.set_xscale("asinh", linear_width=0.6)
    ticks = [tick for tick in (0, 1, 3, 10, 30, 100) if tick <= max(values)]
    ax.set_xticks(ticks, list(map(str, ticks)))
    ax.set_xlim(0, max(max(values), 1))
    ax.minorticks_off()
    if tuned := tuned_value(comparison.models[method]):
        symbol, value = tuned
        ax.axvline(value, color=ORANGE, linestyle="--", linewidth=1)
        ax.set(xlabel=symbol, title=as_text([method])[0])


def plot_path(comparison: Comparison, method: str = "DRIG", *, ax: Axes | None = None) -> Axes:
    """Plot the error against γ or λ, with quantile bands over environments and the value in use dashed.

    Parameters
    ----------
    comparison : Comparison
    method : str
        One that has a path, such as "anchor", "DRIG" or "IPP".
    ax : matplotlib Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    Axes
    """
    check_choice("method", method, comparison.paths)
    comparison = with_small_environments_pooled(comparison)
    ax, table = open_axes(ax), comparison.paths[method]
    values = table.columns.to_numpy(float)
    for low, alpha in ((0.1, 0.15), (0.25, 0.25)):
        bands = table.quantile([low, 1 - low]).to_numpy()
        ax.fill_between(values, *bands, color=BLUE, alpha=alpha, linewidth=0, label=f"middle {1 - 2 * low:.0%}")
    ax.plot(values, table.median(), color=BLUE, label="median")
    ax.plot(values, table.max(), color="black", linewidth=1, label="worst")
    ceiling = 3 * comparison.errors[comparison.pooled].max()
    if table.max(axis=None) > ceiling > 0:  # a path that explodes would flatten the part that matters
        ax.set_ylim(0, ceiling)
    _tuning_axis(ax, comparison, method, values)
    ax.set_ylabel(comparison.loss_name)
    ax.legend(loc="upper center", bbox_to_anchor=(0.5, -0.2), ncols=2, frameon=False, fontsize="small")
    return ax


def plot_coefficients(comparison: Comparison, method: str = "DRIG", *, ax: Axes | None = None) -> Axes:
    """Plot the effect of one standard deviation of each column against γ or λ, naming the six largest.

    Parameters
    ----------
    comparison : Comparison
    method : str
        One that has a path, such as "anchor", "DRIG" or "IPP".
    ax : matplotlib Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    Axes
    """
    check_choice("method", method, comparison.coefficients)
    ax, table = open_axes(ax), comparison.coefficients[method]
    first = next(iter(comparison.coefficients.values()))  # so that a column has one colour in every method's plot
    order = first.abs().median().sort_values(ascending=False).index
    if len(order) > 6:
        ax.plot(table.index, table[order[6:200]], color="#cccccc", linewidth=0.8)
    lines = ax.plot(table.index, table[order[:6]])
    ax.axhline(0, color=GREY, linewidth=0.5)
    _tuning_axis(ax, comparison, method, table.index)
    ax.set_ylabel("effect of one standard deviation")
    ax.legend(
        lines,
        as_text(order[:6]),
        loc="upper center",
        bbox_to_anchor=(0.5, -0.2),
        ncols=2,
        frameon=False,
        fontsize="small",
    )
    return ax


def plot_coverage(comparison: Comparison, *, test: bool = False, ax: Axes | None = None) -> Axes:
    """Plot how the recommended model's 90% intervals cover in each environment. What fails is orange.

    Parameters
    ----------
    comparison : Comparison
    test : bool
        Whether to show the test environments in place of the held-out ones.
    ax : matplotlib Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    Axes
    """
    if comparison.model is None or (test and comparison.test_intervals is None):
        raise InputError("This comparison has no calibrated model, or no test data.")
    if comparison.horizon is not None:
        raise InputError(comparison.model.promise_)
    shown = with_small_environments_pooled(comparison)
    coverage = (shown.test_coverage if test else comparison.model.coverage_).sort_values()
    ax, named = open_axes(ax), len(coverage) <= NAMED
    fails = coverage.index.isin((shown.test_coverage_failures if test else shown.coverage_failures).index)
    ax.scatter(coverage, np.arange(1, len(coverage) + 1), s=22 if named else 8, c=np.where(fails, ORANGE, BLUE))
    ax.axvline(0.9, color=GREY, linestyle=":")
    if test and mean_test_coverage_fails(shown):
        ax.axvline(coverage.mean(), color=ORANGE, linewidth=1)
        ax.title.set_color(ORANGE)
    if named:
        ax.set_yticks(np.arange(1, len(coverage) + 1), as_text(coverage.index), fontsize="small")
    else:
        ax.set_ylabel("environments, in order of coverage")
    ax.set(xlabel=coverage_label(comparison), title=f"{'test' if test else 'held out'}: mean {coverage.mean():.2f}")
    ax.set_xlim(min(0.7, coverage.min() - 0.03), 1.01)
    return ax


def plot_directions(diagnosis: Diagnosis, *, ax: Axes | None = None) -> Axes:
    """Plot how each column moves along the most shifted directions, and the variance tolerated there.

    Parameters
    ----------
    diagnosis : Diagnosis
    ax : matplotlib Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    Axes
    """
    shifted = diagnosis.directions["shifted share"] != 0
    ax, directions = open_axes(ax), diagnosis.directions[shifted | ~shifted.any()].head(12)
    loadings = diagnosis.loadings[directions.index]
    loadings = loadings[loadings.abs().max(axis=1).rank(ascending=False, method="first") <= NAMED]
    image = ax.imshow(loadings.T, cmap="RdBu_r", vmin=-1, vmax=1, aspect="auto", interpolation="none")
    ax.set_xticks(range(len(loadings)), as_text(loadings.index), rotation=40, ha="right", fontsize="small")
    rows = zip(directions["shifted share"], directions["variance tolerated"], strict=True)
    ax.set_yticks(
        range(len(directions)), [f"{share:.0%} shifted, ×{factor:.3g}" for share, factor in rows], fontsize="small"
    )
    ax.figure.colorbar(image, ax=ax, label="move, in standard deviations")
    return ax

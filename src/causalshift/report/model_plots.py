"""Plots of the model that a `Comparison` recommends."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from causalshift.base.errors import InputError
from causalshift.comparison.result import Comparison
from causalshift.estimators.blend_model import BlendModel
from causalshift.report.axes import BLUE, GREY, NO_MODEL, ORANGE, as_text, coverage_label, label_right, open_axes
from causalshift.stability.verdicts import STABLE, UNSTABLE

SHOWN = 12  # predictors
_SLOPES = (-2, 3)  # a slope past these is drawn at the edge


def plot_coverage_by_prediction(comparison: Comparison, *, ax: Axes | None = None) -> Axes:
    """Plot the recommended model's 90% coverage in each fifth of the held-out rows, by their prediction.

    Parameters
    ----------
    comparison : Comparison
    ax : matplotlib Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    Axes
    """
    if comparison.model is None:
        raise InputError(NO_MODEL)
    if comparison.horizon is not None:
        raise InputError(comparison.model.promise_)
    ax, coverage = open_axes(ax), comparison.model.coverage_by_prediction_
    ax.plot(coverage.to_numpy(), color=BLUE, marker="o")
    ax.axhline(0.9, color=GREY, linestyle=":")
    labels = [f"{value:,.0f}" if 100 <= abs(value) < 1e9 else f"{value:.3g}" for value in coverage.index]
    ax.set_xticks(range(len(coverage)), labels)
    measure = "probability of the likeliest class" if comparison.outcome.categorical else "prediction"
    ax.set(xlabel=f"mean {measure} in each fifth of the rows", ylabel=coverage_label(comparison))
    ax.set(title="by predicted value", ylim=(min(0.7, coverage.min() - 0.03), 1.01))
    return ax


def plot_importance(comparison: Comparison, *, ax: Axes | None = None) -> Axes:
    """Plot the importance of a dozen predictors: the unstable ones, and those that move the predictions most.

    Parameters
    ----------
    comparison : Comparison
    ax : matplotlib Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    Axes
    """
    effects = _leading_effects(comparison)
    return _share_bars(open_axes(ax), effects["importance"], _colours(effects), "share of all predictors' effects")


def plot_effects(comparison: Comparison, *, ax: Axes | None = None) -> Axes:
    """Plot the evidence on those predictors, as multiples of their overall effect, with their verdicts.

    A dot is the effect within one environment. A diamond is the carry-over: how far y follows the predictor's shifts.

    Parameters
    ----------
    comparison : Comparison
    ax : matplotlib Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    Axes
    """
    effects = _leading_effects(comparison)
    ax, slopes = open_axes(ax), comparison.effect_slopes.loc[effects.index].clip(*_SLOPES)
    jitter = np.random.default_rng(0).uniform(-0.2, 0.2, slopes.shape[1])
    for row, (values, colour) in enumerate(zip(slopes.to_numpy(), _colours(effects), strict=True)):
        ax.scatter(values, row + jitter, s=14, color=colour, alpha=0.5, linewidths=0)
    carried = effects["carry-over"].clip(*_SLOPES)
    ax.scatter(carried, range(len(effects)), s=40, marker="D", facecolors="none", edgecolors=_colours(effects))
    ax.axvline(1, color=GREY, linestyle=":")
    ax.axvline(0, color="black", linewidth=0.6)
    ax.set_yticks(range(len(effects)), as_text(effects.index), fontsize="small")
    label_right(ax, range(len(effects)), list(effects["verdict"]))
    ax.set_xticks(range(_SLOPES[0], _SLOPES[1] + 1), ["≤ −2", "−1", "0", "1", "2", "≥ 3"])
    ax.set(xlim=(_SLOPES[0] - 0.2, _SLOPES[1] + 0.2), ylim=(len(effects) - 0.5, -0.5))
    ax.set_xlabel("effect within (●) and across (◇) environments ÷ overall")
    return ax


def plot_weights(comparison: Comparison, *, ax: Axes | None = None) -> Axes:
    """Plot the weight of each member of the blend that has any.

    Parameters
    ----------
    comparison : Comparison
    ax : matplotlib Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    Axes
    """
    blend = next((model for model in comparison.models.values() if isinstance(model, BlendModel)), None)
    if blend is None:
        raise InputError('This comparison has no blend. Run compare with methods="all".')
    weights = blend.weights_[blend.weights_ > 0]
    return _share_bars(open_axes(ax), weights, [BLUE] * len(weights), "weight in the blend")


def plot_label_plan(comparison: Comparison, *, ax: Axes | None = None) -> Axes:
    """Plot the loss to expect in a new environment once the model is adapted with 0, 10, 50 and 200 labels.

    Parameters
    ----------
    comparison : Comparison
    ax : matplotlib Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    Axes
    """
    if comparison.model is None:
        raise InputError(NO_MODEL)
    ax, plan = open_axes(ax), comparison.model.label_plan_
    losses, unadapted = plan["expected loss"], plan["expected loss"].iloc[0] / (1 + plan["change"].iloc[0])
    ax.axhline(unadapted, color=GREY, linestyle=":", label="without adapting")
    ax.plot(losses.to_numpy(), color=BLUE, marker="o", label="adapted")
    for place, (loss, change) in enumerate(zip(losses, plan["change"], strict=True)):
        if np.isnan(loss):
            ax.annotate("too few\nrows to try", (place, unadapted / 2), ha="center", color=GREY, fontsize="small")
        else:
            text = f"−{-change:.0%}" if change <= -0.005 else "no gain"
            ax.annotate(text, (place, loss), (-3, -14), textcoords="offset points", ha="right", color=BLUE)
    ax.set_xticks(range(len(plan)), list(map(str, plan.index)))
    ax.set(xlabel="labelled rows in the new environment", ylabel=comparison.outcome.loss_name)
    ax.set(xlim=(-0.7, len(plan) - 0.6), ylim=(0, 1.25 * unadapted or 1))
    ax.legend(frameon=False, ncols=2, loc="upper right", fontsize="small")
    return ax


def _leading_effects(comparison: Comparison) -> pd.DataFrame:
    if comparison.effects.empty:
        raise InputError("This comparison recommends no model that uses the predictors, so they have no effects.")
    # A model that ignores an unstable predictor gives it no importance, yet the reader should see it.
    effects = comparison.effects
    shown = effects.sort_values("verdict", key=lambda verdicts: verdicts != UNSTABLE, kind="stable").head(SHOWN)
    return effects[effects.index.isin(shown.index)]


def _colours(effects: pd.DataFrame) -> list[str]:
    return [{STABLE: BLUE, UNSTABLE: ORANGE}.get(verdict, GREY) for verdict in effects["verdict"]]


def _share_bars(ax: Axes, shares: pd.Series, colours: list[str], label: str) -> Axes:
    ax.barh(range(len(shares)), shares, color=colours, height=0.65)
    ax.set_yticks(range(len(shares)), as_text(shares.index), fontsize="small")
    ax.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    ax.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    ax.set(xlabel=label, ylim=(len(shares) - 0.5, -0.5))
    return ax

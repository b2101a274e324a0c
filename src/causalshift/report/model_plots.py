"""Plots of the model that a `Comparison` recommends."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from causalshift.base.arrays import Floats, effective_rows, means_by_code, rows_by_code, shares_by_code
from causalshift.base.disclosure import microaggregated, quantile_groups
from causalshift.base.errors import InputError
from causalshift.comparison.result import Comparison
from causalshift.estimators.blend_model import BlendModel
from causalshift.report.axes import BLUE, GREY, ORANGE, as_text, coverage_label, open_axes
from causalshift.stability.verdicts import STABLE, UNSTABLE
from causalshift.validation.held_out import HeldOut

SHOWN = 12  # predictors
_FEWEST_BANDED, _MOST_BANDED, _ROWS_FOR_BAND = 2, 20, 50  # groups with bars, and the rows that each should have
_MOST_CLASSES = 6
_GROUPS = 10
_SLOPES = (-2, 3)  # a slope past these is drawn at the edge
_NO_MODEL = "This comparison recommends no model, as it has too few environments."


def plot_predictions(comparison: Comparison, *, response: int = 0, ax: Axes | None = None) -> Axes:
    """Plot what was observed against the held-out predictions; for classes, the calibration curve.

    Rows with similar predictions form groups, and each group shows the mean of y and bars over its middle 50% and 90%.

    Parameters
    ----------
    comparison : Comparison
    response : int
        The position of the response to show, where there are several.
    ax : matplotlib Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    Axes
    """
    held_out, responses = comparison.predictions, comparison.models[comparison.pooled].columns_.responses
    if held_out is None:
        raise InputError(_NO_MODEL)
    if response not in range(len(responses.names)):
        raise InputError(f"response must be a position from 0 to {len(responses.names) - 1}, not {response!r}.")
    ax = open_axes(ax)
    if comparison.outcome.categorical:
        _calibration_curves(ax, held_out, as_text(responses.classes))
        return ax
    _binned_predictions(ax, held_out.mean[:, response], held_out.y[:, response], held_out.shares)
    name = as_text(responses.names)[response] if responses.named else "y"
    ax.set(xlabel=f"predicted {name}", ylabel=f"observed {name}")
    return ax


def _binned_predictions(ax: Axes, mean: Floats, y: Floats, shares: Floats) -> None:
    """The mean and the spread of y (r,) in groups of rows with a similar predicted `mean` (r,)."""
    groups = quantile_groups(mean, int(np.clip(len(y) // _ROWS_FOR_BAND, _FEWEST_BANDED, _MOST_BANDED)))
    predicted, observed = means_by_code(groups, mean, shares), means_by_code(groups, y, shares)
    lowest, low, high, highest = np.transpose(
        [
            np.quantile(microaggregated(y[rows]), [0.05, 0.25, 0.75, 0.95], weights=shares[rows], method="inverted_cdf")
            for rows in rows_by_code(groups)
        ]
    )
    ax.vlines(predicted, lowest, highest, color=BLUE, alpha=0.6, linewidth=1.2, label="middle 90%")
    ax.vlines(predicted, low, high, color=BLUE, alpha=0.6, linewidth=6, label="middle 50%")
    ax.plot(predicted, observed, color=ORANGE, marker="o", markersize=4, label="mean")
    ax.plot(predicted, predicted, color=GREY, linestyle=":")
    ax.legend(frameon=False, fontsize="small", loc="upper left")
    typical = np.median(predicted)
    if min(lowest.min(), predicted.min()) >= 0 and predicted.max() > 10 * typical > 0:  # it would squeeze the rest
        linear = 10 ** np.ceil(np.log10(typical))
        ax.set_xscale("symlog", linthresh=linear)
        ax.set_yscale("symlog", linthresh=linear)
        ax.set(xlim=(-0.05 * linear, 1.3 * predicted.max()), ylim=(-0.05 * linear, None))
    else:
        ax.xaxis.set_major_locator(MaxNLocator(5))


def _calibration_curves(ax: Axes, held_out: HeldOut, classes: list[str]) -> None:
    """One curve for the second of two classes, or one for each of the commonest."""
    shown = [1] if len(classes) == 2 else np.argsort(-held_out.y.sum(axis=0), kind="stable")[:_MOST_CLASSES].tolist()
    curves, top = [], 0.0
    for place in shown:
        predicted, observed, rows = _grouped(held_out.mean[:, place], held_out.y[:, place], held_out.shares)
        margin = 2 * np.sqrt(np.maximum(predicted * (1 - predicted), 0) / rows)
        curves.append(ax.errorbar(predicted, observed, margin, marker="o", markersize=4, elinewidth=0.8))
        top = max(top, predicted.max(), (observed + margin).max())
    ax.plot([0, 1], [0, 1], color=GREY, linestyle=":")
    limits = (0, min(1.05 * top, 1))
    ax.set(xlim=limits, ylim=limits, xlabel="predicted probability", ylabel="observed share")
    ax.legend(curves, [classes[place] for place in shown], title="class", frameon=False, fontsize="small")


def _grouped(predicted: Floats, observed: Floats, shares: Floats) -> tuple[Floats, Floats, Floats]:
    """Both means, and the effective number of rows, in each tenth of the rows by prediction."""
    groups = quantile_groups(predicted, _GROUPS)
    rows = effective_rows(groups, shares_by_code(groups, shares))
    return means_by_code(groups, predicted, shares), means_by_code(groups, observed, shares), rows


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
        raise InputError(_NO_MODEL)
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
    verdicts = ax.secondary_yaxis("right")
    verdicts.set_yticks(range(len(effects)), list(effects["verdict"]), fontsize="small")
    verdicts.tick_params(length=0)
    verdicts.spines["right"].set_visible(False)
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
        raise InputError(_NO_MODEL)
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
    ax.set(xlabel="labelled rows in the new environment", ylabel=comparison.loss_name)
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

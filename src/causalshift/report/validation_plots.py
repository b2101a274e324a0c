"""Plots of predictions against what happened, for a comparison's recommended model or a model on new data."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from causalshift.base.arrays import Floats, means_by_code, rows_by_code
from causalshift.base.disclosure import FEWEST_ROWS, microaggregated, quantile_groups
from causalshift.base.errors import InputError
from causalshift.base.settings import check_choice
from causalshift.comparison.external_validation import ExternalValidation
from causalshift.comparison.result import Comparison
from causalshift.outcomes.classes import event_of
from causalshift.outcomes.metrics import metric_of
from causalshift.report.axes import BLUE, GREY, NO_MODEL, NO_TEST, ORANGE, as_text, open_axes
from causalshift.report.forest import draw_forest
from causalshift.report.pooling import without_small_environments
from causalshift.report.risk_curves import calibration_curve, draw_calibration, draw_net_benefit, net_benefit
from causalshift.validation.held_out import HeldOut

_FEWEST_BANDED, _MOST_BANDED, _ROWS_FOR_BAND = 2, 20, 50  # groups with bars, and the rows that each should have
_MOST_CLASSES = 6


def plot_predictions(
    comparison: Comparison | ExternalValidation, *, response: int = 0, test: bool = False, ax: Axes | None = None
) -> Axes:
    """Plot what was observed against the predictions; for classes, the calibration curve.

    Rows with similar predictions form groups, and each group shows the mean of y and bars over its middle 50% and 90%.

    Parameters
    ----------
    comparison : the result of `compare` or `validate`
    response : int
        The position of the response to show, where there are several.
    test : bool
        Whether to show a comparison's test data in place of the held-out rows.
    ax : matplotlib Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    Axes
    """
    shown = _with_five_rows(comparison, test)
    rows, responses = shown.predictions, shown.model.columns_.responses
    width = 1 if shown.model.outcome_.categorical else rows.mean.shape[1]
    if response not in range(width):
        raise InputError(f"response must be a position from 0 to {width - 1}, not {response!r}.")
    ax = open_axes(ax)
    if rows.horizon is not None:
        draw_calibration(ax, [calibration_curve(*_columns(rows, 0))], [_event(shown)], title=None)
        return ax
    if shown.model.outcome_.categorical:
        classes = as_text(responses.classes)
        commonest = np.argsort(-rows.y.sum(axis=0), kind="stable")[:_MOST_CLASSES].tolist()
        places = [event_of(responses)] if len(classes) == 2 else commonest
        curves = [calibration_curve(*_columns(rows, place)) for place in places]
        draw_calibration(ax, curves, [classes[place] for place in places])
        return ax
    _binned_predictions(ax, *_columns(rows, response))
    name = as_text(responses.names)[response] if responses.named else "y"
    ax.set(xlabel=f"predicted {name}", ylabel=f"observed {name}")
    return ax


def plot_net_benefit(
    comparison: Comparison | ExternalValidation, *, test: bool = False, ax: Axes | None = None
) -> Axes:
    """Plot the decision curve for an event or one of two classes, against treating all rows and treating none.

    `comparison`, `test`, `ax` and the result are as in `plot_predictions`.
    """
    shown = _with_five_rows(comparison, test)
    if not has_two_classes(shown):
        raise InputError("Net benefit needs a target with two classes, or a time to event. Use plot_predictions.")
    ax = open_axes(ax)
    place = 0 if shown.predictions.horizon else event_of(shown.model.columns_.responses)
    draw_net_benefit(ax, net_benefit(*_columns(shown.predictions, place)), _event(shown))
    return ax


def plot_forest(
    comparison: Comparison | ExternalValidation,
    metric: str | None = None,
    *,
    test: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """Plot a metric's 95% interval in each environment, its pooled value, and the interval for a new environment.

    `metric` is a column of `evaluate`, such as "auc", and by default the first. Environments of under five rows are
    left out. `comparison`, `test`, `ax` and the result are as in `plot_predictions`.
    """
    shown = without_small_environments(validation_of(comparison, test))
    if shown.by_environment.empty:
        raise InputError("Every environment has under five rows, so a plot would show single rows. Join them.")
    metric = shown.metrics[0] if metric is None else metric
    check_choice("metric", metric, shown.metrics)
    ax = open_axes(ax)
    draw_forest(ax, shown, metric, shown.level if metric == "coverage" else metric_of(metric).ideal)
    return ax


def validation_of(result: Comparison | ExternalValidation, test: bool) -> ExternalValidation:
    """The rows and metrics to show: of a comparison, its held-out or its `test` ones."""
    if isinstance(result, ExternalValidation):
        return result
    if not isinstance(result, Comparison):
        raise InputError(f"This plot takes the result of compare or validate, not a {type(result).__name__}.")
    if result.model is None:
        raise InputError(NO_MODEL)
    validation = result.test_validation if test else result.validation
    rows = result.test_predictions if test else result.predictions
    if validation is None or rows is None:
        raise InputError(NO_TEST)
    return ExternalValidation(validation.by_environment, rows, result.model)


def has_two_classes(validation: ExternalValidation) -> bool:
    """Whether there is a decision curve."""
    rows = validation.predictions
    return rows.horizon is not None or (validation.model.outcome_.categorical and rows.y.shape[1] == 2)


def _event(validation: ExternalValidation) -> str:
    """What a risk is of."""
    if (horizon := validation.predictions.horizon) is not None:
        return f"the event by time {horizon.time:g}"
    responses = validation.model.columns_.responses
    return f"class {as_text(responses.classes)[event_of(responses)]}"


def _with_five_rows(result: Comparison | ExternalValidation, test: bool) -> ExternalValidation:
    validation = validation_of(result, test)
    if len(validation.predictions.y) < FEWEST_ROWS:
        raise InputError("There are under five rows, so a plot would show single rows. Give more.")
    return validation


def _columns(rows: HeldOut, place: int) -> tuple[Floats, Floats, Floats]:
    """A prediction, its y and the weights. Were environments to weigh equally, a tiny one's row would show."""
    weights = np.ones(len(rows.y)) if rows.weights is None else rows.weights
    if rows.horizon is None:
        return rows.mean[:, place], rows.y[:, place], weights
    happened, factors = rows.horizon.as_classes(rows.y, rows.environments.codes, rows.weights)
    return rows.mean[:, 0], happened, weights * np.nan_to_num(factors)


def _binned_predictions(ax: Axes, mean: Floats, y: Floats, weights: Floats) -> None:
    """The mean and the spread of y (r,) in groups of rows with a similar predicted `mean` (r,)."""
    groups = quantile_groups(mean, int(np.clip(len(y) // _ROWS_FOR_BAND, _FEWEST_BANDED, _MOST_BANDED)))
    predicted, observed = means_by_code(groups, mean, weights), means_by_code(groups, y, weights)
    lowest, low, high, highest = np.transpose(
        [
            np.quantile(
                microaggregated(y[rows]), [0.05, 0.25, 0.75, 0.95], weights=weights[rows], method="inverted_cdf"
            )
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

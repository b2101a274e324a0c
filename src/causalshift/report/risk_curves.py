"""The calibration curve and the decision curve of a predicted risk. Each point rests on five rows or more.

They take plain arrays (n,): the `risk`, whether the event `happened` (1 or 0), and `weights`. Rows of no weight are
left out, so inverse probabilities of censoring give the curves of an event by a horizon.
"""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from causalshift.base.arrays import Floats, effective_rows, means_by_code, shares_by_code
from causalshift.base.disclosure import microaggregated, quantile_groups
from causalshift.report.axes import BLUE, GREY, ORANGE

_GROUPS = 10
_THRESHOLDS = 100


def calibration_curve(risk: Floats, happened: Floats, weights: Floats) -> pd.DataFrame:
    """In each tenth of the rows by risk, the `predicted` and `observed` share, and their `standard error` if equal."""
    risk, happened, weights = (each[weights > 0] for each in (risk, happened, weights))
    groups = quantile_groups(risk, _GROUPS)
    predicted, observed = means_by_code(groups, risk, weights), means_by_code(groups, happened, weights)
    rows = effective_rows(groups, shares_by_code(groups, weights))
    error = np.sqrt(np.maximum(predicted * (1 - predicted), 0) / rows)
    return pd.DataFrame({"predicted": predicted, "observed": observed, "standard error": error})


def net_benefit(risk: Floats, happened: Floats, weights: Floats) -> pd.DataFrame:
    """By threshold t, the net benefit of treating the rows whose risk is t or more ("model"), and of "treat all".

    It is true positives − false positives · t / (1 − t), as a share of all rows (Vickers and Elkin 2006). The risks are
    microaggregated, so that no step is one row's. The thresholds end where the model treats under 1% of the rows.
    """
    risk, happened, weights = (each[weights > 0] for each in (risk, happened, weights))
    risk, shares = microaggregated(risk), weights / weights.sum()
    highest = min(np.ceil(100 * np.quantile(risk, 0.99)) / 100, 0.99)
    thresholds = np.linspace(0, highest, _THRESHOLDS)
    odds = thresholds / (1 - thresholds)
    events, others = shares * happened, shares * (1 - happened)
    true, false = np.transpose([(events[risk >= each].sum(), others[risk >= each].sum()) for each in thresholds])
    curves = {"model": true - odds * false, "treat all": events.sum() - odds * others.sum()}
    return pd.DataFrame(curves, pd.Index(thresholds, name="threshold"))


def draw_calibration(ax: Axes, curves: list[pd.DataFrame], names: list[str], title: str | None = "class") -> None:
    """Draw each `calibration_curve`, with bars of two standard errors."""
    lines, top = [], 0.0
    for curve in curves:
        predicted, observed, margin = curve["predicted"], curve["observed"], 2 * curve["standard error"]
        lines.append(ax.errorbar(predicted, observed, margin, marker="o", markersize=4, elinewidth=0.8))
        top = max(top, predicted.max(), (observed + margin).max())
    ax.plot([0, 1], [0, 1], color=GREY, linestyle=":")
    limits = (0, min(1.05 * top, 1))
    ax.set(xlim=limits, ylim=limits, xlabel="predicted probability", ylabel="observed share")
    ax.legend(lines, names, title=title, frameon=False, fontsize="small")


def draw_net_benefit(ax: Axes, curves: pd.DataFrame, event: str) -> None:
    """Draw `net_benefit` against treating none, whose own is 0. `event` names what the risk is of."""
    ax.plot(curves["model"], color=BLUE, label="treat by the model")
    ax.plot(curves["treat all"], color=ORANGE, linestyle="--", label="treat all")
    ax.axhline(0, color=GREY, linestyle=":", label="treat none")
    most = curves["treat all"].iloc[0] or 0.01  # the share of events, which no rule can beat
    ax.set(xlabel=f"threshold probability of {event}", ylabel="net benefit")
    ax.set(xlim=(0, None), ylim=(-0.25 * most, 1.1 * most))
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.legend(frameon=False, fontsize="small", loc="upper right")

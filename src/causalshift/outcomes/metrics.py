"""The table of metrics: what each is called, where its best value lies, and the scale on which it is near normal."""

from collections.abc import Callable
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np
from scipy.special import expit, logit

from causalshift.base.arrays import Floats

# The least standard error of a number of events. On the log scale it gives half an event the variance 2, as the usual
# continuity correction does.
LEAST_EVENT_ERROR = np.sqrt(0.5)


class Scale(NamedTuple):
    """A transformation of values within `limits` onto the whole line."""

    name: str
    limits: tuple[float, float]
    link: Callable[[Floats], Floats]
    inverse: Callable[[Floats], Floats]
    slope: Callable[[Floats], Floats]  # of the link
    skewed: bool = True  # whether an estimate from few rows is biased there, and moves with its standard error
    own_errors: bool = True  # whether environments may be weighed by their own standard errors

    def inside(self, values: Floats, errors: Floats) -> Floats:
        """The values, with any at a limit moved off it by the continuity correction. One below them is NaN."""
        (low, high), margin = self.limits, LEAST_EVENT_ERROR * errors
        return np.where(values < low, np.nan, np.clip(values, low + margin, high - margin))


IDENTITY = Scale("identity", (-np.inf, np.inf), np.positive, np.positive, np.ones_like, skewed=False)
# For a mean over rows. If their values are skewed, its standard error moves with it, so it cannot be a weight.
ROW_MEAN = IDENTITY._replace(own_errors=False)
LOG_ODDS = IDENTITY._replace(skewed=True)  # for what is on the logit scale already
LOG = Scale("log", (0, np.inf), np.log, np.exp, np.reciprocal)
LOGIT = Scale("logit", (0, 1), logit, expit, lambda share: 1 / (share * (1 - share)))


class Metric(NamedTuple):
    """One column of `evaluate`."""

    title: str  # as it stands in a sentence
    scale: Scale
    ideal: float | None = None  # None if lower is better
    aspect: str | None = None  # "discrimination" or "calibration", if a verdict quotes it


METRICS = {
    "deviance": Metric("mean deviance", LOG),
    "mse": Metric("mean squared error", LOG),
    "log_loss": Metric("log loss", LOG),
    "brier": Metric("Brier score", LOG),
    "concordance": Metric("concordance", LOGIT, 1, "discrimination"),
    "auc": Metric("AUC", LOGIT, 1, "discrimination"),
    "accuracy": Metric("accuracy", LOGIT, 1),
    "calibration_slope": Metric("calibration slope", IDENTITY, 1, "calibration"),
    "calibration_intercept": Metric("calibration intercept", LOG_ODDS, 0),
    "observed_over_expected": Metric("ratio of observed to expected", LOG, 1, "calibration"),
    "observed_minus_expected": Metric("observed minus expected", ROW_MEAN, 0),
    "crps": Metric("CRPS", LOG),
    "scrps": Metric("scaled CRPS", ROW_MEAN),
    "log_score": Metric("log score", ROW_MEAN),
    "coverage": Metric("coverage", LOGIT, 1),
    "width": Metric("width", LOG),
    "set_size": Metric("set size", LOG),
}


def metric_of(column: str) -> Metric:
    """The metric in a column such as "auc" or, for one of several classes, "observed_over_expected[ill]"."""
    name, _, of_class = column.partition("[")
    metric = METRICS[name]
    return metric._replace(title=f"{metric.title} for {of_class[:-1]}", aspect=None) if of_class else metric


class Estimate(NamedTuple):
    """A metric in one environment. What its rows cannot tell is NaN."""

    value: float
    error: float  # the standard error


@runtime_checkable
class HasJointMetrics(Protocol):
    """An outcome with metrics that are no sums over rows, such as the AUC, so that `evaluate` must keep the rows."""

    def joint_metrics(self, y: Floats, mean: Floats, weights: Floats) -> dict[str, Estimate]:
        """Those metrics, from all rows of one environment."""

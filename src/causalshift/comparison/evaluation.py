"""`evaluate`, for any library's fitted estimator."""

from typing import Any

import pandas as pd

from causalshift.data.protocols import Predictor
from causalshift.models.adapter import as_fitted_model
from causalshift.validation.evaluation import Evaluation


def evaluate(
    model: Predictor,
    X: Any,
    y: Any,
    *,
    environment: Any = None,
    sample_weight: Any = None,
    level: float = 0.9,
    horizon: float | None = None,
    **given: Any,
) -> pd.DataFrame:
    """Score a fitted model in each environment.

    Parameters
    ----------
    model : any fitted regressor or classifier
    X : array, sparse matrix or frame of shape (n, p)
    y : array, series or frame of shape (n,) or (n, k)
        Several responses are averaged.
    environment : labels of shape (n,), optional
    sample_weight : array of shape (n,), optional
    level : float
        The level of the intervals that are scored.
    horizon : float, optional
        For a time to event, the time by which the risks are scored; by default that of the median training event.
    **given
        What else the model takes, such as a count's `exposure`, a time's `event` or DIV's `covariates`.

    Returns
    -------
    DataFrame
        One row for each environment, with its rows `n` and its mean squared error `mse`. A model with a predictive
        distribution also gets its scores (`crps`, `scrps` and, if it has a density, `log_score`) and the `coverage`
        and `width` of its intervals. Counts also get their `deviance`. Classes get `log_loss`, `brier`, `auc`,
        `accuracy`, `calibration_slope` and `calibration_intercept` and, once calibrated, the `coverage` and
        `set_size` of their class sets. One response gets `observed_over_expected` unless some y is negative, for each
        class if there are more than two, and a continuous one gets `observed_minus_expected`. A time to event
        gets its `concordance`, and `brier`, `auc` and the calibration of the risk by the horizon. The standard errors
        come last, under names such as `mse_se`. `Validation` of this table prints it whole, and pools it.

    Examples
    --------
    >>> evaluate(model, X_test, y_test, environment=site_test)["mse"].max()
    """
    evaluation = Evaluation(as_fitted_model(model), level, horizon)
    evaluation.add(X, y, environment=environment, sample_weight=sample_weight, **given)
    return evaluation.table()

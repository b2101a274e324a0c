"""`validate`: a fitted model on new data, as a result that prints and has a page."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from causalshift.base.labels import encode_labels
from causalshift.data.protocols import Model, Predictor
from causalshift.models.adapter import as_fitted_model
from causalshift.outcomes.classes import event_scope
from causalshift.validation.evaluation import Evaluation
from causalshift.validation.held_out import HeldOut
from causalshift.validation.summary import Validation


@dataclass(frozen=True, repr=False)
class ExternalValidation(Validation):
    """A `Validation` that also holds the `predictions` of its rows and their `model`, so that it can be plotted."""

    predictions: HeldOut
    model: Model
    level: float = 0.9  # of the intervals or sets whose coverage is measured

    @property
    def verdict(self) -> str:
        """The first metric, in a sentence, and what the event is."""
        if (horizon := self.predictions.horizon) is not None:
            return f"{horizon.scope} {super().verdict}"
        return f"{super().verdict} {event_scope(self.model.columns_.responses)}".strip()

    @classmethod
    def of_batches(
        cls, table: pd.DataFrame, batches: Sequence[HeldOut], model: Model, level: float
    ) -> "ExternalValidation":
        """From the table of an `Evaluation`, and the rows that it returned. Either all have weights, or none."""
        y, mean = np.concatenate([each.y for each in batches]), np.concatenate([each.mean for each in batches])
        labels = [np.array(each.environments.labels, object)[each.environments.codes] for each in batches]
        weights = [each.weights for each in batches if each.weights is not None]
        environments = encode_labels(np.concatenate(labels), "environment")
        rows = HeldOut(y, mean, np.ones_like(mean), environments, np.concatenate(weights) if weights else None)
        return cls(table, replace(rows, horizon=batches[0].horizon), model, level)


def validate(
    model: Predictor,
    X: Any,
    y: Any,
    *,
    environment: Any = None,
    sample_weight: Any = None,
    level: float = 0.9,
    horizon: float | None = None,
    **given: Any,
) -> ExternalValidation:
    """Validate a fitted model on new data: `evaluate`'s table, its random-effects summary, and what a report needs.

    `model`, `X`, `y`, `environment`, `sample_weight`, `level`, `horizon` and what is `given` are as in `evaluate`.

    Returns
    -------
    Validation
        Print it, or give it to `report.write_report`, `report.plot_forest`, `report.plot_predictions` or
        `report.plot_net_benefit`. Its `predictions` hold each row's y and prediction.

    Examples
    --------
    >>> report.write_report(validate(model, X_new, y_new, environment=site_new), "validation.html")
    """
    fitted = as_fitted_model(model)
    evaluation = Evaluation(fitted, level, horizon)
    rows = evaluation.add(X, y, environment=environment, sample_weight=sample_weight, **given)
    return ExternalValidation(evaluation.table(), rows, fitted, level)

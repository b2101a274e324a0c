"""The arguments of `compare`, checked."""

from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from causalshift.base.errors import InputError
from causalshift.comparison.event_leak import check_no_event_leak, check_no_other_endpoint
from causalshift.data.dataset import Dataset, check_environments
from causalshift.data.predictor_columns import predictor_values
from causalshift.data.protocols import Outcome
from causalshift.data.screening import screen_dataset
from causalshift.outcomes.classifier import check_several_classes


def named_test_arguments(test: Any, weights: Any, outcome: Outcome) -> dict[str, Any] | None:
    """`test` and its weights, under the names that `evaluate` takes; None without test data."""
    if test is None:
        if weights is not None:
            raise InputError("test_weight has the weights of the rows in test. Give those too, or leave it out.")
        return None
    if not isinstance(test, tuple | list) or len(test) not in (2, 3, 4):
        raise InputError("test must be (X, y), (X, y, environment) or (X, y, environment, exposure or event).")
    names = ("X", "y", "environment", "event" if outcome.censored else "exposure")
    return dict(zip(names, test, strict=False), sample_weight=weights)


def most_folds(folds: Any, data: Dataset) -> int | None:
    """The number of folds that the setting `folds` allows; None for "auto"."""
    if isinstance(folds, Integral) and int(folds) >= 2:
        return int(folds)
    if not isinstance(folds, str) or folds not in ("auto", "each"):
        raise InputError(f'folds must be "auto", "each" or a whole number from 2 up, and is {folds!r}.')
    return len(data.environments.labels) if folds == "each" else None


def _check_declared(data: Dataset) -> None:
    features, responses = data.columns.features, data.columns.responses

    def column(name: str) -> pd.Series:
        if name not in features.names:
            return pd.Series(np.unique(data.y.take(), axis=0, return_inverse=True)[1].ravel())
        return pd.Series(predictor_values(data.X, np.array([features.names.index(name)]))[:, 0])

    if data.times is not None:
        remedy = "Leave such columns out of X or, if they are known, set trust_values=True."
        check_no_other_endpoint(pd.Series(data.times), pd.Series(data.y.take()[:, 0]), features.names, column, remedy)
    elif len(responses.names) == 1:
        remedy = "Pass {time!r} as y and {event!r} as event=, and neither in X. If it is known, set trust_values=True."
        check_no_event_leak(responses.names[0], features.names, column, remedy)


def check_data(data: Dataset, test: Dataset | None, *, trust_values: bool) -> None:
    """Refuse rows from which no comparison would be right."""
    check_environments(data.environments.counts)
    check_several_classes(data.columns)
    for rows in filter(None, (data, test)):
        rows.check_finite(gaps=True)
        if not trust_values:
            screen_dataset(rows, training=rows is data)
    if test is not None and (test.exposure is None) != (data.exposure is None):
        raise InputError("Give an exposure for both training and test rows: test=(X, y, environment, exposure).")
    if not trust_values:
        _check_declared(data)
    if data.times is None and not np.ptp(y := data.y.take(), axis=0).any():
        raise InputError(f"y is {y[0, 0]:g} in every row, so there is nothing to predict. Check the target.")

"""A model's error in each environment."""

from collections.abc import Iterable
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from causalshift.data.dataset import check_indexes, check_length, to_environments, to_responses, to_weights
from causalshift.data.errors import InputError


def evaluate(model: Any, X: Any, y: Any, *, environment: Any = None, sample_weight: Any = None) -> pd.DataFrame:
    """One row for each environment, with its rows `n` and mean squared error `mse`.

    `model` is any fitted regressor. Several responses are averaged.
    """
    check_indexes(X=X, y=y, environment=environment, sample_weight=sample_weight)
    responses, schema = to_responses(y, getattr(model, "columns_", None))
    responses.check_finite(schema.names)
    truth = responses.take()
    predicted = np.asarray(model.predict(X), dtype=float)
    check_length("y", len(truth), len(predicted))
    if predicted.size != truth.size:
        raise InputError(f"y has shape {truth.shape} but the model predicts shape {predicted.shape}.")
    losses = {"mse": ((truth - predicted.reshape(truth.shape)) ** 2).mean(axis=1)}

    environments, weights = to_environments(environment, len(truth)), to_weights(sample_weight, len(truth))
    masses = pd.Series(np.bincount(environments.codes, weights))
    table = pd.DataFrame({"n": environments.counts})
    for name, loss in losses.items():
        table[name] = np.bincount(environments.codes, loss if weights is None else loss * weights) / masses
    return table.set_axis(pd.Index(environments.labels, name="environment"))


def combine(tables: Iterable[pd.DataFrame]) -> pd.DataFrame:
    """The evaluation of all rows, from evaluations of unweighted batches of them."""
    sums = reduce(
        lambda left, right: left.add(right, fill_value=0),
        (table.mul(table["n"], axis=0).assign(n=table["n"]) for table in tables),
    )
    return sums.div(sums["n"], axis=0).assign(n=sums["n"].astype(int))


def overall(table: pd.DataFrame) -> pd.DataFrame:
    """The mean and the worst of each measure over environments."""
    measures = table.drop(columns="n")
    return pd.DataFrame({"mean": measures.mean(), "worst": measures.max()}).T

"""A model's error in each environment."""

from collections.abc import Iterable
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from causalshift.data.arrays import Floats, means_by_code
from causalshift.data.dataset import check_indexes, check_length, to_environments, to_responses, to_weights
from causalshift.data.errors import InputError


def evaluate(
    model: Any, X: Any, y: Any, *, environment: Any = None, sample_weight: Any = None, level: float = 0.9, **given: Any
) -> pd.DataFrame:
    """One row for each environment, with its rows `n` and mean squared error `mse`.

    `model` is any fitted regressor. One with a predictive distribution also gets its scores (`crps`, `scrps`
    and, if it has a density, `log_score`) and the `coverage` and `width` of its intervals at `level`.
    Several responses are averaged. Other keywords, such as DIV's `covariates`, go to the model.
    """
    check_indexes(X=X, y=y, environment=environment, sample_weight=sample_weight, **given)
    responses, schema = to_responses(y, getattr(model, "columns_", None))
    responses.check_finite(schema.names)
    truth = responses.take()
    losses = _losses(model, X, truth, level, given)

    environments, weights = to_environments(environment, len(truth)), to_weights(sample_weight, len(truth))
    means = {name: means_by_code(environments.codes, loss, weights) for name, loss in losses.items()}
    return pd.DataFrame({"n": environments.counts, **means}, pd.Index(environments.labels, name="environment"))


def _losses(model: Any, X: Any, truth: Floats, level: float, given: dict[str, Any]) -> dict[str, Floats]:
    """Each measure for each row."""
    distribution = model.predict_distribution(X, **given) if hasattr(model, "predict_distribution") else None
    predicted = np.asarray(model.predict(X, **given) if distribution is None else distribution.mean, dtype=float)
    check_length("y", len(truth), len(predicted))
    if predicted.size != truth.size:
        raise InputError(f"y has shape {truth.shape} but the model predicts shape {predicted.shape}.")
    losses = {"mse": ((truth - predicted.reshape(truth.shape)) ** 2).mean(axis=1)}
    if distribution is not None:
        for rule in distribution.rules:
            losses["log_score" if rule == "log" else rule] = distribution.score(truth, rule)
        ends = distribution.interval(level).reshape(*truth.shape, 2)
        losses["coverage"] = ((ends[..., 0] <= truth) & (truth <= ends[..., 1])).mean(axis=1)
        losses["width"] = (ends[..., 1] - ends[..., 0]).mean(axis=1)
    return {name: loss.reshape(len(truth)) for name, loss in losses.items()}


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
    worst = measures.max().where(measures.columns != "coverage", measures.min())
    return pd.DataFrame({"mean": measures.mean(), "worst": worst}).T

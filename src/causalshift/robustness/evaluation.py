"""A model's error in each environment."""

from collections.abc import Iterable
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from causalshift.base.arrays import Floats, means_by_code
from causalshift.base.errors import InputError
from causalshift.core.dataset import check_indexes, check_length, to_environments, to_weights
from causalshift.core.estimator import Estimator
from causalshift.core.protocols import Predictor
from causalshift.outcomes.continuous import CONTINUOUS
from causalshift.probabilistic.distributions import Distribution
from causalshift.robustness.foreign import predictive_distribution


def evaluate(
    model: Predictor,
    X: Any,
    y: Any,
    *,
    environment: Any = None,
    sample_weight: Any = None,
    level: float = 0.9,
    **given: Any,
) -> pd.DataFrame:
    """Score a fitted model in each environment.

    Parameters
    ----------
    model : any fitted regressor
    X : array, sparse matrix or frame of shape (n, p)
    y : array, series or frame of shape (n,) or (n, k)
        Several responses are averaged.
    environment : labels of shape (n,), optional
    sample_weight : array of shape (n,), optional
    level : float
        The level of the intervals that are scored.
    **given
        Passed to the model, such as DIV's `covariates`.

    Returns
    -------
    DataFrame
        One row for each environment, with its rows `n` and its mean squared error `mse`. A model with a predictive
        distribution also gets its scores (`crps`, `scrps` and, if it has a density, `log_score`) and the `coverage`
        and `width` of its intervals.

    Examples
    --------
    >>> evaluate(model, X_test, y_test, environment=site_test)["mse"].max()
    """
    check_indexes(X=X, y=y, environment=environment, sample_weight=sample_weight, **given)
    outcome, known = (model.outcome_, model.columns_.responses) if isinstance(model, Estimator) else (CONTINUOUS, None)
    responses, schema = outcome.encode(y, known)
    responses.check_finite(schema.term_names)
    truth = responses.take()
    distribution = predictive_distribution(model, X, **given)
    predicted = np.asarray(model.predict(X, **given) if distribution is None else distribution.mean, dtype=float)
    check_length("y", len(truth), len(predicted))
    if predicted.size != truth.size:
        raise InputError(f"y has shape {truth.shape} but the model predicts shape {predicted.shape}.")

    environments, weights = to_environments(environment, len(truth)), to_weights(sample_weight, len(truth))
    table = {"n": environments.counts, **outcome.metrics(truth, predicted.reshape(truth.shape), environments, weights)}
    if distribution is not None:
        for name, values in _distribution_scores(distribution, truth, level).items():
            table[name] = means_by_code(environments.codes, values.reshape(len(truth)), weights)
    return pd.DataFrame(table, pd.Index(environments.labels, name="environment"))


def _distribution_scores(distribution: Distribution, truth: Floats, level: float) -> dict[str, Floats]:
    """Each measure of a predictive distribution, for each row."""
    scores = {"log_score" if rule == "log" else rule: distribution.score(truth, rule) for rule in distribution.rules}
    ends = distribution.interval(level).reshape(*truth.shape, 2)
    scores["coverage"] = ((ends[..., 0] <= truth) & (truth <= ends[..., 1])).mean(axis=1)
    scores["width"] = (ends[..., 1] - ends[..., 0]).mean(axis=1)
    return scores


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

"""A model's error in each environment."""

from typing import Any

import numpy as np
import pandas as pd

from causalshift.base.arrays import Floats, means_by_code, totals
from causalshift.base.errors import InputError
from causalshift.base.labels import Labelled
from causalshift.calibration.model import CalibratedModel
from causalshift.data.dataset import check_exposure_given, check_indexes, check_length, to_environments, to_weights
from causalshift.data.estimator import Estimator
from causalshift.data.protocols import Predictor
from causalshift.data.schema import Schema
from causalshift.models.foreign import outcome_of, own_models, predicted_mean, predictive_distribution
from causalshift.outcomes.classes import CLASSES
from causalshift.outcomes.distributions.base import Distribution

_IDEALS = {"coverage": 1, "auc": 1, "accuracy": 1, "calibration_slope": 1, "calibration_intercept": 0}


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
    model : any fitted regressor or classifier
    X : array, sparse matrix or frame of shape (n, p)
    y : array, series or frame of shape (n,) or (n, k)
        Several responses are averaged.
    environment : labels of shape (n,), optional
    sample_weight : array of shape (n,), optional
    level : float
        The level of the intervals that are scored.
    **given
        Passed to the model, such as a count's `exposure` or DIV's `covariates`.

    Returns
    -------
    DataFrame
        One row for each environment, with its rows `n` and its mean squared error `mse`. A model with a predictive
        distribution also gets its scores (`crps`, `scrps` and, if it has a density, `log_score`) and the `coverage`
        and `width` of its intervals. Counts also get their `deviance`. Classes get `log_loss`, `brier`, `auc`,
        `accuracy`, `calibration_slope` and `calibration_intercept` and, once calibrated, the `coverage` and
        `set_size` of their class sets.

    Examples
    --------
    >>> evaluate(model, X_test, y_test, environment=site_test)["mse"].max()
    """
    evaluation = Evaluation(model, level)
    evaluation.add(X, y, environment=environment, sample_weight=sample_weight, **given)
    return evaluation.table()


class Evaluation:
    """`evaluate`, a batch at a time.

    Means over rows are summed as the batches come. The AUC and the calibration line are no such means, so for classes
    each row's class and probabilities are kept until the end.
    """

    def __init__(self, model: Predictor, level: float = 0.9) -> None:
        self._model, self._level, self._outcome = model, level, outcome_of(model)
        self._means: pd.DataFrame | None = None  # by environment, with the columns "n" and "mass" first
        self._rows: list[tuple[Floats, Floats, Labelled, Floats]] = []

    def add(self, X: Any, y: Any, *, environment: Any = None, sample_weight: Any = None, **given: Any) -> None:
        """Score a batch of rows, given as to `evaluate`."""
        given = {name: values for name, values in given.items() if values is not None}
        check_indexes(X=X, y=y, environment=environment, sample_weight=sample_weight, **given)
        for model in own_models(self._model, fitted=True):
            check_exposure_given(model.columns_, given.get("exposure"))
        responses, schema = self._outcome.encode(y, self._known_responses())
        responses.check_finite(schema.term_names)
        truth = responses.take()
        distribution = predictive_distribution(self._model, X, **given)
        predicted = predicted_mean(self._model, X, schema, **given) if distribution is None else distribution.mean
        check_length("y", len(truth), len(predicted))
        if predicted.size != truth.size:
            raise InputError(f"y has shape {truth.shape} but the model predicts shape {predicted.shape}.")
        predicted = predicted.reshape(truth.shape)

        environments, weights = to_environments(environment, len(truth)), to_weights(sample_weight, len(truth))
        table = {"n": environments.counts, "mass": totals(environments.codes, weights)}
        by_row = {} if distribution is None else _distribution_scores(distribution, truth, self._level)
        if self._outcome != CLASSES:
            table |= self._outcome.metrics(truth, predicted, environments, weights)
        else:
            self._rows.append((truth, predicted, environments, np.ones(len(truth)) if weights is None else weights))
            if isinstance(self._model, CalibratedModel):
                sets = self._model.sets_of(predicted, self._level)
                by_row = {"coverage": (sets * truth).sum(axis=1), "set_size": sets.sum(axis=1, dtype=float)}
        for name, values in by_row.items():
            table[name] = means_by_code(environments.codes, values.reshape(len(truth)), weights)
        means = pd.DataFrame(table, pd.Index(environments.labels, name="environment"))
        self._means = means if self._means is None else _joined(self._means, means)

    def table(self) -> pd.DataFrame:
        """One row for each environment of all batches so far."""
        assert self._means is not None
        table = self._means.drop(columns="mass")
        if not self._rows:
            return table
        truths, predictions, batches, weights = zip(*self._rows, strict=True)
        codes = np.concatenate([table.index.get_indexer(list(each.labels))[each.codes] for each in batches])
        environments = Labelled(tuple(table.index), codes, table["n"].to_numpy())
        metrics = CLASSES.metrics(
            np.concatenate(truths), np.concatenate(predictions), environments, np.concatenate(weights)
        )
        return pd.concat([table[["n"]], pd.DataFrame(metrics, table.index), table.drop(columns="n")], axis=1)

    def _known_responses(self) -> Schema | None:
        model: Any = self._model
        if isinstance(model, Estimator):
            return model.columns_.responses
        return CLASSES.encode(np.asarray(model.classes_))[1] if self._outcome == CLASSES else None


def _joined(left: pd.DataFrame, right: pd.DataFrame) -> pd.DataFrame:
    """The means over the rows of two batches."""
    sizes = left[["n", "mass"]].add(right[["n", "mass"]], fill_value=0).astype({"n": int})
    left, right = (each.drop(columns=["n", "mass"]).mul(each["mass"], axis=0) for each in (left, right))
    return sizes.join(left.add(right, fill_value=0).div(sizes["mass"], axis=0))


def _distribution_scores(distribution: Distribution, truth: Floats, level: float) -> dict[str, Floats]:
    """Each measure of a predictive distribution, for each row."""
    scores = {"log_score" if rule == "log" else rule: distribution.score(truth, rule) for rule in distribution.rules}
    ends = distribution.interval(level).reshape(*truth.shape, 2)
    scores["coverage"] = ((ends[..., 0] <= truth) & (truth <= ends[..., 1])).mean(axis=1)
    scores["width"] = (ends[..., 1] - ends[..., 0]).mean(axis=1)
    return scores


def overall(table: pd.DataFrame) -> pd.DataFrame:
    """The mean and the worst of each measure over environments."""
    measures = table.drop(columns="n")
    worst = {}
    for name, values in measures.items():
        if name in _IDEALS:  # the furthest from it
            worst[name] = values.loc[(values - _IDEALS[name]).abs().fillna(-1).idxmax()]
        else:
            worst[name] = values.max()
    return pd.DataFrame({"mean": measures.mean(), "worst": worst}, measures.columns).T

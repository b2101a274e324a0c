"""A model's error in each environment."""

from typing import Any, Protocol, runtime_checkable

import numpy as np
import pandas as pd

from causalshift.base.arrays import Floats, Mask, means_by_code, totals
from causalshift.base.errors import InputError
from causalshift.base.labels import Labelled
from causalshift.data.dataset import check_exposure_given, check_indexes, check_length, to_environments, to_weights
from causalshift.data.protocols import Model
from causalshift.data.wrapper import find_ability, rows_for_ability
from causalshift.outcomes.distributions.base import Distribution
from causalshift.outcomes.distributions.model import Probabilistic

_IDEALS = {"coverage": 1, "auc": 1, "accuracy": 1, "calibration_slope": 1, "calibration_intercept": 0}


@runtime_checkable
class GivesSets(Protocol):
    """A classifier with calibrated sets of classes."""

    def sets_of(self, probabilities: Floats, level: float) -> Mask:
        """The class sets (n, K) at `level`, for its own probabilities (n, K)."""


def predictive_distribution(model: Model, X: Any, **given: Any) -> Distribution | None:
    """The distribution that a model of numbers predicts, itself or through a model inside it; None if it has none."""
    if model.outcome_.categorical or (inner := find_ability(model, Probabilistic)) is None:
        return None
    return inner.predict_distribution(rows_for_ability(model, Probabilistic, X), **given)


class Evaluation:
    """`evaluate`, a batch at a time.

    Means over rows are summed as the batches come. The AUC and the calibration line are no such means, so for classes
    each row's class and probabilities are kept until the end.
    """

    def __init__(self, model: Model, level: float = 0.9) -> None:
        self._model, self._level, self._outcome = model, level, model.outcome_
        self._means: pd.DataFrame | None = None  # by environment, with the columns "n" and "mass" first
        self._rows: list[tuple[Floats, Floats, Labelled, Floats]] = []

    def add(self, X: Any, y: Any, *, environment: Any = None, sample_weight: Any = None, **given: Any) -> None:
        """Score a batch of rows, given as to `evaluate`."""
        given = {name: values for name, values in given.items() if values is not None}
        check_indexes(X=X, y=y, environment=environment, sample_weight=sample_weight, **given)
        columns = self._model.columns_
        check_exposure_given(columns, given.get("exposure"))
        responses, schema = self._outcome.encode(y, columns.responses if columns.responses.names else None)
        responses.check_finite(schema.term_names)
        truth = responses.take()
        distribution = predictive_distribution(self._model, X, **given)
        predicted = self._mean(X, given) if distribution is None else distribution.mean
        check_length("y", len(truth), len(predicted))
        if predicted.size != truth.size:
            raise InputError(f"y has shape {truth.shape} but the model predicts shape {predicted.shape}.")
        predicted = predicted.reshape(truth.shape)

        environments, weights = to_environments(environment, len(truth)), to_weights(sample_weight, len(truth))
        table = {"n": environments.counts, "mass": totals(environments.codes, weights)}
        by_row = {} if distribution is None else _distribution_scores(distribution, truth, self._level)
        if not self._outcome.categorical:
            table |= self._outcome.metrics(truth, predicted, environments, weights)
        else:
            self._rows.append((truth, predicted, environments, np.ones(len(truth)) if weights is None else weights))
            if isinstance(self._model, GivesSets):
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
        metrics = self._outcome.metrics(
            np.concatenate(truths), np.concatenate(predictions), environments, np.concatenate(weights)
        )
        return pd.concat([table[["n"]], pd.DataFrame(metrics, table.index), table.drop(columns="n")], axis=1)

    def _mean(self, X: Any, given: dict[str, Any]) -> Floats:
        model: Any = self._model  # each model's `predict` names what else it takes
        if not given or self._outcome.categorical:
            return model.predict_mean(X)
        return np.asarray(model.predict(X, **given), dtype=float)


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

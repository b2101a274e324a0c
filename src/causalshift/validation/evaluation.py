"""A model's error in each environment."""

from typing import Any, Protocol, runtime_checkable

import numpy as np
import pandas as pd

from causalshift.base.arrays import Floats, Mask
from causalshift.base.errors import InputError
from causalshift.data.dataset import check_exposure_given, check_indexes, check_length, to_environments, to_weights
from causalshift.data.estimator import check_roles_apply
from causalshift.data.follow_up import to_follow_up
from causalshift.data.protocols import Model
from causalshift.data.wrapper import find_ability, rows_for_ability
from causalshift.outcomes.distributions.base import Distribution
from causalshift.outcomes.distributions.model import Probabilistic
from causalshift.outcomes.metrics import LOG, metric_of
from causalshift.outcomes.survival_model import PredictsRisk, horizon_for
from causalshift.validation.held_out import HeldOut
from causalshift.validation.metric_table import MetricTable, metric_columns


@runtime_checkable
class GivesSets(Protocol):
    """A classifier with calibrated sets of classes."""

    def sets_of(self, probabilities: Floats, level: float) -> Mask:
        """The class sets (n, K) at `level`, for its own probabilities (n, K)."""


def predictive_distribution(model: Model, X: Any, **given: Any) -> Distribution | None:
    """The distribution that a model of numbers predicts, itself or through a model inside it; None if it has none."""
    if model.outcome_.categorical or model.outcome_.censored or (inner := find_ability(model, Probabilistic)) is None:
        return None
    return inner.predict_distribution(rows_for_ability(model, Probabilistic, X), **given)


class Evaluation:
    """`evaluate`, a batch at a time."""

    def __init__(self, model: Model, level: float = 0.9, horizon: float | None = None) -> None:
        self._model, self._level, self._outcome = model, level, model.outcome_
        self.horizon = horizon_for(model.columns_, horizon)
        self._table = MetricTable(self.horizon or model.outcome_, model.columns_.responses)

    def add(self, X: Any, y: Any, *, environment: Any = None, sample_weight: Any = None, **given: Any) -> HeldOut:
        """Score a batch of rows, given as to `evaluate`, and return them with their predictions."""
        given = {name: values for name, values in given.items() if values is not None}
        check_indexes(X=X, y=y, environment=environment, sample_weight=sample_weight, **given)
        check_roles_apply(self._outcome, event=given.get("event"))
        truth, predicted, scores = (
            self._predictions(X, y, given) if self.horizon is None else self._risks(X, y, **given)
        )
        environments, weights = to_environments(environment, len(truth)), to_weights(sample_weight, len(truth))
        self._table.add(truth, predicted, environments, weights, scores)
        return HeldOut(truth, predicted, np.ones_like(predicted), environments, weights, horizon=self.horizon)

    def table(self) -> pd.DataFrame:
        """One row for each environment of all batches so far."""
        table = self._table.table()
        if self.horizon is not None:
            self.horizon.check_reached(table["brier"].to_numpy())
        return table

    def _predictions(self, X: Any, y: Any, given: dict[str, Any]) -> tuple[Floats, Floats, dict[str, Floats]]:
        """y and its predicted mean, both (n, k), and each row's scores for any intervals or sets."""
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

        scores = {} if distribution is None else _distribution_scores(distribution, truth, self._level)
        if self._outcome.categorical and isinstance(self._model, GivesSets):
            sets = self._model.sets_of(predicted, self._level)
            scores = {"coverage": (sets * truth).sum(axis=1), "set_size": sets.sum(axis=1, dtype=float)}
        return truth, predicted, scores

    def _risks(
        self, X: Any, y: Any, event: Any = None, exposure: Any = None
    ) -> tuple[Floats, Floats, dict[str, Floats]]:
        """The times and events (n, 2), and the risks (n, 1) by the horizon."""
        assert self.horizon is not None and isinstance(self._model, PredictsRisk)
        check_roles_apply(self._outcome, exposure=exposure)
        follow_up, risks = to_follow_up(y, event).check_complete(), self._model.predict_risk(X, self.horizon.time)
        check_length("y", len(follow_up.times), len(risks))
        return np.column_stack([follow_up.times, follow_up.events]), risks, {}

    def _mean(self, X: Any, given: dict[str, Any]) -> Floats:
        model: Any = self._model  # each model's `predict` names what else it takes
        if not given or self._outcome.categorical:
            return model.predict_mean(X)
        return np.asarray(model.predict(X, **given), dtype=float)


def _distribution_scores(distribution: Distribution, truth: Floats, level: float) -> dict[str, Floats]:
    """Each measure of a predictive distribution, for each row."""
    scores = {"log_score" if rule == "log" else rule: distribution.score(truth, rule) for rule in distribution.rules}
    ends = distribution.interval(level).reshape(*truth.shape, 2)
    scores["coverage"] = ((ends[..., 0] <= truth) & (truth <= ends[..., 1])).mean(axis=1)
    scores["width"] = (ends[..., 1] - ends[..., 0]).mean(axis=1)
    return scores


def overall(table: pd.DataFrame) -> pd.DataFrame:
    """The mean and the worst of each measure over environments."""
    measures = table[metric_columns(table)]
    worst = {}
    for name, values in measures.items():
        if (ideal := metric_of(str(name)).ideal) is not None:  # the furthest from it
            is_ratio = metric_of(str(name)).scale is LOG
            distances = np.maximum(values, 1 / values) if is_ratio else (values - ideal).abs()
            worst[name] = values.loc[distances.fillna(-1).idxmax()]
        else:
            worst[name] = values.max()
    return pd.DataFrame({"mean": measures.mean(), "worst": worst}, measures.columns).T

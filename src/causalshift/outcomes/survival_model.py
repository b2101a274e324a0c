"""What any model of a time to event offers: risks from its relative hazards, and labelled rows as counts."""

from typing import Any, NoReturn

import numpy as np

from causalshift.base.arrays import Floats
from causalshift.base.errors import InputError
from causalshift.data.baseline_hazard import BaselineHazard
from causalshift.data.dataset import check_length, to_weights
from causalshift.data.estimator import Estimator, R, check_roles_apply
from causalshift.data.follow_up import to_follow_up
from causalshift.data.inputs import to_matrix
from causalshift.data.matrix import Matrix
from causalshift.data.protocols import Model, Outcome
from causalshift.data.schema import Columns
from causalshift.outcomes.concordance import concordance
from causalshift.outcomes.horizon import Horizon
from causalshift.outcomes.survival import SURVIVAL


class PredictsRisk(Estimator[R]):
    """A model that may be of a time to event. If it is, its `predict_mean` is the relative hazard."""

    def predict_risk(self, X: Any, horizons: Any) -> Floats:
        """Predict the probability of the event by each horizon.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n, p)
        horizons : number or array of shape (h,)
            In the units of the training times, and within their follow-up.

        Returns
        -------
        ndarray of shape (n, h)
        """
        baseline = baseline_of(self.columns_)
        horizons, X = check_horizons(horizons, baseline.end), self._design(X)
        return baseline.risks(X, self.predict_mean(X), horizons)

    def _concordance(self, X: Any, y: Any, event: Any, sample_weight: Any) -> float:
        follow_up, hazards = to_follow_up(y, event).check_complete(), self.predict_mean(X)[:, 0]
        check_length("y", len(follow_up.times), len(hazards))
        weights = to_weights(sample_weight, len(hazards))
        weights = np.ones(len(hazards)) if weights is None else weights
        return concordance(follow_up.times, follow_up.events, hazards, weights).value


class SurvivalModel(PredictsRisk[R]):
    """An estimator of a time to event."""

    @property
    def outcome_(self) -> Outcome:
        """The kind of response."""
        return SURVIVAL

    def predict(self, X: Any) -> Floats:
        """Predict the hazard (n,) of each row of X (n, p), relative to an average training row's. Higher is worse."""
        return self.predict_mean(X)[:, 0]

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, event: Any = None) -> float:
        """Return Harrell's concordance on X (n, p), y and `event`, which are as in `fit`, at this `sample_weight`."""
        return self._concordance(X, y, event, sample_weight)

    def fit_partitions(self, parts: Any) -> NoReturn:
        """Refuse Dask's `parts`: the baseline hazard needs all times together."""
        raise InputError("A time to event is fitted in memory. Gather the rows with .compute(), or take a sample.")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


def baseline_of(columns: Columns) -> BaselineHazard:
    """The baseline hazard of a fitted model with these columns. Any model of another outcome is refused."""
    if columns.baseline is None:
        raise InputError("Risks and horizons need a model of a time to event. Fit one with event=, or --event.")
    return columns.baseline


def horizon_for(columns: Columns, time: Any) -> Horizon | None:
    """Where a time to event is scored: at this time, or else the median event's. Other outcomes have None."""
    if columns.baseline is None and time is None:
        return None
    baseline = baseline_of(columns)
    first, *others = check_horizons(baseline.median if time is None else time, baseline.end)
    if others:
        raise InputError("Scores are for one horizon at a time. Give a single number.")
    if not np.interp(first, baseline.times, baseline.values) > 0:
        raise InputError(f"Every risk by time {first:g} is 0, so there is nothing to score. Choose a later horizon.")
    return Horizon(float(first))


def check_horizons(horizons: Any, end: float) -> Floats:
    """The horizons (h,), which must lie within a follow-up that has this `end`."""
    try:
        values = np.atleast_1d(np.asarray(horizons, float))
    except (TypeError, ValueError):
        values = np.empty(0)
    if values.ndim != 1 or not len(values) or not (values >= 0).all():
        raise InputError(f"A horizon must be a time from 0 on, in the units of the training times, not {horizons!r}.")
    if values.max() > end:
        raise InputError(
            f"The horizon {values.max():g} is past the follow-up: no training row was followed for longer than "
            f"{end:g}. Choose an earlier one, in the units of the training times."
        )
    return values


def labels_as_counts(model: Model, X: Any, y: Any, event: Any, exposure: Any) -> tuple[Any, Any]:
    """y and the exposure as a fitted model counts them. Unless it is of a time to event, they stay as they are."""
    check_roles_apply(model.outcome_, exposure=exposure if model.outcome_.censored else None, event=event)
    if not model.outcome_.censored:
        return y, exposure
    baseline = baseline_of(model.columns_)
    if y is None and event is None:
        return None, baseline.usual
    follow_up = to_follow_up(y, event)
    X = X if isinstance(X, Matrix) else to_matrix(X, "X", model.columns_.features, gaps=True)[0]
    check_length("y", len(follow_up.times), X.length)
    X.check_finite(model.columns_.features.term_names, gaps=True)
    return baseline.as_counts(X, follow_up.times, follow_up.events)

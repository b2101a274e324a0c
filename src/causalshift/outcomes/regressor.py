"""The base class of estimators that predict numbers."""

from typing import Any

from causalshift.base.arrays import Floats
from causalshift.data.dataset import to_exposure
from causalshift.data.estimator import Estimator, R, check_roles_apply
from causalshift.data.protocols import Outcome
from causalshift.data.scikit import RegressorMixin
from causalshift.outcomes.continuous import CONTINUOUS


class Regressor(RegressorMixin, Estimator[R]):
    """A scikit-learn regressor."""

    @property
    def outcome_(self) -> Outcome:
        """The kind of response."""
        return CONTINUOUS

    def predict_mean(self, X: Any) -> Floats:
        """Predict the mean (n, k) for each row of X (n, p), with an axis for the responses even if y was 1-D."""
        predicted = self.predict(X)
        return predicted[:, None] if predicted.ndim == 1 else predicted

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return R², the share of the variance of y that the predictions for X explain."""
        if self.columns_.responses.coding:
            y = self.outcome_.encode(y, self.columns_.responses)[0].take()
        return float(super().score(X, y, sample_weight=sample_weight))

    def _at_exposure(self, means: Floats, exposure: Any) -> Floats:
        """`predict`'s answer, from `predict_mean`'s and the user's exposure, if there is one."""
        return self._like_y(times_exposure(means, exposure, self.outcome_))

    def _like_y(self, values: Floats) -> Floats:
        """Drop the last axis, that of the responses, if y was 1-D."""
        return values[..., 0] if self.columns_.flat else values


def times_exposure(means: Floats, exposure: Any, outcome: Outcome) -> Floats:
    """The means (n, k) at the user's exposure (n,), from those at an exposure of 1. None leaves them as they are."""
    exposures = to_exposure(exposure, len(means))
    if not outcome.censored:  # whose exposures are our own
        check_roles_apply(outcome, exposure=exposures)
    return means if exposures is None else means * exposures[:, None]

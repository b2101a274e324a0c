"""A calibrated model around another, which is a regressor or a classifier as that one is."""

from typing import Any

import numpy as np
from sklearn.utils import ClassifierTags, RegressorTags
from sklearn.utils.metaestimators import available_if

from causalshift.adaptation.model import AdaptableModel, R
from causalshift.base.arrays import Floats, Mask
from causalshift.base.errors import InputError
from causalshift.calibration.intervals import Intervals
from causalshift.data.scikit import ClassifierMixin, RegressorMixin
from causalshift.data.wrapper import Wrapper
from causalshift.outcomes.classifier import classes_of
from causalshift.outcomes.distributions.model import Probabilistic
from causalshift.outcomes.regressor import times_exposure
from causalshift.outcomes.survival_model import PredictsRisk


def _predicts_classes(model: AdaptableModel) -> bool:
    return model.outcome_.categorical


class CalibratedWrapper(Probabilistic, Wrapper[R], PredictsRisk[R], AdaptableModel[R]):
    """A subclass gives `predict_mean` and `predict_distribution`, and the rest follows for any outcome."""

    @property
    def classes_(self) -> np.ndarray:
        """The K classes, in the order of `predict_proba`'s columns."""
        if not self.columns_.responses.classes:
            raise AttributeError("Only a model of classes has classes_.")
        return classes_of(self.columns_)

    def predict(self, X: Any, exposure: Any = None) -> np.ndarray:
        """Predict for each row of X (n, p): the mean, or the class of highest probability.

        A count is for the given `exposure` (n,), or else for 1. A time to event gets its relative hazard.
        """
        means = self.calibration().bounds.clip(times_exposure(self.predict_mean(X), exposure, self.outcome_))
        if _predicts_classes(self):
            return self.classes_[means.argmax(axis=1)]
        return means[:, 0] if self.columns_.flat else means

    @available_if(_predicts_classes)
    def predict_proba(self, X: Any) -> Floats:
        """Predict the calibrated probability (n, K) of each of `classes_`, for each row of X (n, p)."""
        return self.predict_mean(X)

    @available_if(_predicts_classes)
    def predict_set(self, X: Any, level: float = 0.9) -> Mask:
        """Mark, for each row of X (n, p), the classes (n, K) of a set that holds the true one at this `level`."""
        return self.sets_of(self.predict_mean(X), level)

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, event: Any = None) -> float:
        """Return the usual score on X (n, p) and y: accuracy for classes, concordance with `event`, or else R²."""
        if self.outcome_.censored:
            return self._concordance(X, y, event, sample_weight)
        mixin: Any = ClassifierMixin if _predicts_classes(self) else RegressorMixin
        return mixin.score(self, X, y, sample_weight)

    def _intervals(self) -> Intervals:
        calibration = self.calibration()
        if self.outcome_.censored:
            raise InputError("A time to event has no intervals or quantiles. Use predict_risk.")
        if not isinstance(calibration, Intervals):
            raise InputError("Classes have no intervals or quantiles. Use predict_proba or predict_set.")
        return calibration

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        if _predicts_classes(self):
            tags.estimator_type, tags.classifier_tags = "classifier", ClassifierTags()
        else:
            tags.estimator_type, tags.regressor_tags = "regressor", RegressorTags()
        return tags

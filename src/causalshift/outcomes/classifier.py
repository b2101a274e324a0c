"""The base class of estimators that predict classes."""

from abc import abstractmethod
from typing import Any

import numpy as np

from causalshift.base.arrays import Floats
from causalshift.base.errors import InputError
from causalshift.data.estimator import Estimator, R
from causalshift.data.protocols import Outcome
from causalshift.data.schema import Columns
from causalshift.data.scikit import ClassifierMixin
from causalshift.outcomes.classes import CLASSES


class Classifier(ClassifierMixin, Estimator[R]):
    """A scikit-learn classifier. A subclass gives `predict_mean`, the probabilities."""

    @property
    def outcome_(self) -> Outcome:
        """The kind of response."""
        return CLASSES

    @property
    def classes_(self) -> np.ndarray:
        """The K classes, in the order of `predict_proba`'s columns."""
        return classes_of(self.columns_)

    @abstractmethod
    def predict_mean(self, X: Any) -> Floats:
        """Predict the probability (n, K) of each class, for each row of X (n, p)."""

    def predict_proba(self, X: Any) -> Floats:
        """Predict the probability of each class.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n, p)

        Returns
        -------
        ndarray of shape (n, K)
            The columns are in the order of `classes_`.
        """
        return self.predict_mean(X)

    def predict(self, X: Any) -> np.ndarray:
        """Predict the most probable class (n,) for each row of X (n, p)."""
        probabilities = self.predict_mean(X)
        return self.classes_[probabilities.argmax(axis=1)]


def classes_of(columns: Columns) -> np.ndarray:
    """The classes as an array of their own type."""
    classes = columns.responses.classes
    return np.array(classes, dtype=None if len(set(map(type, classes))) == 1 else object)


def check_several_classes(columns: Columns) -> None:
    """Refuse a y that has one class only."""
    if len(classes := columns.responses.classes) == 1:
        raise InputError(f"y has only one class, {classes[0]!r}, so there is nothing to predict. Check the target.")

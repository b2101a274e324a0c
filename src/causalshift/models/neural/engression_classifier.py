"""Engression's network for one column of classes."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from causalshift.base.arrays import Floats
from causalshift.base.errors import InputError
from causalshift.base.settings import check_count
from causalshift.data.dataset import Dataset
from causalshift.models.neural.engression_model import EngressionModel
from causalshift.models.neural.records import EngressionFit
from causalshift.outcomes.classifier import Classifier, check_several_classes


class EngressionClassifier(EngressionModel, Classifier[EngressionFit]):
    """A network that predicts the probabilities of classes, which may have an order.

    No gradient passes through a drawn class, so it minimises the log loss in place of the energy score.

    Parameters
    ----------
    class_order : sequence, optional
        The classes from the lowest to the highest, so that neighbours share what is learnt of them. By default the
        order of y's type if that is an ordered categorical, and otherwise none.
    random_state : int, optional
        The same seed gives the same fit on the same machine.
    members : int
        Networks in the ensemble.
    width : int
        Units in each of the two layers.
    steps : int, optional
        The most mini-batch steps; by default they grow with the root of the number of rows.
    learning_rate : float
        Adam's largest step size.
    verbose : bool, optional
        Whether to show a progress bar; by default, in terminals and notebooks.

    Attributes
    ----------
    classes_ : ndarray of shape (K,)
        The classes, sorted, as in the columns of `predict_proba`.

    Examples
    --------
    >>> model = EngressionClassifier(class_order=["mild", "moderate", "severe"]).fit(X, grade)
    >>> model.predict_proba(X_new)
    """

    def __init__(
        self,
        class_order: Sequence[Any] | None = None,
        random_state: Any = None,
        members: int = 4,
        width: int = 64,
        steps: int | None = None,
        learning_rate: float = 0.01,
        verbose: bool | None = None,
    ) -> None:
        self.class_order = class_order
        self.random_state = random_state
        self.members = members
        self.width = width
        self.steps = steps
        self.learning_rate = learning_rate
        self.verbose = verbose

    def fit(self, X: Any, y: Any, *, environment: Any = None, sample_weight: Any = None) -> Self:
        """Fit the probability of each class, given X.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n, p)
            It may have gaps. A frame's text and categorical columns count as categories.
        y : labels of shape (n,)
        environment : array or series of shape (n,), optional
            It is recorded for `diagnose`, and has no effect on the fit.
        sample_weight : array of shape (n,), optional

        Returns
        -------
        self
        """
        return self._fit_inputs(X, y, environment=environment, sample_weight=sample_weight)

    def fit_dataset(self, data: Dataset) -> Self:
        """Fit to rows that are already checked, and return the estimator."""
        check_several_classes(data.columns)
        if data.y.take().any(axis=0).sum() == 1:
            raise InputError("Only one class has rows of positive weight, so there is nothing to predict.")
        responses = data.columns.responses
        orders = responses.orders if self.class_order is None else {responses.names[0]: self.class_order}
        return self._fit_responses(data, "classes", orders)

    def predict_mean(self, X: Any) -> Floats:
        """Predict the probability (n, K) of each class, for each row of X (n, p)."""
        fit = self._fitted
        assert fit.chains is not None
        return fit.chains.first_probabilities(fit.inputs.apply(self._checked_design(X))) @ fit.chains.responses[0].means

    def sample(self, X: Any, n: int = 1, random_state: Any = None) -> np.ndarray:
        """Draw classes for each row.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (rows, p)
        n : int
            The number of draws for each row.
        random_state : int or Generator, optional

        Returns
        -------
        ndarray of shape (rows, n)
        """
        below = np.cumsum(self.predict_mean(X), axis=1)[:, None, :-1]
        uniform = np.random.default_rng(random_state).random((len(below), check_count("The number of draws", n), 1))
        return self.classes_[(below < uniform).sum(axis=-1)]

"""What every model with a predictive distribution offers."""

from abc import ABC, abstractmethod
from typing import Any

from causalshift.base.arrays import Floats
from causalshift.outcomes.distributions.base import Distribution

OWN_INTERVALS = "Intervals are the model's own: they are not calibrated on held-out environments."


class Probabilistic(ABC):
    """A model that predicts a whole distribution. A subclass gives `predict_distribution`, and the rest follows.

    Shapes are given for a 1-D y. With k responses, an axis of length k follows the rows' axis.
    """

    @abstractmethod
    def predict_distribution(self, X: Any, *args: Any, **given: Any) -> Distribution:
        """Predict the distribution of y for each row of X (n, p).

        A subclass names whatever else it takes, such as DIV's `covariates`, and so refuses any other argument.
        """

    def predict_interval(self, X: Any, level: float = 0.9, **given: Any) -> Floats:
        """Predict a central interval for each row.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n, p)
        level : float
            The probability that the interval holds y, strictly between 0 and 1.
        **given
            Passed to `predict_distribution`, such as DIV's `covariates`.

        Returns
        -------
        ndarray of shape (n, 2)
            The lower and upper ends.
        """
        return self.predict_distribution(X, **given).interval(level)

    def predict_quantiles(self, X: Any, q: Any, **given: Any) -> Floats:
        """Predict quantiles of y for each row.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n, p)
        q : float or sequence of float
            Levels strictly between 0 and 1.
        **given
            Passed to `predict_distribution`, such as DIV's `covariates`.

        Returns
        -------
        ndarray of shape (n, len(q)), or (n,) for a single q
        """
        return self.predict_distribution(X, **given).quantiles(q)

    def sample(self, X: Any, n: int = 1, random_state: Any = None, **given: Any) -> Floats:
        """Draw values of y for each row.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (rows, p)
        n : int
            The number of draws for each row.
        random_state : int or Generator, optional
        **given
            Passed to `predict_distribution`, such as DIV's `covariates`.

        Returns
        -------
        ndarray of shape (rows, n)
        """
        return self.predict_distribution(X, **given).sample(n, random_state)

"""What every model with a predictive distribution offers."""

from abc import ABC, abstractmethod
from typing import Any

from causalshift.data.arrays import Floats
from causalshift.probabilistic.distributions import Distribution


class Probabilistic(ABC):
    """Keywords that the methods do not name, such as DIV's `covariates`, go to `predict_distribution`."""

    @abstractmethod
    def predict_distribution(self, X: Any) -> Distribution:
        """The distribution of y for each row."""

    def predict_interval(self, X: Any, level: float = 0.9, **given: Any) -> Floats:
        """(n, 2): lower and upper ends."""
        return self.predict_distribution(X, **given).interval(level)

    def predict_quantiles(self, X: Any, q: Any, **given: Any) -> Floats:
        """(n, len(q)), or (n,) for a single q."""
        return self.predict_distribution(X, **given).quantiles(q)

    def sample(self, X: Any, n: int = 1, random_state: Any = None, **given: Any) -> Floats:
        """(rows, n) fresh draws of y."""
        return self.predict_distribution(X, **given).sample(n, random_state)

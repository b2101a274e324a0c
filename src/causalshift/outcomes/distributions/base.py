"""The predictive distribution that every probabilistic model returns."""

from abc import ABC, abstractmethod
from numbers import Real
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri

from causalshift.base.arrays import Floats
from causalshift.base.errors import InputError
from causalshift.base.settings import check_choice, check_count
from causalshift.outcomes.distributions import scores


class Distribution(ABC):
    """One predictive distribution for each of n rows.

    Shapes are given for one response. With k responses, an axis of length k follows the rows' axis,
    and everything but `sample` and `score` describes each response's own margin.

    Attributes
    ----------
    shape : tuple
        (n,), or (n, k).
    mean, std : ndarray of shape (n,)
    rules : tuple of str
        The scoring rules that `score` accepts.

    Examples
    --------
    >>> distribution = model.predict_distribution(X)
    >>> distribution.interval(0.8), distribution.score(y, "crps")
    """

    rules: tuple[str, ...] = ()  # those that `score` accepts
    _flat: bool  # set by the forms that call `_margins`

    @property
    @abstractmethod
    def shape(self) -> tuple[int, ...]:
        """The shape of y for these rows: (n,) or (n, k)."""

    @property
    @abstractmethod
    def mean(self) -> Floats:
        """The mean of each row (n,)."""

    @property
    @abstractmethod
    def std(self) -> Floats:
        """The standard deviation of each row (n,)."""

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        return f"{type(self).__name__}(shape={self.shape})"

    def quantiles(self, q: Any) -> Floats:
        """Return quantiles of each row's distribution.

        Parameters
        ----------
        q : float or sequence of float
            Levels strictly between 0 and 1.

        Returns
        -------
        ndarray of shape (n, len(q)), or (n,) for a single q
        """
        levels = np.asarray(q, dtype=float)
        if levels.ndim > 1 or not levels.size or not ((levels > 0) & (levels < 1)).all():
            raise InputError(f"Quantile levels must lie strictly between 0 and 1, such as 0.05, not {q!r}.")
        values = self._quantiles(np.atleast_1d(levels))
        return values if levels.ndim else values[..., 0]

    def interval(self, level: float = 0.9) -> Floats:
        """Return the central interval of each row's distribution.

        Parameters
        ----------
        level : float
            The probability that the interval holds, strictly between 0 and 1.

        Returns
        -------
        ndarray of shape (n, 2)
            The lower and upper ends.
        """
        return self.quantiles([(1 - check_level(level)) / 2, (1 + level) / 2])

    def cdf(self, y: Any) -> Floats:
        """Return each row's probability of a value of at most y.

        Parameters
        ----------
        y : float or array of shape (n,)

        Returns
        -------
        ndarray of shape (n,)
        """
        return self._cdf(self._observed(y))

    def sample(self, n: int = 1, random_state: Any = None) -> Floats:
        """Draw fresh values from each row's distribution.

        Parameters
        ----------
        n : int
            The number of draws for each row.
        random_state : int or Generator, optional

        Returns
        -------
        ndarray of shape (rows, n)
        """
        return self._sample(check_count("The number of draws", n), np.random.default_rng(random_state))

    def score(self, y: Any, rule: str = "crps") -> Floats:
        """Score each row's distribution against the observed response. Lower is better.

        Parameters
        ----------
        y : float or array of shape (n,)
        rule : str
            One of `rules`: "crps", "scrps" or, where there is a density, "log".

        Returns
        -------
        ndarray of shape (n,)
        """
        check_choice("The scoring rule", rule, self.rules)
        return self._score(self._observed(y), rule)

    def _margins(self, values: Floats) -> Floats:
        """Drop the responses' axis, which follows the rows', if y was 1-D."""
        return values[:, 0] if self._flat else values

    def _observed(self, y: Any) -> Floats:
        """The user's y, checked and in the shape of the distribution."""
        values = np.asarray(y, dtype=float)
        if values.ndim and values.shape not in (self.shape, (*self.shape, 1)) and (*values.shape, 1) != self.shape:
            raise InputError(f"y must have shape {self.shape}, not {values.shape}.")
        if np.isnan(values).any():
            raise InputError("y has a missing value (NaN). Drop such rows.")
        return values.reshape(self.shape) if values.ndim else np.full(self.shape, values)

    @abstractmethod
    def _quantiles(self, levels: Floats) -> Floats: ...
    @abstractmethod
    def _cdf(self, y: Floats) -> Floats: ...
    @abstractmethod
    def _sample(self, n: int, rng: np.random.Generator) -> Floats: ...
    @abstractmethod
    def _score(self, y: Floats, rule: str) -> Floats: ...


def check_level(level: Any, example: float = 0.9) -> float:
    """Return the level of an interval or a test as a float, refusing one that is not strictly between 0 and 1."""
    if not isinstance(level, Real) or not 0 < float(level) < 1:
        raise InputError(f"level must lie strictly between 0 and 1, such as {example}, not {level!r}.")
    return float(level)


class Gaussian(Distribution):
    """Normal distributions with these means and standard deviations, both (n,) or both (n, k)."""

    rules = scores.RULES

    def __init__(self, mean: Floats, std: Floats) -> None:
        self._mean, self._std = mean, std

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of y for these rows: (n,) or (n, k)."""
        return self._mean.shape

    @property
    def mean(self) -> Floats:
        """The mean of each row."""
        return self._mean

    @property
    def std(self) -> Floats:
        """The standard deviation of each row."""
        return self._std

    def _quantiles(self, levels: Floats) -> Floats:
        return self._mean[..., None] + self._std[..., None] * ndtri(levels)

    def _cdf(self, y: Floats) -> Floats:
        return ndtr((y - self._mean) / self._std)

    def _sample(self, n: int, rng: np.random.Generator) -> Floats:
        return self._mean[..., None] + self._std[..., None] * rng.standard_normal((*self.shape, n))

    def _score(self, y: Floats, rule: str) -> Floats:
        return scores.gaussian(rule, y - self._mean, np.log(self._std)).score

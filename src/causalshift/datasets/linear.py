"""A linear structural model with hidden confounding, under shifts in mean and variance."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from causalshift.base.arrays import Floats
from causalshift.base.labels import Label
from causalshift.datasets.sample import Sample
from causalshift.models.linear.moments import Moments


class LinearPredictor(Protocol):
    """A fitted linear model of one response, ours or scikit-learn's."""

    @property
    def coef_(self) -> Floats:
        """The slopes (p,)."""

    @property
    def intercept_(self) -> float | Floats:
        """The intercept."""


@dataclass(frozen=True)
class Intervention:
    """A Gaussian shift δ that is added to the structural equations of (X, y).

    Attributes
    ----------
    mean : ndarray of shape (p + 1,)
        With y last.
    covariance : ndarray of shape (p + 1, p + 1)
    """

    mean: Floats
    covariance: Floats

    def stronger(self, factor: float) -> "Intervention":
        """Return the same shift with `factor` times the second moment."""
        return Intervention(np.sqrt(factor) * self.mean, factor * self.covariance)


@dataclass(frozen=True)
class LinearSystem:
    """The structural model V = graph @ V + ε + δₑ for V = (X, y), in several environments e.

    Attributes
    ----------
    graph : ndarray of shape (p + 1, p + 1)
        Entry (i, j) is the direct effect of variable j on variable i, with y last.
    noise : ndarray of shape (p + 1, p + 1)
        The covariance of ε. Correlation in it is hidden confounding.
    interventions : mapping from label to Intervention
        The shift δₑ of each environment.
    """

    graph: Floats
    noise: Floats
    interventions: Mapping[Label, Intervention]

    @property
    def effects(self) -> Floats:
        """The direct causal effect of each column of X on y (p,)."""
        return self.graph[-1, :-1]

    def under(self, interventions: Mapping[Label, Intervention]) -> "LinearSystem":
        """Return the same system in other environments, given as a mapping from label to `Intervention`."""
        return replace(self, interventions=interventions)

    def _laws(self) -> tuple[Floats, Floats]:
        """The mean and the covariance of (X, y) in each environment."""
        total = np.linalg.inv(np.eye(len(self.graph)) - self.graph)
        shifts = self.interventions.values()
        means = np.array([total @ shift.mean for shift in shifts])
        return means, np.array([total @ (self.noise + shift.covariance) @ total.T for shift in shifts])

    def moments(self) -> Moments:
        """Return the population `Moments`, with all environments the same size."""
        counts = np.full(len(self.interventions), 10**9)
        return Moments.from_covariances(*self._laws(), counts, labels=list(self.interventions))

    def risks(self, model: LinearPredictor) -> dict[Label, float]:
        """Compute the exact mean squared error of a linear model in each environment.

        Parameters
        ----------
        model : fitted estimator
            With `coef_` of shape (p,) and `intercept_`.

        Returns
        -------
        dict from label to float
        """
        means, covariances = self._laws()
        v = np.append(-model.coef_, 1)
        risks = covariances @ v @ v + (means @ v - model.intercept_) ** 2
        return dict(zip(self.interventions, risks.tolist(), strict=True))

    def sample(self, rows: int, random_state: Any = None) -> Sample:
        """Draw rows from every environment, in shuffled order.

        Parameters
        ----------
        rows : int
            The number of rows from each environment.
        random_state : int or Generator, optional

        Returns
        -------
        Sample
            X (n, p), y (n,) and the environment labels (n,).
        """
        rng = np.random.default_rng(random_state)
        draws = [rng.multivariate_normal(*law, rows, method="eigh") for law in zip(*self._laws(), strict=True)]
        order = rng.permutation(rows * len(draws))
        values = np.vstack(draws)[order]
        labels = np.repeat(list(self.interventions), rows)[order]
        return Sample(np.ascontiguousarray(values[:, :-1]), values[:, -1].copy(), labels)


def make_linear_system(
    features: int = 5,
    environments: int = 10,
    *,
    confounding: float = 1.0,
    mean_shift: float = 1.0,
    variance_shift: float = 1.0,
    response_shift: float = 0.0,
    random_state: Any = None,
) -> LinearSystem:
    """Make a random linear system in which X causes y. Environment 0 is unshifted.

    Parameters
    ----------
    features : int
        The number of columns of X.
    environments : int
        The number of environments, which are labelled from 0.
    confounding : float
        The strength of two hidden causes of X and y.
    mean_shift, variance_shift : float
        The typical sizes, as standard deviations, of the interventions on X.
    response_shift : float
        The size of the interventions on y itself, relative to those on X.
    random_state : int or Generator, optional

    Returns
    -------
    LinearSystem

    Examples
    --------
    >>> X, y, environment = make_linear_system(3, 4, random_state=0).sample(100, random_state=1)
    >>> X.shape
    (400, 3)
    """
    rng = np.random.default_rng(random_state)
    side = features + 1
    graph = np.tril(rng.normal(size=(side, side)) * (rng.random((side, side)) < 2 / side), -1) / 2
    graph[-1, :-1] = rng.normal(size=features)
    hidden = confounding * rng.normal(size=(side, 2)) / np.sqrt(2)
    hidden[-1] = confounding * np.sqrt(2)
    reach = np.append(np.ones(features), response_shift)
    interventions: dict[Label, Intervention] = {0: Intervention(np.zeros(side), np.zeros((side, side)))}
    for label in range(1, environments):
        mean, spread = reach * rng.normal(size=(2, side))
        interventions[label] = Intervention(mean_shift * mean, np.diag((variance_shift * spread) ** 2))
    return LinearSystem(graph, np.eye(side) + hidden @ hidden.T, interventions)

"""A linear structural model with hidden confounding, under shifts in mean and variance."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from causalshift.data.arrays import Floats
from causalshift.data.labels import Label
from causalshift.datasets.sample import Sample
from causalshift.linear.moments import Moments


@dataclass(frozen=True)
class Intervention:
    """A Gaussian δ added to the structural equations of (X, y): mean (p + 1,), covariance (p + 1, p + 1)."""

    mean: Floats
    covariance: Floats

    def stronger(self, factor: float) -> "Intervention":
        """The same shift with `factor` times the second moment."""
        return Intervention(np.sqrt(factor) * self.mean, factor * self.covariance)


@dataclass(frozen=True)
class LinearSystem:
    """V = graph @ V + ε + δₑ for V = (X, y). Correlation in ε's covariance `noise` is hidden confounding."""

    graph: Floats
    noise: Floats
    interventions: Mapping[Label, Intervention]

    @property
    def effects(self) -> Floats:
        """The direct causal effect of each column of X on y."""
        return self.graph[-1, :-1]

    def under(self, interventions: Mapping[Label, Intervention]) -> "LinearSystem":
        """The same system in other environments."""
        return replace(self, interventions=interventions)

    def _laws(self) -> tuple[Floats, Floats]:
        total = np.linalg.inv(np.eye(len(self.graph)) - self.graph)
        shifts = self.interventions.values()
        means = np.array([total @ shift.mean for shift in shifts])
        return means, np.array([total @ (self.noise + shift.covariance) @ total.T for shift in shifts])

    def moments(self) -> Moments:
        """The population moments, with all environments the same size."""
        counts = np.full(len(self.interventions), 10**9)
        return Moments.from_covariances(*self._laws(), counts, labels=list(self.interventions))

    def risks(self, model: Any) -> dict[Label, float]:
        """The exact mean squared error of a fitted linear model in each environment."""
        means, covariances = self._laws()
        v = np.append(-model.coef_, 1)
        risks = covariances @ v @ v + (means @ v - model.intercept_) ** 2
        return dict(zip(self.interventions, risks.tolist(), strict=True))

    def sample(self, rows: int, random_state: Any = None) -> Sample:
        """`rows` rows from each environment, shuffled."""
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
    """A random system in which X causes y. Environment 0 is unshifted.

    `confounding` scales two hidden causes of X and y. `mean_shift` and `variance_shift` are the typical
    sizes, as standard deviations, of the interventions on X; `response_shift` scales those on y itself.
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

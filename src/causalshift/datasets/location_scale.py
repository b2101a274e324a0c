"""The location-scale model in which IPP identifies the causal parameters (Henzi, Shen, Law and Bühlmann)."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from causalshift.base.arrays import Floats
from causalshift.datasets.sample import Sample

_CONFOUNDING = np.array([0.8, -0.4, 0.3, -0.2, 0.1])


@dataclass(frozen=True)
class LocationScaleSystem:
    """The model X = mixing[e] @ ε_X, y = coef·X + exp(scale_coef·X)·ε_y, in which ε_y is correlated with ε_X.

    Attributes
    ----------
    coef, scale_coef : ndarray of shape (5,)
        The causal slopes of the mean and of the log scale.
    mixing : ndarray of shape (environments, 5, 5)
    """

    coef: Floats
    scale_coef: Floats
    mixing: Floats  # (environments, 5, 5)

    def sample(self, rows: int, random_state: Any = None) -> Sample:
        """Draw rows from every environment, one environment after another.

        Parameters
        ----------
        rows : int
            The number of rows from each environment.
        random_state : int or Generator, optional

        Returns
        -------
        Sample
            X (n, 5), y (n,) and the environment labels (n,).
        """
        rng = np.random.default_rng(random_state)
        environment = np.repeat(np.arange(len(self.mixing)), rows)
        noise = rng.normal(size=(len(environment), len(_CONFOUNDING)))
        own = np.sqrt(1 - _CONFOUNDING @ _CONFOUNDING) * rng.normal(size=len(environment))
        X = np.einsum("nij,nj->ni", self.mixing[environment], noise)
        return Sample(X, X @ self.coef + np.exp(X @ self.scale_coef) * (noise @ _CONFOUNDING + own), environment)


def make_location_scale_system(random_state: Any = None) -> LocationScaleSystem:
    """Make a random location-scale system with six environments.

    Five mixing matrices lie near the identity, and the sixth is minus a convex combination of them.

    Parameters
    ----------
    random_state : int or Generator, optional

    Returns
    -------
    LocationScaleSystem

    Examples
    --------
    >>> X, y, environment = make_location_scale_system(0).sample(500, random_state=1)
    """
    rng = np.random.default_rng(random_state)
    coef, scale_coef = rng.uniform(0, 3, 5), rng.uniform(0, 0.5, 5)
    mixing = np.eye(5) + rng.uniform(-0.1, 0.1, (5, 5, 5))
    opposite = -np.tensordot(rng.dirichlet(np.ones(5)), mixing, 1)
    return LocationScaleSystem(coef, scale_coef, np.concatenate([mixing, opposite[None]]))

"""The location-scale model in which IPP identifies the causal parameters (Henzi, Shen, Law and Bühlmann)."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from causalshift.data.arrays import Floats
from causalshift.datasets.sample import Sample

_CONFOUNDING = np.array([0.8, -0.4, 0.3, -0.2, 0.1])


@dataclass(frozen=True)
class LocationScaleSystem:
    """X = mixing[e] @ ε_X and y = coef·X + exp(scale_coef·X)·ε_y, with ε_y correlated with ε_X."""

    coef: Floats
    scale_coef: Floats
    mixing: Floats  # (environments, 5, 5)

    def sample(self, rows: int, random_state: Any = None) -> Sample:
        """`rows` rows from each environment."""
        rng = np.random.default_rng(random_state)
        environment = np.repeat(np.arange(len(self.mixing)), rows)
        noise = rng.normal(size=(len(environment), len(_CONFOUNDING)))
        own = np.sqrt(1 - _CONFOUNDING @ _CONFOUNDING) * rng.normal(size=len(environment))
        X = np.einsum("nij,nj->ni", self.mixing[environment], noise)
        return Sample(X, X @ self.coef + np.exp(X @ self.scale_coef) * (noise @ _CONFOUNDING + own), environment)


def make_location_scale_system(random_state: Any = None) -> LocationScaleSystem:
    """Five mixing matrices near the identity, and a sixth that is minus a convex combination of them."""
    rng = np.random.default_rng(random_state)
    coef, scale_coef = rng.uniform(0, 3, 5), rng.uniform(0, 0.5, 5)
    mixing = np.eye(5) + rng.uniform(-0.1, 0.1, (5, 5, 5))
    opposite = -np.tensordot(rng.dirichlet(np.ones(5)), mixing, 1)
    return LocationScaleSystem(coef, scale_coef, np.concatenate([mixing, opposite[None]]))

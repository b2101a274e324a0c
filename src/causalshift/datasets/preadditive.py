"""Pre-additive noise, under which engression can extrapolate (Shen and Meinshausen)."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from causalshift.base.arrays import Floats
from causalshift.base.settings import check_choice

_CASES: dict[str, tuple[Callable[[Floats], Floats], tuple[float, float]]] = {
    "softplus": (lambda u: np.logaddexp(0, u), (-2, 2)),
    "square": (lambda u: np.maximum(u, 0) ** 2 / 2, (0, 2)),
    "cubic": (lambda u: u**3 / 3, (-2, 2)),
    "log": (lambda u: np.log1p(np.maximum(u, 2)) + np.minimum(u - 2, 0) / 3, (0, 2)),
}


@dataclass(frozen=True)
class PreadditiveSystem:
    """The model y = link(x + ε), with standard normal ε.

    Attributes
    ----------
    link : callable
    training_range : (float, float)
        The interval from which `sample` draws x by default.
    """

    link: Callable[[Floats], Floats]
    training_range: tuple[float, float]

    def sample(
        self, rows: int, random_state: Any = None, within: tuple[float, float] | None = None
    ) -> tuple[Floats, Floats]:
        """Draw rows with a uniform x.

        Parameters
        ----------
        rows : int
        random_state : int or Generator, optional
        within : (float, float), optional
            The range of x; by default the training range.

        Returns
        -------
        X : ndarray of shape (rows, 1)
        y : ndarray of shape (rows,)
        """
        rng = np.random.default_rng(random_state)
        x = rng.uniform(*(within or self.training_range), rows)
        return x[:, None], self.link(x + rng.normal(size=rows))

    def mean(self, X: Floats) -> Floats:
        """Return E[y | x] (n,) at each value in X (n, 1), by quadrature."""
        nodes, weights = np.polynomial.hermite_e.hermegauss(100)
        return self.link(np.reshape(X, (-1, 1)) + nodes) @ weights / weights.sum()


def make_preadditive_system(link: str = "square") -> PreadditiveSystem:
    """Make one of the models of the paper on engression.

    Parameters
    ----------
    link : "softplus", "square", "cubic" or "log"
        log(1 + eᵘ), max(u, 0)²/2, u³/3, or log(1 + u) continued as a straight line below u = 2.

    Returns
    -------
    PreadditiveSystem

    Examples
    --------
    >>> X, y = make_preadditive_system("square").sample(2000, random_state=0)
    """
    check_choice("link", link, _CASES)
    return PreadditiveSystem(*_CASES[link])

"""Pre-additive noise, under which engression can extrapolate (Shen and Meinshausen)."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from causalshift.data.arrays import Floats
from causalshift.data.settings import check_choice

_CASES: dict[str, tuple[Callable[[Floats], Floats], tuple[float, float]]] = {
    "softplus": (lambda u: np.logaddexp(0, u), (-2, 2)),
    "square": (lambda u: np.maximum(u, 0) ** 2 / 2, (0, 2)),
    "cubic": (lambda u: u**3 / 3, (-2, 2)),
}


@dataclass(frozen=True)
class PreadditiveSystem:
    """y = link(x + ε), with standard normal ε."""

    link: Callable[[Floats], Floats]
    training_range: tuple[float, float]

    def sample(
        self, rows: int, random_state: Any = None, within: tuple[float, float] | None = None
    ) -> tuple[Floats, Floats]:
        """X (rows, 1), uniform on `within` or else on the training range, and y (rows,)."""
        rng = np.random.default_rng(random_state)
        x = rng.uniform(*(within or self.training_range), rows)
        return x[:, None], self.link(x + rng.normal(size=rows))

    def mean(self, X: Floats) -> Floats:
        """E[y | x], by quadrature."""
        nodes, weights = np.polynomial.hermite_e.hermegauss(100)
        return self.link(np.reshape(X, (-1, 1)) + nodes) @ weights / weights.sum()


def make_preadditive_system(link: str = "square") -> PreadditiveSystem:
    """`link` is "softplus", "square" (max(u, 0)²/2) or "cubic" (u³/3)."""
    check_choice("link", link, _CASES)
    return PreadditiveSystem(*_CASES[link])

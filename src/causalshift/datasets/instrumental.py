"""Instrumental-variable models with a known interventional law (Holovchak, Saengkyongam, Meinshausen and Shen)."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from causalshift.data.arrays import Floats
from causalshift.data.settings import check_choice

Draw = Callable[[np.random.Generator, int], Floats]
Equation = Callable[[Floats, Floats, Floats], Floats]  # of its cause, the confounder and its own noise


class InstrumentedSample(NamedTuple):
    X: Floats  # (n, 1)
    y: Floats  # (n,)
    instruments: Floats  # (n, 1)


@dataclass(frozen=True)
class InstrumentalSystem:
    """x = treatment(z, h, ε) and y = response(x, h, ε′), where h, ε and ε′ are drawn by `noise`."""

    instrument: Draw
    noise: Draw
    treatment: Equation
    response: Equation

    def sample(self, rows: int, random_state: Any = None) -> InstrumentedSample:
        rng = np.random.default_rng(random_state)
        z, hidden = self.instrument(rng, rows), self.noise(rng, rows)
        x = self.treatment(z, hidden, self.noise(rng, rows))
        return InstrumentedSample(x[:, None], self.response(x, hidden, self.noise(rng, rows)), z[:, None])

    def intervene(self, X: Floats, draws: int, random_state: Any = None) -> Floats:
        """(n, draws) values of y under do(X = x)."""
        rng = np.random.default_rng(random_state)
        return self.response(np.reshape(X, (-1, 1)), self.noise(rng, draws), self.noise(rng, draws))

    def mean(self, X: Floats) -> Floats:
        """E[y | do(X = x)], from 200,000 draws."""
        return np.array([self.intervene(x, 200_000, 0).mean() for x in np.reshape(X, (-1, 1))])


_RESPONSES: dict[str, Equation] = {
    "linear": lambda x, h, e: x - 3 * h + e,
    "log": lambda x, h, e: np.where(x <= 1, (2 * x + 3 * h + e + 5.5) / 5, np.log((2 * x + h) ** 2 + e**2)),
    "sine": lambda x, h, e: 3 * np.sin(1.5 * x) + 2 * x - 3 * h + e,
}


def make_instrumental_system(
    case: str = "linear", *, binary_instrument: bool = False, strength: float = 1.0
) -> InstrumentalSystem:
    """One of the paper's models.

    "linear", "log" and "sine" have x = z + h + ε, with z uniform on (0, 3) or, if `binary_instrument`, a fair coin.
    "softplus" has x = z(3h + ε + strength)/2, so that at strength 0 the instrument moves only the spread of x.
    "binary" has a 0/1 treatment whose effect is 6 at every quantile.
    """
    check_choice("case", case, (*_RESPONSES, "softplus", "binary"))
    if case == "softplus":
        return InstrumentalSystem(
            lambda rng, n: rng.uniform(-3, 3, n),
            lambda rng, n: rng.uniform(-1, 1, n),
            lambda z, h, e: z * (3 * h + e + strength) / 2,
            lambda x, h, e: np.logaddexp(0, 2 * x - 3 * h + e) / 2,
        )
    if case == "binary":
        return InstrumentalSystem(
            lambda rng, n: rng.logistic(size=n),
            lambda rng, n: rng.logistic(size=n),
            lambda z, h, e: (4 * z + 4 * h > e).astype(float),
            lambda x, h, e: 2 + (x + 1) ** 2 + 3 * (x + 1) + 2 * h + e,
        )
    return InstrumentalSystem(
        lambda rng, n: rng.integers(2, size=n).astype(float) if binary_instrument else rng.uniform(0, 3, n),
        lambda rng, n: rng.normal(size=n),
        lambda z, h, e: z + h + e,
        _RESPONSES[case],
    )

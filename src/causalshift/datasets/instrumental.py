"""Instrumental-variable models with a known interventional law (Holovchak, Saengkyongam, Meinshausen and Shen)."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from causalshift.base.arrays import Floats
from causalshift.base.settings import check_choice

Draw = Callable[[np.random.Generator, int], Floats]
StructuralEquation = Callable[[Floats, Floats, Floats], Floats]  # of its cause, the confounder and its own noise


class InstrumentedSample(NamedTuple):
    """A treatment X (n, 1), a response y (n,) and an instrument (n, 1)."""

    X: Floats  # (n, 1)
    y: Floats  # (n,)
    instruments: Floats  # (n, 1)


@dataclass(frozen=True)
class InstrumentalSystem:
    """The model x = treatment(z, h, ε), y = response(x, h, ε′), with an instrument z and a hidden confounder h.

    Attributes
    ----------
    instrument : callable
        Draws z, given a random generator and a number of rows.
    noise : callable
        Draws each of h, ε and ε′ in the same way.
    treatment, response : callable
        The two structural equations.
    """

    instrument: Draw
    noise: Draw
    treatment: StructuralEquation
    response: StructuralEquation

    def sample(self, rows: int, random_state: Any = None) -> InstrumentedSample:
        """Draw observational rows, in which h confounds x and y.

        Parameters
        ----------
        rows : int
        random_state : int or Generator, optional

        Returns
        -------
        InstrumentedSample
            X (rows, 1), y (rows,) and the instrument (rows, 1).
        """
        rng = np.random.default_rng(random_state)
        z, hidden = self.instrument(rng, rows), self.noise(rng, rows)
        x = self.treatment(z, hidden, self.noise(rng, rows))
        return InstrumentedSample(x[:, None], self.response(x, hidden, self.noise(rng, rows)), z[:, None])

    def intervene(self, X: Floats, draws: int, random_state: Any = None) -> Floats:
        """Draw values of y under the intervention do(X = x).

        Parameters
        ----------
        X : array of shape (n,) or (n, 1)
            The values that x is set to.
        draws : int
            The number of draws at each value.
        random_state : int or Generator, optional

        Returns
        -------
        ndarray of shape (n, draws)
        """
        rng = np.random.default_rng(random_state)
        return self.response(np.reshape(X, (-1, 1)), self.noise(rng, draws), self.noise(rng, draws))

    def mean(self, X: Floats) -> Floats:
        """Return E[y | do(X = x)] (n,) at each value in X (n, 1), from 200,000 draws."""
        return np.array([self.intervene(x, 200_000, 0).mean() for x in np.reshape(X, (-1, 1))])


_RESPONSES: dict[str, StructuralEquation] = {
    "linear": lambda x, h, e: x - 3 * h + e,
    "log": lambda x, h, e: np.where(x <= 1, (2 * x + 3 * h + e + 5.5) / 5, np.log((2 * x + h) ** 2 + e**2)),
    "sine": lambda x, h, e: 3 * np.sin(1.5 * x) + 2 * x - 3 * h + e,
}


def make_instrumental_system(
    case: str = "linear", *, binary_instrument: bool = False, strength: float = 1.0
) -> InstrumentalSystem:
    """Make one of the models of the paper on distributional IV.

    Parameters
    ----------
    case : "linear", "log", "sine", "softplus" or "binary"
        The first three name the response's equation, and have x = z + h + ε with z uniform on (0, 3).
        "softplus" has x = z(3h + ε + strength)/2. "binary" has a 0/1 treatment whose effect is 6 at every quantile.
    binary_instrument : bool
        Whether z is a fair coin, in the first three cases.
    strength : float
        For "softplus". At 0 the instrument moves only the spread of x.

    Returns
    -------
    InstrumentalSystem

    Examples
    --------
    >>> X, y, Z = make_instrumental_system("sine").sample(1000, random_state=0)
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

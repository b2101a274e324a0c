"""Random-effects meta-analysis of one figure from each environment."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.optimize import brentq, least_squares
from scipy.special import chdtrc, ndtr, roots_hermitenorm, stdtrit

from causalshift.base.arrays import Floats
from causalshift.outcomes.metrics import Scale

_TAIL = 0.025  # beyond each end of an interval
_NODES = 60  # of Gauss-Hermite quadrature
_TAU_GRID = np.append(0, np.geomspace(1e-3, 1e3, 400))  # in units of the estimates' spread


@dataclass(frozen=True)
class RandomEffects:
    """Two or more estimates, each normal about its environment's true value, which is normal about a common mean."""

    estimates: Floats
    errors: Floats  # positive standard errors

    @cached_property
    def tau(self) -> float:
        """The standard deviation of the true values, at which Q is as expected (Paule and Mandel 1982)."""
        if self.i_squared == 0:
            return 0.0
        most = 2 * self.estimates.std(ddof=1)
        return float(brentq(lambda tau: self._given(tau)[2] - self._freedom, 0, most, xtol=1e-12 * most))

    @property
    def i_squared(self) -> float:
        """The share of the estimates' variance that chance does not explain (Higgins and Thompson 2002)."""
        return 1 - self._freedom / max(self._given(0)[2], self._freedom)

    @property
    def mean(self) -> float:
        """The estimate of the common mean."""
        return self._given(self.tau)[0]

    @property
    def error(self) -> float:
        """The standard error of the mean."""
        return self._given(self.tau)[1]

    @property
    def is_biased(self) -> bool:
        """Whether estimates on a skewed scale, each biased by about half its variance, move the mean by half its error.

        That bias does not average out, so it matters where environments are many and small.
        """
        return bool(np.average(self.errors**2, weights=1 / (self.errors**2 + self.tau**2)) > self.error)

    def confidence_interval(self) -> Floats:
        """For the mean. At this τ it is Hartung and Knapp's, with their factor kept from falling below 1."""
        return t_interval(self.mean, self.error, self._freedom)

    def prediction_interval(self) -> Floats:
        """For the true value in a new environment.

        It averages over the confidence distribution of τ, which follows from Q being χ² at the true τ (compare
        Nagashima, Noma and Furukawa 2019). Taking τ as known covers too little wherever chance can hide it.
        """
        taus = _TAU_GRID * np.hypot(self.estimates.std(), self.errors.min())
        means, errors, q = np.transpose([self._given(tau) for tau in taus])
        chances = np.diff(chdtrc(self._freedom, q[:-1]), prepend=0, append=1)
        spreads = np.hypot(errors, taus)
        reach = 10 * spreads.max()

        def quantile(level: float) -> float:
            def excess(shift: float) -> float:
                return float(chances @ ndtr((self.mean + shift * reach - means) / spreads)) - level

            return self.mean + brentq(excess, -1, 1) * reach

        low, high = self.confidence_interval()
        return np.array([min(quantile(_TAIL), low), max(quantile(1 - _TAIL), high)])

    @property
    def _freedom(self) -> int:
        return len(self.estimates) - 1

    def _given(self, tau: float) -> tuple[float, float, float]:
        """The weighted mean, its standard error and Cochran's Q, if the true values have this standard deviation."""
        weights = 1 / (self.errors**2 + tau**2)
        mean = weights @ self.estimates / weights.sum()
        return mean, weights.sum() ** -0.5, weights @ (self.estimates - mean) ** 2


def linearised(values: Floats, errors: Floats, rows: Floats, scale: Scale) -> RandomEffects:
    """The model for `values` from so few `rows` that neither their links nor their own `errors` can be trusted.

    The link is replaced by its tangent at the overall value, and the variances by a common one over the rows (Hunter
    and Schmidt 2004). So an environment that had more events by chance gains no weight by it.
    """
    shares = rows / rows.sum()
    centre = scale.inside(shares @ values, np.sqrt(shares**2 @ errors**2))
    deviations = scale.slope(centre) * (values - centre)
    errors = scale.slope(centre) * np.sqrt(np.mean(rows * errors**2) / rows)
    if (spread := RandomEffects(deviations, errors).tau) > 0:
        shift, tau = _off_the_tangent(centre, spread, scale)
        deviations, errors = deviations * tau / spread + shift, errors * tau / spread
    return RandomEffects(scale.link(centre) + deviations, errors)


def _off_the_tangent(centre: Floats, spread: float, scale: Scale) -> tuple[float, float]:
    """The normal on the scale whose values have the mean `centre`, and on the tangent there the deviation `spread`.

    It returns that normal's distance from the link of `centre`, and its standard deviation.
    """
    nodes, weights = roots_hermitenorm(_NODES)
    weights = weights / weights.sum()

    def misfit(guess: Floats) -> Floats:
        values = scale.inverse(scale.link(centre) + spread * (guess[0] + guess[1] * nodes))
        deviations = scale.slope(centre) * (values - centre) / spread
        return np.arcsinh([weights @ deviations, np.sqrt(weights @ deviations**2) - 1])

    shift, tau = spread * least_squares(misfit, [0, 1 / np.hypot(1, spread)], bounds=([-np.inf, 0], np.inf)).x
    return shift, tau


def t_interval(centre: Floats | float, error: Floats | float, freedom: Floats | float) -> Floats:
    """The ends (2, ...) of a 95% interval from Student's t. They are NaN with no degree of freedom."""
    reach = stdtrit(freedom, 1 - _TAIL) * error
    return np.array([centre - reach, centre + reach])

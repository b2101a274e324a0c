"""A count, scored by the Poisson deviance."""

import numpy as np
from scipy.special import xlogy

from causalshift.base.arrays import Floats
from causalshift.data.protocols import Words
from causalshift.outcomes.family import LARGEST_SCORE, Family

_POISSON_DAMPING = 0.7  # LightGBM's poisson_max_delta_step


class Counts(Family):
    """The `Outcome` of one number that is never negative, and need not be whole. The raw score is the log of its mean.

    An exposure multiplies the mean, and so adds its log to the score.
    """

    name = "count"
    loss_name = "mean Poisson deviance"
    counted = True
    words = Words(
        "counts",
        "small and large counts alike",
        "Poisson regression",
        "The usual model of counts, in which each predictor multiplies the rate.",
        "rate ratio",
    )

    def deviance(self, y: Floats, mean: Floats) -> Floats:
        """The Poisson deviance."""
        return 2 * (xlogy(y, y / mean) - y + mean)

    def variance(self, mean: Floats) -> Floats:
        """The mean itself."""
        return mean

    def units(self, y: Floats, weights: Floats | None) -> Floats:
        """The mean count."""
        return np.average(y, axis=0, weights=weights)

    def tree_objective(self, width: int) -> tuple[str | None, float]:
        """LightGBM's Poisson objective."""
        return "poisson", float(np.exp(_POISSON_DAMPING))

    def dispersion(self, mean: Floats, scale: Floats) -> Floats:
        """How much more each count varies than a Poisson count does."""
        return (scale / count_spread(mean)) ** 2

    def expected_loss(self, mean: Floats, scale: Floats) -> Floats:
        """The dispersion times about the mean deviance of a Poisson count, which is 1 unless the mean is small."""
        twice = np.maximum(2 * mean, 1e-300)
        return (self.dispersion(mean, scale) * twice * np.log1p(1 / twice))[:, 0]

    def negative_log_likelihood(self, y: Floats, score: Floats) -> Floats:
        """Half the deviance, from the raw score. It is exact as the mean goes to 0, as it does where all counts are."""
        return (self.inverse_link(score) - y + xlogy(y, y) - y * np.minimum(score, LARGEST_SCORE))[:, 0]

    def derivatives(self, y: Floats, score: Floats) -> tuple[Floats, Floats]:
        """The gradient and curvature of half the deviance."""
        mean = self.inverse_link(score)
        return mean - y, mean


def count_spread(mean: Floats) -> Floats:
    """The standard deviation of a Poisson count that is spread evenly over its unit."""
    return np.sqrt(mean + 1 / 12)


COUNTS = Counts()

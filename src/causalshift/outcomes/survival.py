"""A time to event, censored on the right."""

import numpy as np

from causalshift.base.arrays import Floats
from causalshift.data.protocols import Words
from causalshift.outcomes.counts import Counts


class Survival(Counts):
    """The `Outcome` whose y is the event, as a count of 0 or 1. The raw score is the log of the relative hazard.

    The count's exposure is the `BaselineHazard` at the row's time. So its Poisson likelihood is that of the hazards.
    """

    name = "survival"
    loss_name = "mean deviance of the events"
    censored = True
    words = Words(
        "a time to event",
        "the predicted risks, and allows for censoring",
        "Cox regression",
        "The usual model of a time to event, in which each predictor multiplies the hazard.",
        "hazard ratio",
    )

    def dispersion(self, mean: Floats, scale: Floats) -> Floats:
        """1. The exposure ends with the event, so any weight that depended on it would bias a fit."""
        return np.ones(mean.shape)

    def expected_loss(self, mean: Floats, scale: Floats) -> Floats:
        """The same in every row, since the time of a row without a label is not known."""
        return np.ones(len(mean))


SURVIVAL = Survival()

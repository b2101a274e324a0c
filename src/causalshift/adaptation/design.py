"""The design of the regression on one environment's rows that adapts a model to it."""

from dataclasses import dataclass, fields, replace

import numpy as np

from causalshift.base.arrays import Floats, Integers
from causalshift.data.protocols import Outcome
from causalshift.validation.drift import moved, offset_between

OWN_TERMS = 3  # a level that follows the amplitude, a level that does not, and a slope on the score itself
INTERCEPT, SLOPE = 1, 2  # the places of the last two
_LONGEST_STEP = 4  # on the scale of log odds or logs


@dataclass(frozen=True)
class LocalDesign:
    """An adapted raw score is the general one plus amplitude · (terms @ coef). Arrays are (n, s) unless stated."""

    outcome: Outcome
    scores: Floats  # the general model's, at each row's exposure
    relative_scores: Floats  # those for an exposure of 1, standardised
    amplitude: Floats
    flatness: Floats  # undoes the amplitude
    precision: Floats  # multiplies each row's loss
    inverse_dispersion: Floats  # turns a row's deviance into a squared number of its standard deviations
    shared: Floats  # (n, D) the terms that all scores have

    def __len__(self) -> int:
        return len(self.scores)

    def subset(self, rows: Integers) -> "LocalDesign":
        """Some rows, given by position."""
        return replace(self, **{field.name: getattr(self, field.name)[rows] for field in fields(self)[1:]})

    def terms(self, score: int) -> Floats:
        """The own and the shared terms (n, OWN_TERMS + D) of one raw score."""
        flat = self.flatness[:, score]
        return np.column_stack([np.ones(len(self)), flat, flat * self.relative_scores[:, score], self.shared])

    def departures(self, coef: Floats) -> Floats:
        """What coefficients (OWN_TERMS + D, s) add to the raw scores."""
        own = coef[0] + self.flatness * (coef[1] + coef[2] * self.relative_scores)
        return self.amplitude * (own + self.shared @ coef[OWN_TERMS:])

    def working(self, y: Floats, scores: Floats) -> tuple[Floats, Floats]:
        """The residuals, in amplitudes, and their weights, whose least squares are a Newton step from `scores`."""
        gradient, curvature = self.outcome.derivatives(y, scores)
        if not self.outcome.quadratic:  # where the curvature vanishes, a Newton step has no bound
            curvature = np.maximum(curvature, np.abs(gradient) / _LONGEST_STEP + 1e-12)
        return -gradient / (curvature * self.amplitude), curvature * self.amplitude**2 * self.precision

    def least_noise(self, y: Floats) -> float:
        """For counts (n, 1) of one environment, the share of zeros times Pearson's dispersion; otherwise 0.

        All zeros have one working residual, so that a likelihood of those takes rare counts to be nearly free of noise.
        """
        if not self.outcome.counted or self.outcome.censored or not self.precision.any():
            return 0
        mean = self.outcome.inverse_link(self.scores)
        mean = moved(self.outcome, mean, offset_between(self.outcome, y, mean, self.precision[:, 0]))
        return float(np.mean(y == 0) * np.sum(self.precision * (y - mean) ** 2) / mean.sum())

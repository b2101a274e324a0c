"""The mean of y with and without a two-valued treatment, from marginal treatment effects (Heckman and Vytlacil 2005).

Each row has a hidden reluctance u, which is uniform, and is treated if that is below its propensity. The mean of y is
a + c(u) without the treatment, and higher by τ + d(u) with it. For a binary y these are log odds.

For the estimate, the confounding c is left all but free, so that its shape lends no information: with d = 0 this is
two-stage least squares on the best instrument. d enters only as far as the instruments show it, by bending the mean of
y against the propensity. Two values cannot, and the effect is then that on the rows which they move (Imbens and Angrist
1994). The errors also allow for the differing effects that a smooth c would imply, which the data cannot rule out.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import expit, ndtr, ndtri, softmax

from causalshift.base.arrays import Floats, means_by_code
from causalshift.base.threads import serial_blas
from causalshift.models.iv.control.bases import additive
from causalshift.models.iv.control.curves import Curves
from causalshift.models.iv.control.function import ControlFunction, leading_errors
from causalshift.models.iv.control.propensity import Propensity
from causalshift.numerics.ridge import BayesianRidge, Posterior

_EDGES = ndtr(np.concatenate([[-np.inf], np.linspace(-3, 3, 63), [np.inf]]))  # of the cells of u
_WIDTHS, _WAVES = np.diff(_EDGES), 12
_FREE = 100.0  # a prior variance that hardly shrinks
_STEPS, _BINARY_STEPS = 2, 8
# The sizes of d that are weighed by their evidence, against that of the confounding and the effect together.
_SIZES, _PRIOR = (0, 0.1, 0.3, 1), (0.85, 0.05, 0.05, 0.05)  # more weight on 0 keeps nearer to least squares' error
_SIZES_FOR_ERRORS = (0.3, 1, 3)
_ROUGHNESS = 0.3  # of a smooth function of u: its slowest wave against its trend. More widens the errors


def _shapes() -> Floats:
    """Functions (cells, 1 + waves) of u with mean 0: its normal score, and waves that shrink as they quicken."""
    middles, orders = _EDGES[:-1] + _WIDTHS / 2, np.arange(1, _WAVES + 1)
    shapes = np.column_stack([ndtri(middles), np.cos(np.pi * np.outer(middles, orders)) * np.sqrt(2) / orders])
    return shapes - _WIDTHS @ shapes


_SHAPES = _shapes()
_C, _TAU, _D, _REST = slice(_WAVES + 1), _WAVES + 1, slice(_WAVES + 2, 2 * _WAVES + 3), slice(2 * _WAVES + 3, None)


@dataclass(frozen=True)
class Selection:
    """Whether each row (n,) was treated, its propensity, the standardised covariates (n, q), and weights near 1."""

    treated: Floats
    propensity: Propensity
    covariates: Floats
    weights: Floats

    @classmethod
    def fit(cls, *, instruments: Floats, covariates: Floats, treatments: Floats, weights: Floats) -> "Selection":
        """Fit to standardised columns, and one treatment (n, 1) of ±1."""
        treated = (treatments[:, 0] > 0).astype(float)
        with serial_blas:
            return cls(treated, Propensity.fit(instruments, covariates, treated, weights), covariates, weights)

    def control_function(self, responses: Floats, *, binary: bool) -> ControlFunction:
        """Fit to standardised responses (n, k), or to one of 0 and 1."""
        with serial_blas:
            means, errors = zip(*(self._means(response, binary) for response in responses.T), strict=True)
        points = np.array([[-1.0, 1.0]])
        return ControlFunction(*(Curves(points, np.stack(each, axis=1)[None]) for each in (means, errors)))

    def _means(self, y: Floats, binary: bool) -> tuple[Floats, Floats]:
        """The means (2,) without and with the treatment, and their independent errors (2, ERRORS)."""
        rough = 2.0 if binary else 1.0  # log odds spread further than a standardised response
        coef, chance = np.zeros(_REST.start + self._others.shape[1]), self.propensity.values
        for _ in range(_BINARY_STEPS if binary else _STEPS):  # Gauss-Newton, for equal effects
            fitted, design = self._predict(coef, self.treated, self._cells(chance), binary)
            precision = self.weights / self._variance(y, fitted, binary)
            ridge = BayesianRidge.of(design, y - fitted + design @ coef, precision)
            start, coef = coef, self._posterior(ridge, rough, 0).mean
        scale = float(np.sqrt(_WIDTHS @ (_SHAPES @ coef[_C]) ** 2 + coef[_TAU] ** 2 / 4))

        fits = [self._posterior(ridge, rough, size * scale) for size in _SIZES]
        coef = softmax([fit.evidence for fit in fits] + np.log(_PRIOR)) @ [fit.mean for fit in fits]
        means, gradients = self._interventions(coef, binary)

        slope = (self._predict(start, self.treated, self._cells(chance + 1e-6), binary)[0] - fitted) / 1e-6
        handed_on = design.T @ ((precision * slope)[:, None] * self.propensity.errors)
        fits = [self._posterior(ridge, _ROUGHNESS * scale, size * scale) for size in _SIZES_FOR_ERRORS]
        errors = [
            np.sqrt(share) * np.column_stack([fit.root, fit.mean - coef, fit.covariance @ handed_on])
            for share, fit in zip(softmax([fit.evidence for fit in fits]), fits, strict=True)
        ]
        return means, leading_errors(gradients @ np.hstack(errors))

    def _posterior(self, ridge: BayesianRidge, waves: float, differences: float) -> Posterior:
        """For these prior standard deviations of c's slowest wave, and of d's trend."""
        variances = np.full(len(ridge.gram), _FREE)
        variances[_C][1:] = waves**2
        variances[_D] = differences**2 * np.append(1, np.full(_WAVES, _ROUGHNESS**2))
        return ridge.posterior(variances)

    def _cells(self, chance: Floats) -> Floats:
        """The distribution (n, cells) of each row's u, given its treatment."""
        below = np.clip(chance[:, None] - _EDGES[:-1], 0, _WIDTHS)
        widths = np.where(self.treated[:, None] == 1, below, _WIDTHS - below)
        return widths / widths.sum(axis=1, keepdims=True)

    def _predict(self, coef: Floats, treated: Floats, cells: Floats, binary: bool) -> tuple[Floats, Floats]:
        """Each row's mean (n,) if its u has the distribution `cells`, and the gradient (n, m) by the coefficients."""
        x = treated[:, None]
        scores = (self._others @ coef[_REST])[:, None] + _SHAPES @ coef[_C] + x * (coef[_TAU] + _SHAPES @ coef[_D])
        means = expit(scores) if binary else scores
        slopes = cells * (means * (1 - means) if binary else np.ones(means.shape))
        by_shape, total = slopes @ _SHAPES, slopes.sum(axis=1, keepdims=True)
        return (cells * means).sum(axis=1), np.hstack([by_shape, x * total, x * by_shape, self._others * total])

    def _interventions(self, coef: Floats, binary: bool) -> tuple[Floats, Floats]:
        """The means (2,) if no row and if every row is treated, and their gradients (2, m)."""
        shares = self.weights / self.weights.sum()
        found = [self._predict(coef, np.full(len(shares), x), _WIDTHS[None], binary) for x in (0.0, 1.0)]
        return np.array([shares @ mean for mean, _ in found]), np.array([shares @ slopes for _, slopes in found])

    def _variance(self, y: Floats, fitted: Floats, binary: bool) -> Floats:
        if binary:
            return np.maximum(fitted * (1 - fitted), 1e-3)
        arms = self.treated.astype(int)
        return means_by_code(arms, (y - fitted) ** 2, self.weights)[arms] + 1e-6

    @cached_property
    def _others(self) -> Floats:
        """The intercept, the covariates, and their part in the propensity, so that only the instruments tell."""
        return np.hstack([additive(self.covariates, 8).columns, self.propensity.by_covariates])

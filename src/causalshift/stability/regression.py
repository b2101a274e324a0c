"""Additive regressions of y on any subset of a sample's predictors, with an intercept for each environment.

The slopes thus come from the differences within environments alone. Whether they also account for the differences
between environments is what the tests then ask.
"""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from causalshift.base.arrays import Floats
from causalshift.outcomes.small_glm import fit_small_glm
from causalshift.stability.sample import Sample

Subset = frozenset[int]
_RIDGE = 1e-5  # of a term's variance: enough for collinear terms
_BEND_RIDGE = 2  # rows' worth, on all but a predictor's first term: steadies a curve's ends in small samples


class SubsetRegression:
    """Least squares from one set of cross-products."""

    def __init__(self, sample: Sample) -> None:
        self.sample = sample
        terms = sample.within(sample.terms)
        weighted = terms.T * sample.weights
        is_bend = np.diff(sample.owners, prepend=-1) == 0
        self._gram = weighted @ terms + np.diag(_RIDGE + is_bend * _BEND_RIDGE / len(terms))
        self._cross = weighted @ sample.target
        self._means: dict[Subset, Floats] = {}

    def indexes(self, subsets: Sequence[Subset]) -> Floats:
        """The fitted values of the target (n, subsets × k), without the intercepts."""
        return self.sample.terms @ np.hstack([self._coefficients(subset) for subset in subsets])

    def mean(self, subset: Subset) -> Floats:
        """The fitted mean of y (n, k), with one intercept for all environments.

        For classes and counts, least squares finds the direction of the slopes (Brillinger 1982), and a generalised
        linear model on that one index, with a bend at its mean, supplies the link.
        """
        if subset not in self._means:
            index = self.indexes([subset])
            if self.sample.outcome.quadratic:
                self._means[subset] = index + self.sample.weights @ (self.sample.y - index)
            else:
                pairs = zip(self.sample.y.T, index.T, strict=True)
                self._means[subset] = np.column_stack([self._through_link(*pair) for pair in pairs])
        return self._means[subset]

    def deviation(self, mean: Floats) -> Floats:
        """What divides errors (n, k) at this mean to give Pearson residuals. A floor keeps rare events in bounds."""
        outcome = self.sample.outcome
        variance = mean * (1 - mean) if outcome.categorical else 1 / outcome.dispersion(mean, np.ones(mean.shape))
        return np.sqrt(variance + 0.01 * (self.sample.weights @ variance))

    def _coefficients(self, subset: Subset) -> Floats:
        used = np.zeros(len(self.sample.positions), bool)
        used[list(subset)] = True
        terms = np.flatnonzero(used[self.sample.owners])
        coefficients = np.zeros(self._cross.shape)
        if len(terms):
            factor = cho_factor(self._gram[terms][:, terms], check_finite=False)
            coefficients[terms] = cho_solve(factor, self._cross[terms], check_finite=False)
        return coefficients

    def _through_link(self, y: Floats, index: Floats) -> Floats:
        outcome, weights = self.sample.outcome, self.sample.weights[:, None]
        encoded = np.column_stack([1 - y, y]) if outcome.categorical else y[:, None]
        average = weights.T @ encoded / (weights.T @ np.exp(self.sample.log_exposure))

        def derivatives(scores: Floats) -> tuple[Floats, Floats]:
            gradient, curvature = outcome.derivatives(encoded, scores)
            return weights * gradient, weights * curvature

        offset, ones = outcome.link(average) + self.sample.log_exposure, np.ones((len(y), 1))
        curve = np.column_stack([index, np.abs(index)])
        # The environments' means of the index get a slope of their own (Mundlak 1978), which is then left out.
        design = np.column_stack([curve, ones, self.sample.means(index[:, None])[self.sample.codes]])
        *slopes, intercept, _ = fit_small_glm(derivatives, offset, [design], tolerance=0.05, ridge=1e-4)[0][0]
        offset = offset + intercept + (curve @ slopes)[:, None]
        return outcome.inverse_link(fit_small_glm(derivatives, offset, [ones], tolerance=0.05)[1])[:, -1]

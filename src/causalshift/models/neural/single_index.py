"""The pre-additive model y = g(aᵀx + ε), with a rising g and standard normal ε, under which engression extrapolates.

The index a fixes the distribution of u = aᵀx + ε, and g is then the map from its quantiles to those of y. That gives g
as far as the noise has carried u, more exactly than training on the energy score, which sees little of the tails.
"""

from dataclasses import dataclass

import numpy as np
from scipy.integrate import cumulative_trapezoid
from scipy.linalg import cho_factor, cho_solve
from scipy.ndimage import gaussian_filter1d
from scipy.special import log_ndtr

from causalshift.base.arrays import Floats
from causalshift.models.iv.control.bases import TermBlock, Waves
from causalshift.models.iv.control.smoothing import Smoothing
from causalshift.models.neural.network import BEND, Network, Singles, bend

_FEWEST_VALUES = 20
_ROUNDS = 12
_SMALLEST_RESCALING = 0.7  # in one round, which bounds the index where y has next to no noise
_CELLS = 2048
_MARGIN = 7.0  # standard deviations of the noise
_TAIL_SHARE = 0.1  # of the rows at either end, where g comes from a smoothed slope
_STRETCHES = 24  # between the median of u and either end
_FEWEST_IN_STRETCH = 6
_STEEPEST_POWER = 4  # at which the slope may grow past the training rows
_OUTER_KNOTS = np.array([0.75, 1.75, 3.0, 5.0])  # past the range of u in training


@dataclass(frozen=True)
class SingleIndex:
    """The index a (p,), and g as a table that reaches well past the training rows."""

    index: Floats
    points: Floats
    link: Floats
    seen: tuple[float, float]  # the range of u in training

    def as_weights(self, network: Network) -> Singles:
        """The weights with which a network draws from this model. Each unit of its head bends between two knots."""
        low, high = self.seen
        inner = np.linspace(low, high, network.head + 1 - 2 * len(_OUTER_KNOTS))
        knots = np.concatenate([low - _OUTER_KNOTS[::-1], inner, high + _OUTER_KNOTS])
        flat = np.zeros(network.size, np.float32)
        weights = network.unpack(flat)
        weights["head_1"][0] = BEND / np.diff(knots)
        weights["head_1_bias"][0] = -knots[:-1] * weights["head_1"][0]
        u = np.interp(np.linspace(0, network.head, 20 * network.head), np.arange(len(knots)), knots)
        units = bend(u[:, None] * weights["head_1"][0] + weights["head_1_bias"], BEND, np)
        design = np.column_stack([np.ones(len(u)), u, units])
        intercept, slope, *bends = np.linalg.lstsq(design, np.interp(u, self.points, self.link))[0]
        weights["from_head"][:, 0], weights["from_noise"][0, 0] = bends, 1
        from_input, bias = network.parts(weights["from_input"]), network.parts(weights["context_bias"])
        from_input.latent[:, 0], from_input.direct[:, 0] = self.index, slope * self.index
        bias.direct[:], bias.noise_scales[0, 0] = intercept, slope
        return flat


def fit_single_index(x: Floats, y: Floats, weights: Floats) -> SingleIndex | None:
    """Fit to standardised x (n, p) and y (n,). None if y takes too few values for a smooth g."""
    values, codes = np.unique(y, return_inverse=True)
    weights = weights / weights.mean()
    shares = np.bincount(codes, weights) / len(y)
    if len(values) < _FEWEST_VALUES or shares.max() > 0.5:
        return None
    edges = np.append(0, np.cumsum(shares))
    centred = x - weights @ x / len(y)
    factor = cho_factor((centred.T * weights) @ centred + np.eye(x.shape[1]) * max(x.shape[1] / 10, 1))
    index = np.zeros(x.shape[1])
    for _ in range(_ROUNDS):  # each regresses the u that the ranks of y imply on x, and rescales to noise of 1
        centers = x @ index
        points, below = _distribution(centers, weights)
        ends = np.interp(edges.clip(1e-9, 1 - 1e-9), below, points)
        means, variances = _within(ends[codes] - centers, ends[codes + 1] - centers)
        index = cho_solve(factor, centred.T @ (weights * (centers + means)))
        residual = centers + means - x @ index
        spread = np.sqrt(np.cov(residual, aweights=weights) + np.average(variances, weights=weights))
        index /= max(spread, _SMALLEST_RESCALING)

    points, below = _distribution(x @ index, weights)
    inset, rows = np.minimum(shares, 1 / len(y)) / 2, len(y) ** 2 / (weights @ weights)
    levels = np.column_stack([edges[:-1] + inset, edges[1:] - inset]).ravel()  # g is level across a tie
    link = np.interp(below, levels, np.repeat(values, 2))
    link = _smooth_upper_tail(points, link, 1 - below, rows)
    link = -_smooth_upper_tail(-points[::-1], -link[::-1], below[::-1], rows)[::-1]
    low, high = np.interp([1 / rows, 1 - 1 / rows], below, points)
    return SingleIndex(index, points, link, (float(low), float(high)))


def _distribution(centers: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Even points, and the chance that u lies below each, where u is one of the `centers` plus the noise."""
    margin = _MARGIN + np.ptp(centers) / 2
    masses, edges = np.histogram(centers, _CELLS, (centers.min() - margin, centers.max() + margin), weights=weights)
    masses = gaussian_filter1d(masses, 1 / (edges[1] - edges[0]), mode="constant", truncate=_MARGIN)
    return edges[1:], np.cumsum(masses) / masses.sum()


def _within(low: Floats, high: Floats) -> tuple[Floats, Floats]:
    """The mean and variance of a standard normal value that lies between `low` and `high`."""
    means, variances = (low + high) / 2, np.zeros(len(low))
    wide = high - low > 0.05  # ties, and the most extreme rows
    side = np.where(means[wide] > 0, -1, 1)  # the lower tail is the one that can be computed
    a, b = np.sort([side * low[wide], side * high[wide]], axis=0)
    log_mass = log_ndtr(b) + np.log(-np.expm1(log_ndtr(a) - log_ndtr(b)))
    at_a, at_b = (np.exp(-(end**2) / 2 - log_mass) / np.sqrt(2 * np.pi) for end in (a, b))
    means[wide], variances[wide] = side * (at_a - at_b), 1 + a * at_a - b * at_b - (at_a - at_b) ** 2
    return means, variances.clip(0, 1)


def _smooth_upper_tail(points: Floats, link: Floats, above: Floats, rows: float) -> Floats:
    """The link, with its upper tail replaced by one whose log slope is smooth and goes on as a power law.

    The log of its slope over a stretch of u that holds m rows has a variance of 1 / m.
    """
    middle, start, end = np.interp([-0.5, -_TAIL_SHARE, -2 / rows], -above, points)
    ends = np.linspace(middle, end, _STRETCHES + 1)
    beyond = rows * np.interp(ends, points, above)
    kept = [len(ends) - 1]
    for i in range(len(ends) - 2, -1, -1):
        if beyond[i] - beyond[kept[-1]] >= _FEWEST_IN_STRETCH:
            kept.append(i)
    ends, counts = ends[kept[::-1]], -np.diff(beyond[kept[::-1]])
    slopes = np.diff(np.interp(ends, points, link)) / np.diff(ends)
    if (
        len(slopes) < 3 or slopes[-1] <= 0 or not ((points >= start) & (points <= end)).any()
    ):  # as where y has a ceiling
        return link
    rising = slopes > 0
    places = ((ends[1:] + ends[:-1]) / 2 - middle)[rising] / (end - middle)
    waves = Waves.over(np.array([0.0, 8.0]), 48)

    def terms(at: Floats) -> TermBlock:
        """At places from 0, the median, to 1, the end of the training rows, and on."""
        trend = TermBlock.shrunk(np.log(at + 0.1)[:, None])
        return TermBlock.join([TermBlock.free(np.ones((len(at), 1))), trend, waves.at(3 * np.minimum(at, 3))])

    unit, counts = np.median(slopes[rising]), counts[rising]
    smoothing = Smoothing.of(terms(places), np.log(slopes[rising] / unit) + 0.5 / counts, counts)
    coef = smoothing.posterior(smoothing.best_sizes()).mean
    tail = points >= start
    at = (points[tail] - middle) / (end - middle)
    log_slope = terms(at).columns @ coef
    steepest = log_slope[at <= 1].max() + _STEEPEST_POWER * np.log(np.maximum(at, 1))
    slope = unit * np.exp(np.minimum(log_slope, steepest))
    return np.append(link[~tail], link[tail][0] + cumulative_trapezoid(slope, points[tail], initial=0))

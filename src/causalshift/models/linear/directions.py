"""The directions in which training shifts protect a model, and whether a new batch's shift lies within them.

In the directions of (B, M(1)), the class of shifts of strength γ allows second moments up to 1 + (γ − 1)·strength.
"""

import math
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from causalshift.base.arrays import Floats, totals, varying
from causalshift.base.saved import Mark
from causalshift.models.linear.moments import Moments
from causalshift.numerics.whitening import whiten

_SIGMAS = 2.0
_FURTHEST = 1e50  # standard deviations, so that fourth powers stay finite
_MOST_COMPARED = 200  # training environments


@dataclass(frozen=True)
class Shifts:
    """How the training environments differ. Each noise is the strength that equal ones would show."""

    center: Annotated[Floats, "d", Mark.FINITE]
    pooled: Annotated[Floats, "d, d", Mark.FINITE]  # M(1)
    contrast: Annotated[Floats, "d, d", Mark.FINITE]  # B
    between: Annotated[Floats, "d, d", Mark.FINITE]  # the part of B that the means make
    noise: float  # of B
    mean_noise: float  # of `between`
    rows: float

    def is_sound(self) -> bool:
        """Whether they rest on some rows."""
        return self.rows > 0


@dataclass(frozen=True)
class Directions:
    """The r directions in which M(1) is the identity and B is diagonal, over d named columns."""

    names: list[str]
    center: Floats
    basis: Floats  # (d, r)
    back: Floats  # (r, d): from directions to columns
    scale: Floats  # (d,)
    patterns: Floats  # (d, r): a unit move along each direction, in each column's standard deviations
    strength: Floats  # falling; 0 where it is within sampling noise of 0
    slack: float  # the sampling noise of the training second moments

    @classmethod
    def of(cls, shifts: Shifts, names: list[str]) -> "Directions":
        """The directions over the first len(names) columns."""
        part = slice(len(names))
        pooled, contrast = shifts.pooled[part, part], shifts.contrast[part, part]
        basis = whiten(pooled, varying(np.diag(pooled), shifts.center[part]))
        strength, rotation = np.linalg.eigh(basis.T @ contrast @ basis)
        basis, unclear = basis @ rotation, np.abs(strength) <= shifts.noise
        # A small reference drowns all of B in noise, although shifts in mean can still be told.
        of_means, rotation = np.linalg.eigh(basis[:, unclear].T @ shifts.between[part, part] @ basis[:, unclear])
        basis[:, unclear] = basis[:, unclear] @ rotation
        strength[unclear] = np.where(of_means > shifts.mean_noise, np.minimum(of_means, shifts.noise), 0)
        order = np.argsort(strength, kind="stable")[::-1]
        basis, strength = basis[:, order], strength[order]
        patterns = pooled @ basis / np.sqrt(np.maximum(np.diag(pooled), 1e-300))[:, None]
        signs = np.sign(patterns[np.abs(patterns).argmax(axis=0), np.arange(len(strength))])
        basis, patterns = basis * signs, patterns * signs
        return cls(
            names=names,
            center=shifts.center[part],
            basis=basis,
            back=basis.T @ pooled,
            scale=np.sqrt(np.diag(pooled)),
            patterns=patterns,
            strength=strength,
            slack=sampling_margin(len(strength), shifts.rows),
        )

    def name(self, pattern: Floats, signs: Floats | None = None) -> str:
        """The columns that move most, each with one of `signs` or else with its sign relative to the first."""
        leading = np.argsort(-np.abs(pattern))[:3]
        leading = leading[np.abs(pattern[leading]) >= 0.5 * np.abs(pattern).max()]
        signs = pattern * pattern[leading[0]] if signs is None else signs
        return ", ".join(("+" if signs[i] > 0 else "−") + self.names[i] for i in leading)

    def training_stretches(self, moments: Moments) -> list[float]:
        """`cover`'s stretch for the training environments, or for some spread evenly over many."""
        side, count = len(self.names), len(moments.labels)
        masses = totals(moments.groups, moments.masses)
        by_mean = np.argsort(moments.means[:, side - 1], kind="stable")
        step = math.ceil(count / _MOST_COMPARED)
        stretches = []
        for e in by_mean[::step]:
            group = moments.groups[e]
            covariance = self.basis.T @ moments.scatter[group, :side, :side] @ self.basis / masses[group]
            second = self._second((moments.means[e, :side] - self.center) @ self.basis, covariance, moments.counts[e])
            stretches.append(float(np.linalg.eigvalsh(second).max(initial=0)))
        return stretches

    def _second(self, mean: Floats, covariance: Floats, count: float, tails: float = 1.0) -> Floats:
        """A second moment in the directions, less what sampling noise could explain."""
        r = len(mean)
        noise = sampling_margin(r, count)
        # Shrink the mean by its own noise, in the metric of the batch (but at least that of training).
        metric = covariance + min(1, r / count) * np.eye(r)
        metric[np.diag_indices(r)] *= 1 + 1e-12  # beside a huge value, rounding could make it singular
        distance = math.sqrt(abs(mean @ np.linalg.solve(metric, mean)))
        mean = mean * max(0, 1 - noise / max(distance, 1e-300))
        return (covariance / (1 + noise * np.sqrt(tails)) ** 2 + np.outer(mean, mean)) / (1 + self.slack) ** 2

    def cover(self, values: Floats, weights: Floats | None) -> dict[str, object]:
        """For a batch's rows: how far out their second moment lies, and the smallest γ whose class holds it."""
        unit = np.where(self.scale > 0, self.scale, 1)
        values = (values - self.center).clip(-_FURTHEST * unit, _FURTHEST * unit)
        z = values @ self.basis
        # A column that was constant in training, or a combination of others, has no direction to move in.
        rounding = (1e-5 + 1e-9 * np.abs(z).max(initial=0)) * self.scale + 1e-12 * np.abs(self.center)
        stray = np.abs(values - z @ self.back).max(axis=0) > rounding
        shares = np.full(len(z), 1 / len(z)) if weights is None else weights / weights.sum()
        signs = _signs(values / unit, shares)
        mean = shares @ z
        z -= mean
        covariance = (z.T * shares) @ z
        kurtosis = np.median(shares @ np.square(z * z) / np.maximum(np.diag(covariance) ** 2, 1e-300))
        effective_rows = 1 / float(shares @ shares)
        second = self._second(mean, covariance, effective_rows, max(1.0, (float(kurtosis) - 1) / 2))
        excess, protected = second - np.eye(len(second)), self.strength > 0
        inside = excess[np.ix_(protected, protected)]
        if stray.any():
            along = where = self.name(stray.astype(float), signs)
            stretch = gamma = outside = np.inf
        else:
            stretch, along = self._largest(second, signs)
            gamma, outside, where = self._needed(excess, signs)
        return {
            "stretch": stretch,
            "along": along if stretch > 1 else "",
            "gamma": gamma,
            "gamma for the protected part": self._gamma(inside),
            "uncovered share": outside and 1 / (1 + float(np.linalg.eigvalsh(inside).clip(0).sum()) / outside),
            "uncovered direction": where,
        }

    def _largest(self, matrix: Floats, signs: Floats) -> tuple[float, str]:
        """The top eigenvalue, and the name of its direction."""
        values, vectors = np.linalg.eigh(matrix)
        return (float(values[-1]), self.name(self.patterns @ vectors[:, -1], signs)) if len(values) else (0.0, "")

    def _needed(self, excess: Floats, signs: Floats) -> tuple[float, float, str]:
        """The smallest γ that allows for `excess`; or infinity, with the size and name of the part that none does."""
        protected = self.strength > 0
        values, vectors = np.linalg.eigh(excess[np.ix_(~protected, ~protected)])
        if outside := float(values.clip(0).sum()):
            return np.inf, outside, self.name(self.patterns[:, ~protected] @ vectors[:, -1], signs)
        lifted = excess[np.ix_(protected, ~protected)] @ vectors / np.sqrt(np.maximum(-values, 1e-300))
        gamma = self._gamma(excess[np.ix_(protected, protected)] + lifted @ lifted.T)  # the Schur complement
        # Past γ = 1, directions of negative strength allow less and less.
        outside, where = self._largest(excess - (gamma - 1) * np.diag(self.strength), signs)
        return (np.inf, outside, where) if outside > 1e-8 * max(gamma, 1) else (gamma, 0.0, "")

    def _gamma(self, excess: Floats) -> float:
        root = np.sqrt(self.strength[self.strength > 0])
        return max(0.0, 1 + float(np.linalg.eigvalsh(excess / root / root[:, None]).max(initial=-1)))


def _signs(standardised: Floats, shares: Floats) -> Floats:
    """Whether each column of a batch has grown (1) or shrunk (−1): in its mean if that moved, or else in its spread."""
    mean = shares @ standardised
    spread = np.sqrt(shares @ (standardised - mean) ** 2)
    has_collapsed = (spread > 1e-9) & (spread < 0.02)  # as in smaller units, even if the values are negative
    return np.where(has_collapsed, -1.0, np.sign(np.where(np.abs(mean) > 0.3 * spread, mean, spread - 1)))


def sampling_margin(dimensions: int, rows: float) -> float:
    """How far, in standard deviations, a sample's mean or largest spread strays in some direction."""
    return float((np.sqrt(dimensions) + _SIGMAS) / np.sqrt(rows))

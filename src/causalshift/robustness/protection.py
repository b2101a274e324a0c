"""The directions in which training shifts protect a model, and whether a new batch's shift lies within them.

In the directions of (B, M(1)), the class of shifts of strength γ allows second moments up to 1 + (γ − 1)·strength.
"""

from dataclasses import dataclass

import numpy as np

from causalshift.data.arrays import Floats
from causalshift.linear.objective import Objective
from causalshift.linear.whitening import varying, whiten

_SIGMAS = 2.0


@dataclass(frozen=True)
class Directions:
    names: list[str]
    center: Floats
    basis: Floats  # (d, r)
    back: Floats  # (r, d): from directions to columns
    scale: Floats  # (d,)
    patterns: Floats  # (d, r): a unit move along each direction, in each column's standard deviations
    strength: Floats  # falling; 0 where it is within sampling noise of 0
    slack: float  # the sampling noise of the training second moments

    @classmethod
    def of(cls, objective: Objective, names: list[str], rows: float, noise: float) -> "Directions":
        """Over the first len(names) columns. `noise` is the strength that equal environments would show."""
        part = slice(len(names))
        pooled, contrast = objective.pooled[part, part], objective.contrast[part, part]
        basis = whiten(pooled, varying(np.diag(pooled), objective.center[part]))
        strength, rotation = np.linalg.eigh(basis.T @ contrast @ basis)
        basis, strength = (basis @ rotation)[:, ::-1], strength[::-1]
        patterns = pooled @ basis / np.sqrt(np.maximum(np.diag(pooled), 1e-300))[:, None]
        signs = np.sign(patterns[np.abs(patterns).argmax(axis=0), np.arange(len(strength))])
        basis, patterns = basis * signs, patterns * signs
        strength = np.where(np.abs(strength) > noise, strength, 0)
        return cls(
            names,
            objective.center[part],
            basis,
            basis.T @ pooled,
            np.sqrt(np.diag(pooled)),
            patterns,
            strength,
            radius(len(strength), rows),
        )

    def name(self, pattern: Floats) -> str:
        """The columns that move most, with their signs."""
        leading = np.argsort(-np.abs(pattern))[:3]
        leading = leading[np.abs(pattern[leading]) >= 0.5 * np.abs(pattern).max()]
        return ", ".join(("+" if pattern[i] * pattern[leading[0]] > 0 else "−") + self.names[i] for i in leading)

    def cover(self, values: Floats) -> dict[str, object]:
        """For a batch's rows: the smallest γ whose class holds their second moment, sampling noise aside."""
        count, r, protected = len(values), len(self.strength), self.strength > 0
        z = (values - self.center) @ self.basis
        # A column that was constant in training, or a combination of others, has no direction to move in.
        stray = np.abs(values - self.center - z @ self.back).max(axis=0) > 1e-5 * self.scale + 1e-12 * np.abs(
            self.center
        )
        mean = z.mean(axis=0)
        z -= mean
        covariance = z.T @ z / count
        tails = max(1.0, (float(np.median((z**4).mean(axis=0) / np.maximum(np.diag(covariance) ** 2, 1e-300))) - 1) / 2)
        noise = radius(r, count)
        # Shrink the mean by its own noise, in the metric of the batch (but at least that of training).
        distance = np.sqrt(mean @ np.linalg.solve(covariance + np.eye(r) * min(1, r / count), mean))
        mean *= max(0, 1 - noise / max(distance, 1e-300))
        second = (covariance / (1 + noise * np.sqrt(tails)) ** 2 + np.outer(mean, mean)) / (1 + self.slack) ** 2
        excess = second - np.eye(r)

        inside, across = excess[np.ix_(protected, protected)], excess[np.ix_(protected, ~protected)]
        values, vectors = np.linalg.eigh(excess[np.ix_(~protected, ~protected)])
        outside = float(values.clip(0).sum())
        gamma, where = np.inf, ""
        if stray.any():
            outside, where = np.inf, self.name(stray.astype(float))
        elif outside:
            where = self.name(self.patterns[:, ~protected] @ vectors[:, -1])
        else:
            lifted = across @ vectors / np.sqrt(np.maximum(-values, 1e-300))
            gamma = self._gamma(inside + lifted @ lifted.T)  # the Schur complement
            # Past γ = 1, directions of negative strength allow less and less.
            if np.linalg.eigvalsh(excess - (gamma - 1) * np.diag(self.strength)).max(initial=0) > 1e-8 * max(gamma, 1):
                gamma = np.inf
        return {
            "gamma": gamma,
            "gamma for the protected part": self._gamma(inside),
            "uncovered share": outside and 1 / (1 + float(np.linalg.eigvalsh(inside).clip(0).sum()) / outside),
            "uncovered direction": where,
        }

    def _gamma(self, excess: Floats) -> float:
        root = np.sqrt(self.strength[self.strength > 0])
        return max(0.0, 1 + float(np.linalg.eigvalsh(excess / root / root[:, None]).max(initial=-1)))


def radius(dimensions: int, rows: float) -> float:
    """How far, in standard deviations, a sample's mean or largest spread strays in some direction."""
    return float((np.sqrt(dimensions) + _SIGMAS) / np.sqrt(rows))

"""Weighted least squares on A: the environments' indicators, and any further anchors."""

import numpy as np
from scipy import sparse

from causalshift.base.arrays import Floats, Integers, Reals, totals

_DAMPING = 1e-7  # per row; it stops the intercept of an environment with one class from running off
_NEGLIGIBLE = 1e-10  # share of an anchor's variance


class AnchorSpace:
    """The span of A in n rows, from each row's environment (n,) and the anchors (n, q), if there are any."""

    def __init__(self, codes: Integers, anchors: Floats | None) -> None:
        self.codes = codes.astype(np.intp)
        self.counts = np.maximum(np.bincount(self.codes), 1)
        self.basis: Floats | None = None
        if anchors is not None:
            self._indicators = sparse.csr_array((np.ones(len(codes)), (self.codes, np.arange(len(codes)))))
            self.basis = self._basis_within_environments(anchors)

    def sums(self, values: Reals) -> Floats:
        """The sums of values (n,) or, where there are anchors, (n, q) in each environment."""
        return totals(self.codes, values) if values.ndim == 1 else self._indicators @ values

    def _basis_within_environments(self, anchors: Floats) -> Floats | None:
        """Uncorrelated columns of variance 1 for what the anchors add to the indicators, if anything."""
        centred = anchors - anchors[0]
        spread = centred.std(axis=0)
        centred /= np.where(spread > 0, spread, 1)
        centred -= (self.sums(centred) / self.counts[:, None])[self.codes]
        variances, directions = np.linalg.eigh(centred.T @ centred / len(centred))
        kept = variances > _NEGLIGIBLE
        return centred @ (directions[:, kept] / np.sqrt(variances[kept])) if kept.any() else None


class NewtonStep:
    """The step A(AᵀHA)⁻¹Aᵀg, for a diagonal H that holds `curvature` (n,). Only the anchors' block is dense."""

    def __init__(self, space: AnchorSpace, curvature: Reals) -> None:
        self._space = space
        self._masses = space.sums(curvature) + _DAMPING * space.counts
        if space.basis is not None:
            weighted = space.basis * curvature[:, None]
            self._means = space.sums(weighted) / self._masses[:, None]
            within = space.basis.T @ weighted - (self._means.T * self._masses) @ self._means
            self._inverse = np.linalg.inv(within + _DAMPING * len(curvature) * np.eye(len(within)))

    def along(self, gradient: Reals, factor: float, longest: float = np.inf) -> Reals:
        """`factor` times the step (n,) for a gradient g (n,), shortened so that no row moves by more than `longest`."""
        space = self._space
        sums = space.sums(gradient)
        intercepts = sums / self._masses
        if space.basis is None:
            return np.clip(factor * intercepts, -longest, longest).astype(gradient.dtype).take(space.codes, mode="wrap")
        slopes = self._inverse @ (gradient @ space.basis - sums @ self._means)
        step = factor * ((intercepts - self._means @ slopes)[space.codes] + space.basis @ slopes)
        return (step / max(1, np.abs(step).max() / longest)).astype(gradient.dtype)

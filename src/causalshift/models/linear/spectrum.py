"""The whole γ path from one generalised eigendecomposition of (B, M(1))."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from causalshift.base.arrays import EPSILON, Floats
from causalshift.base.errors import NoMinimiser
from causalshift.models.linear.objective import Objective
from causalshift.numerics.whitening import whiten

_UNSHIFTED = 1e-10  # a weaker shift is rounding in the means: sampling noise alone gives about 1/rows


@dataclass(frozen=True)
class Spectrum:
    """Directions W of X with Wᵀ(M(1) + ridge)W = I and WᵀBW = diag(strength), where strength ≤ 1."""

    directions: Annotated[Floats, "r, n"]
    strength: Annotated[Floats, "n"]
    pooled: Annotated[Floats, "n, k"]  # WᵀM(1)_xy
    contrast: Annotated[Floats, "n, k"]  # WᵀB_xy

    @property
    def gamma_max(self) -> float:
        """The γ from which the objective has no minimiser."""
        weakest = self.strength.min(initial=0)
        return float(1 - 1 / weakest) if weakest < 0 else np.inf

    def admits(self, gamma: float) -> bool:
        """Whether the objective has a minimiser at γ. Rounding hides it just short of `gamma_max`."""
        if gamma < np.inf:
            return gamma <= 1 or gamma < self.gamma_max * (1 - 1e-9)
        return self.gamma_max == np.inf and not self.contrast[self.strength == 0].any()

    def check(self, gamma: float) -> None:
        """Refuse a γ at which the objective has no minimiser, or the data single out none."""
        if self.admits(gamma):
            if gamma == np.inf:
                self._check_identified()
            return
        if self.gamma_max == np.inf:
            raise NoMinimiser(
                "The coefficients grow without bound as gamma does: in some direction the environments "
                "change how X relates to y but not how X varies. Use a finite gamma."
            )
        raise NoMinimiser(
            f"DRIG has no minimiser at gamma={gamma:g}: some direction of X varies less in the shifted "
            f"environments than in the reference, so gamma must stay below gamma_max_={self.gamma_max:.6g}. "
            "Lower gamma, add a ridge penalty (alpha), name a less variable reference, or use anchor regression."
        )

    def _check_identified(self) -> None:
        shifted, directions = int((self.strength > _UNSHIFTED).sum()), len(self.strength)
        if shifted < directions:
            raise NoMinimiser(
                f"At gamma=inf the effect is not identified: the environments or anchors shift only {shifted} of the "
                f"{directions} directions of X. Add anchors or environments, or use fewer predictors; a covariate that "
                "is not confounded belongs among the anchors too. For prediction alone, use a finite gamma: a large "
                "one, such as 1e9, gives the limit of the path."
            )

    def solve(self, gamma: float | Floats, pooled: Floats, contrast: Floats) -> Floats:
        """(M(γ) + ridge)⁻¹(pooled + (γ − 1)·contrast), for right-hand sides given in the directions."""
        strength = self.strength[:, None]
        # At strength 1 the answer is the same for every γ > 0, which also settles the 0/0 at γ = 0.
        finite = np.isfinite(gamma)
        fixed, factor = strength == 1, np.where(finite, gamma - 1, 1)
        top, bottom = finite * pooled + factor * contrast, finite + factor * strength
        return self.directions @ np.where(fixed, pooled, top / np.where(fixed, 1, bottom))

    def coef(self, gamma: float | Floats) -> Floats:
        """(p, k) minimiser without a lasso term; or (g, p, k), for γ of shape (g, 1, 1)."""
        return self.solve(gamma, self.pooled, self.contrast)


def decompose(objective: Objective, ridge: float) -> Spectrum:
    """Diagonalise M(1) + ridge and B together, over the columns that get a coefficient."""
    p = len(objective.free)
    pooled, contrast = objective.pooled, objective.contrast
    basis = whiten(pooled[:p, :p] + ridge * np.eye(p), objective.free)
    strength, rotation = np.linalg.eigh(basis.T @ contrast[:p, :p] @ basis)
    directions = basis @ rotation
    cross = directions.T @ contrast[:p, p:]

    # A large γ would magnify rounding, so strengths within it of 0 or 1 are set to exactly that.
    variance = np.diag(pooled)
    noise = 32 * EPSILON * (variance[:p] @ directions**2 + p * np.abs(strength).max(initial=0))
    unshifted = np.abs(strength) <= noise
    strength[unshifted] = 0
    strength[~unshifted & (strength >= 1 - noise)] = 1
    cross[unshifted[:, None] & (cross**2 <= np.outer(noise, variance[p:]))] = 0
    return Spectrum(directions, strength, directions.T @ pooled[:p, p:], cross)

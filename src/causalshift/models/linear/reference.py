"""The environment that counts as unshifted when the user names none."""

from typing import Any

import numpy as np
from scipy.linalg import lapack
from scipy.special import chdtri

from causalshift.base.arrays import Floats, Integers, varying
from causalshift.base.labels import Label
from causalshift.data.protocols import Fact
from causalshift.models.linear.moments import Moments
from causalshift.models.linear.objective import mean_and_covariance
from causalshift.numerics.whitening import whiten
from causalshift.validation.reference import named_reference

_FAMILYWISE_ERROR = 0.05  # the chance that any candidate varies more than its bound


def reference_candidates(counts: Integers, features: int) -> Integers:
    """Environments with at least 2p + 2 rows, or else the largest."""
    large = np.flatnonzero(counts >= 2 * features + 2)
    return large if len(large) else np.array([counts.argmax()])


def find_reference(moments: Moments, weights: Floats, named: Any) -> int:
    """The one named, or else the candidate in which X surely varies least.

    That is the lowest upper confidence bound on the top eigenvalue of its covariance against the pooled one.
    """
    if named is not None:
        return named_reference(named, moments.labels)
    p = moments.columns.features.width
    mean, overall = mean_and_covariance(moments, weights)
    pooled, mean = overall[:p, :p], mean[:p]
    candidates = reference_candidates(moments.counts, p)
    use = varying(np.diag(pooled), mean)
    if len(candidates) == 1 or not use.any():
        return int(candidates[moments.counts[candidates].argmax()])
    basis = whiten(pooled, use)
    inverse = basis @ basis.T
    allowances = dict(zip(candidates.tolist(), _noise_allowances(moments.counts[candidates]), strict=True))

    def covariance(e: int) -> Floats:
        return moments.scatter[moments.groups[e], :p, :p] * (allowances[e] / moments.masses[e])

    best, lowest = 0, np.inf
    for e in sorted(candidates.tolist(), key=lambda e: float((covariance(e) * inverse).sum())):
        whitened = basis.T @ covariance(e) @ basis
        # A Cholesky factorisation tells whether e can win, at a tenth of the cost of its eigenvalues.
        if lowest == np.inf or lapack.dpotrf(lowest * np.eye(len(whitened)) - whitened)[1] == 0:
            best, lowest = e, np.linalg.eigvalsh(whitened)[-1] * (1 - 1e-12)
    return best


def _noise_allowances(counts: Integers) -> Floats:
    """Factors from the top eigenvalues of sample covariances to bounds on the true ones that all hold together.

    Along the true top direction, n normal rows show χ²(n − 1)/n of the variance. Their top eigenvalue is no less.
    """
    return counts / chdtri(counts - 1, 1 - _FAMILYWISE_ERROR / len(counts))


def reference_fact(reference: Label | None) -> dict[str, Fact]:
    """The reference, for a model's summary."""
    return {"reference": Fact(reference, "the environment that counts as unshifted")}

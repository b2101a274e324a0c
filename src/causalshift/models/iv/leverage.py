"""Corrections for the share of the errors that a regression takes out of its residuals."""

from dataclasses import dataclass

import numpy as np

from causalshift.base.arrays import Floats

_FITTED_EXACTLY = 1e-9  # one less the leverage, where that is 0 but for rounding
# The step is noisy where covariates are most of the rows. A lower floor then covers too seldom, and a higher too often.
_STEP_LIMITS = (0.9, 2)


def bias_reduced(values: Floats, basis: Floats) -> Floats:
    """(I − H)^(−1/2)·values in each of g clusters of m rows: CR2 (Bell and McCaffrey 2002), or HC2 where m is 1.

    `values` is (c, g, m), and H projects on the orthonormal `basis` (r, g, m). A direction that is fitted exactly, such
    as a cluster's own fixed effect, gets 0 (Pustejovsky and Tipton 2018).
    """
    if values.shape[2] == 1:
        return values * _inverse_root(1 - np.einsum("rgm,rgm->gm", basis, basis))
    basis, values = basis.transpose(1, 0, 2), values.transpose(1, 0, 2)
    if basis.shape[1] < basis.shape[2]:  # H has the eigenvalues of the smaller product
        leverages, vectors = np.linalg.eigh(basis @ basis.transpose(0, 2, 1))
        vectors = basis.transpose(0, 2, 1) @ vectors * _inverse_root(leverages)[:, None]
    else:
        leverages, vectors = np.linalg.eigh(basis.transpose(0, 2, 1) @ basis)
    change = (values @ vectors) * (_inverse_root(1 - leverages) - 1)[:, None]
    return (values + change @ vectors.transpose(0, 2, 1)).transpose(1, 0, 2)


def _inverse_root(shares: Floats) -> Floats:
    return (shares > _FITTED_EXACTLY) / np.sqrt(np.maximum(shares, _FITTED_EXACTLY))


@dataclass(frozen=True)
class ManyCovariates:
    """The bias that HC2 has under unequal variances, since each residual holds some of the other rows' errors.

    Σ aᵢuᵢ² is unbiased for Σ qᵢσᵢ² if (M∘M)a = q, where M takes out the covariates (Cattaneo, Jansson and Newey 2018).
    HC2 has aᵢ = qᵢ/Mᵢᵢ. One Jacobi step from there needs no n × n matrix, but only these sums over the rows.
    """

    plain: Floats  # (c,) HC2's variances
    own: Floats  # (c,) the step's terms that involve one row
    weights: Floats  # (c, r, r) Σ aᵢ·wᵢwᵢᵀ, for orthonormal covariates w
    squares: Floats  # (r, r) Σ (uᵢ/Mᵢᵢ)²·wᵢwᵢᵀ

    @classmethod
    def of(cls, weights: Floats, residual: Floats, basis: Floats) -> "ManyCovariates":
        """From HC2's `weights` a (c, n) for c variances, the `residual` (n,) and the covariates' `basis` (r, n)."""
        leverage = np.einsum("rn,rn->n", basis, basis)
        left_out = residual * _inverse_root(1 - leverage) ** 2

        def products(scale: Floats) -> Floats:
            scaled = basis * scale
            return scaled @ scaled.T

        spread = np.array([products(each) for each in np.sqrt(weights)])
        return cls(weights @ residual**2, weights @ (leverage * left_out**2), spread, products(left_out))

    def __add__(self, other: "ManyCovariates") -> "ManyCovariates":
        return ManyCovariates(
            *(mine + theirs for mine, theirs in zip(vars(self).values(), vars(other).values(), strict=True))
        )

    @property
    def factors(self) -> Floats:
        """What multiplies each of HC2's variances (c,)."""
        step = self.own - np.tensordot(self.weights, self.squares)
        return (1 + step / np.maximum(self.plain, np.finfo(float).tiny)).clip(*_STEP_LIMITS)

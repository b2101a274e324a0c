"""How environments depart from the general model, learnt from the held-out ones.

An environment's coefficients are Gaussian about 0. Part of their covariance is diagonal, with variances that maximise
the likelihood of the held-out residuals (MacKay 1992, "Bayesian interpolation"). The rest lies along the departures
that those environments themselves showed. A chunk has fewer rows than terms, so the algebra is that of its kernel.
"""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
from scipy.linalg import cholesky
from scipy.linalg.lapack import dtrtri

from causalshift.adaptation.design import LocalDesign
from causalshift.base.arrays import Floats, Integers
from causalshift.base.saved import Mark

_CHUNK_ROWS, _ALL_ROWS = 100, 4_000
_FEWEST_FOR_PATTERN = 10  # rows, so that a pattern gives none of them away
_STEPS = 7
_LEAST_NOISE = 1e-4
_FIRST_VARIANCE, _PRIOR_VARIANCE = 0.03, 0.01
_GROUP_FREEDOM = 0.3  # prior degrees of freedom, by which a group's variance is shrunk to _PRIOR_VARIANCE
_TERM_FREEDOM = 2  # and a term's to that of its group
_DIAGONAL_SHARE, _PATTERN_SHARE = 0.7, 0.5  # over 1 together, since estimated departures are too small


@dataclass(frozen=True)
class Prior:
    """The covariance of an environment's coefficients is diag(variances) + patternsᵀ·patterns."""

    variances: Annotated[Floats, "D", Mark.FINITE]
    patterns: Annotated[Floats, "r, D", Mark.FINITE]
    noise: Annotated[float, Mark.FINITE]  # the variance of a residual of weight 1

    def without(self, patterns: Integers) -> "Prior":
        """The prior that lacks some patterns, such as those of one environment."""
        return replace(self, patterns=np.delete(self.patterns, patterns, axis=0))

    def whitened(self, terms: Floats) -> Floats:
        """For `terms` (n, D), the columns (n, D + r) whose coefficients are independent and standard normal."""
        return np.hstack([terms * np.sqrt(self.variances), terms @ self.patterns.T])


def learn_prior(local: LocalDesign, y: Floats, members: list[Integers], groups: Integers) -> tuple[Prior, Integers]:
    """The prior, and the environment (c,) behind each pattern. `members` has each one's rows, in random order."""
    residuals, weights = local.working(y, local.scores)
    chunks = _chunks(members)
    designs, responses = [], []
    for place, (_, rows) in enumerate(chunks):
        score = place % residuals.shape[1]  # several scores share one prior
        root = np.sqrt(weights[rows, score])
        designs.append(local.subset(rows).terms(score) * root[:, None])
        responses.append(residuals[rows, score] * root)
    count = groups.max() + 1
    kernels = [np.array([each[:, groups == g] @ each[:, groups == g].T for g in range(count)]) for each in designs]
    known_noise = local.outcome.categorical or local.outcome.censored
    floors = [local.subset(rows).least_noise(y[rows]) for rows in members]
    least_noise = float(np.average(floors, weights=[len(rows) for rows in members]))
    by_group, noise = _variance_components(kernels, responses, None if known_noise else max(least_noise, _LEAST_NOISE))

    variances = by_group[groups]
    gradients, information = np.empty((2, len(chunks), len(groups)))
    for place, (design, response, kernel) in enumerate(zip(designs, responses, kernels, strict=True)):
        solved = _precision(kernel, by_group, noise) @ design
        gradients[place], information[place] = response @ solved, np.einsum("nd,nd->d", solved, design)
    observed, expected = variances * (gradients**2).sum(axis=0), variances * information.sum(axis=0)
    large = np.array([len(rows) >= _FEWEST_FOR_PATTERN for _, rows in chunks])
    prior = Prior(
        variances=_DIAGONAL_SHARE * variances * (observed + _TERM_FREEDOM) / (expected + _TERM_FREEDOM),
        patterns=variances * gradients[large] * np.sqrt(_PATTERN_SHARE / max(large.sum(), 1)),
        noise=noise,
    )
    return prior, np.array([environment for environment, _ in chunks])[large]


def _chunks(members: list[Integers]) -> list[tuple[int, Integers]]:
    """Small sets of rows, each of one environment. Environments take turns, until there are enough rows."""
    chunks, total = [], 0
    for start in range(0, max(map(len, members)), _CHUNK_ROWS):
        for environment, rows in enumerate(members):
            chunk = rows[start : start + _CHUNK_ROWS]
            if total < _ALL_ROWS and (start == 0 or len(chunk) > _CHUNK_ROWS // 3):
                chunks.append((environment, chunk))
                total += len(chunk)
    return chunks


def _variance_components(
    kernels: list[Floats], responses: list[Floats], least_noise: float | None
) -> tuple[Floats, float]:
    """Each group's variance and that of the noise, from each chunk's kernels (G, n, n) and response (n,).

    The noise is at least `least_noise`. None says that the outcome fixes it at 1.
    """
    variances = np.full(len(kernels[0]), _FIRST_VARIANCE)
    noise = 1.0 if least_noise is None else float(np.mean(np.concatenate(responses) ** 2)) * 0.7 or 1.0
    for _ in range(_STEPS):
        observed, expected = np.zeros((2, len(variances) + 1))
        for kernel, response in zip(kernels, responses, strict=True):
            precision = _precision(kernel, variances, noise)
            solved = precision @ response
            observed += np.append(kernel @ solved @ solved, solved @ solved)
            expected += np.append(np.tensordot(kernel, precision), np.trace(precision))
        variances = (variances**2 * observed[:-1] + _GROUP_FREEDOM * _PRIOR_VARIANCE) / (
            variances * expected[:-1] + _GROUP_FREEDOM
        )
        if least_noise is not None:
            noise = max(noise * observed[-1] / expected[-1], least_noise)
    return variances, float(noise)


def _precision(kernels: Floats, variances: Floats, noise: float) -> Floats:
    covariance = (variances @ kernels.reshape(len(kernels), -1)).reshape(kernels.shape[1:])
    covariance.flat[:: len(covariance) + 1] += noise
    root = dtrtri(cholesky(covariance.T, overwrite_a=True), overwrite_c=True)[0]  # half the time of a general inverse
    return root @ root.T

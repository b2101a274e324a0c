"""Confidence sets for one effect where all errors have one variance. Both are exact solutions of a quadratic.

Other treatments are minimised over. That keeps the Anderson-Rubin test valid however weak the instruments are
(Guggenberger, Kleibergen, Mavroeidis and Chen 2012), and likewise the likelihood ratio test (Kleibergen 2021).
"""

import numpy as np
from scipy.integrate import quad
from scipy.optimize import brentq
from scipy.special import beta, chdtrc, chdtri, fdtri

from causalshift.models.iv.reduced_form import ReducedForm

ConfidenceSet = list[tuple[float, float]]
EVERYTHING: ConfidenceSet = [(-np.inf, np.inf)]


def anderson_rubin_set(form: ReducedForm, treatment: int, level: float) -> ConfidenceSet:
    """The effects at which the instruments explain no more of the residual than chance, by an F test."""
    freedom = form.instruments - form.treatments + 1
    return _ratio_at_most(form, treatment, fdtri(freedom, form.freedom, level) * freedom / form.freedom)


def likelihood_ratio_set(form: ReducedForm, treatment: int, level: float) -> ConfidenceSet:
    """Moreira's conditional test. Its p-value falls as the Anderson-Rubin statistic rises (Mikusheva 2010)."""
    freedom = form.instruments - form.treatments + 1
    least, second = form.roots()[:2] * form.freedom

    def excess(ratio: float) -> float:
        return conditional_p_value(ratio, max(second - ratio, 0), freedom) - (1 - level)

    low, high = chdtri(1, 1 - level), chdtri(freedom, 1 - level)
    critical = low if freedom == 1 else brentq(excess, 0.999 * low, 1.001 * high, xtol=1e-12)
    return _ratio_at_most(form, treatment, (least + critical) / form.freedom)


def conditional_p_value(ratio: float, strength: float, freedom: int) -> float:
    """The chance of a larger likelihood `ratio`, given the statistic for the instruments' `strength`."""
    if freedom == 1 or ratio <= 0:
        return float(chdtrc(1, max(ratio, 0)))

    def integrand(angle: float) -> float:
        threshold = ratio * (ratio + strength) / (ratio + strength * np.sin(angle) ** 2)
        return chdtrc(freedom, threshold) * np.cos(angle) ** (freedom - 2)

    # With full output, it does not warn where rounding keeps it a little short of so fine a tolerance.
    return (
        2
        * quad(integrand, 0, np.pi / 2, epsabs=1e-12, epsrel=1e-11, full_output=True)[0]
        / beta((freedom - 1) / 2, 0.5)
    )


def _ratio_at_most(form: ReducedForm, treatment: int, limit: float) -> ConfidenceSet:
    """The effects for which some effects of the other treatments give a residual u with uᵀPu/uᵀMu ≤ `limit`."""
    scales = np.sqrt(np.diag(form.explained + form.unexplained))
    scales[scales == 0] = 1
    quadric = (form.explained - limit * form.unexplained) / scales / scales[:, None]
    kept, others = np.array([treatment, form.treatments]), np.delete(np.arange(form.treatments), treatment)
    nuisance, cross = quadric[np.ix_(others, others)], quadric[np.ix_(others, kept)]
    if np.linalg.eigvalsh(nuisance).min(initial=1) <= 0:
        return list(EVERYTHING)
    (a, b), (_, c) = quadric[np.ix_(kept, kept)] - cross.T @ np.linalg.solve(nuisance, cross)
    discriminant = b * b - a * c  # of a·β² − 2b·β + c ≤ 0
    if discriminant < -1e-14 * b * b:
        return [] if a > 0 else list(EVERYTHING)
    unit = scales[-1] / scales[treatment]
    low, high = sorted(float(unit * (b + sign * np.sqrt(max(discriminant, 0))) / a) for sign in (-1, 1))
    return [(low, high)] if a > 0 else [(-np.inf, low), (high, np.inf)]

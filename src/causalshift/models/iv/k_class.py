"""Two-stage least squares, LIML and Fuller's estimator, and what follows if all errors have one variance."""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from causalshift.base.arrays import Floats
from causalshift.models.iv.reduced_form import ReducedForm

METHODS = ("tsls", "liml", "fuller")


class Overidentification(NamedTuple):
    """A test that all instruments give the same effects. A small p-value says that some are invalid."""

    statistic: float
    freedom: int
    p_value: float

    @classmethod
    def of(cls, statistic: float, freedom: int) -> "Overidentification":
        """The test with this χ² statistic."""
        return cls(float(statistic), freedom, float(chdtrc(freedom, statistic)))


def kappa_of(method: str, form: ReducedForm) -> float:
    """The κ of [Xᵀ(I − κM)X]⁻¹Xᵀ(I − κM)y. Fuller's constant is 1."""
    if method == "tsls":
        return 1.0
    liml = 1.0 if form.instruments == form.treatments else 1 + float(form.roots()[0])
    return liml if method == "liml" else liml - 1 / form.freedom


def k_class(form: ReducedForm, kappa: float) -> tuple[Floats, Floats]:
    """The effects (p,), and the inverse (p, p) of Xᵀ(I − κM)X."""
    products = form.explained + (1 - kappa) * form.unexplained
    scales = np.sqrt(np.diag(form.explained + form.unexplained))[:-1]
    inverse = np.linalg.inv(products[:-1, :-1] / scales / scales[:, None]) / scales / scales[:, None]
    return inverse @ products[:-1, -1], inverse


def residual_sums(form: ReducedForm, coef: Floats) -> tuple[float, float]:
    """uᵀPu and uᵀMu for u = y − X·coef."""
    combination = np.append(-coef, 1)
    unexplained = max(float(combination @ form.unexplained @ combination), np.finfo(float).tiny)
    return float(((form.effects @ combination) ** 2).sum()), unexplained


def first_stage_f(form: ReducedForm) -> Floats:
    """For each treatment (p,), the F statistic of the instruments."""
    return np.array([form.roots(slice(j, j + 1))[0] for j in range(form.treatments)]) * form.freedom / form.instruments

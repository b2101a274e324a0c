"""The treatments and the response, regressed on the instruments once the covariates are partialled out."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from causalshift.base.arrays import Floats, Integers, varying
from causalshift.base.errors import InputError, counted, listing
from causalshift.base.saved import Mark
from causalshift.data.dataset import Dataset
from causalshift.data.partitions import Partitions
from causalshift.data.schema import Columns
from causalshift.models.iv.covariates import covariate_basis
from causalshift.models.linear.moments import Moments
from causalshift.models.linear.objective import mean_and_covariance
from causalshift.numerics.whitening import whiten

_COLLINEAR = 1e-11  # the share of a column's variance that is left when it is a combination of others


@dataclass(frozen=True)
class ReducedForm:
    """With V the p treatments and then y, and Z k orthonormal instruments, all net of the covariates.

    Attributes
    ----------
    effects : ndarray of shape (k, p + 1)
        ZᵀV.
    unexplained : ndarray of shape (p + 1, p + 1)
        VᵀMV, where M takes Z out too.
    rows : int
    controls : int
        The rank of the covariates, with the intercept.
    """

    effects: Annotated[Floats, "z, t + 1", Mark.FINITE]
    unexplained: Annotated[Floats, "t + 1, t + 1", Mark.FINITE]
    rows: int
    controls: int

    @property
    def explained(self) -> Floats:
        """VᵀPV, where P projects on the instruments."""
        return self.effects.T @ self.effects

    @property
    def instruments(self) -> int:
        """k, their rank."""
        return len(self.effects)

    @property
    def treatments(self) -> int:
        """p."""
        return len(self.unexplained) - 1

    @property
    def freedom(self) -> int:
        """The residual degrees of freedom of the first stage."""
        return self.rows - self.controls - self.instruments

    def roots(self, columns: slice = slice(None)) -> Floats:
        """The stationary values, rising, of uᵀPu/uᵀMu over the combinations u of some columns of V."""
        explained = self.explained[columns, columns]
        basis = whiten(explained + self.unexplained[columns, columns])
        shares = np.linalg.eigvalsh(basis.T @ explained @ basis).clip(0, 1 - 1e-15)
        exact = np.zeros(len(explained) - len(shares))  # y is a combination of the treatments, without any noise
        return np.append(exact, shares / (1 - shares))

    def is_sound(self) -> bool:
        """Whether the effects are identified."""
        return self.freedom >= 1 and self.instruments >= self.treatments


@dataclass(frozen=True)
class Partialling:
    """Linear maps from a row of all d columns, less their `mean`, to its values net of the covariates."""

    mean: Floats  # (d,)
    mass: float  # the total weight of the rows
    controls: Floats  # (d, r) to the orthonormal covariates
    instruments: Floats  # (d, k) to the orthonormal instruments
    variables: Floats  # (d, p + 1) to V


def treatment_terms(columns: Columns) -> Integers:
    """The positions of the columns of X that have an effect: all but the first level of each categorical one."""
    return np.flatnonzero(~columns.features.baselines)


def reduced_form(moments: Moments, data: Dataset | Partitions | None) -> tuple[ReducedForm, Partialling]:
    """The reduced form of all environments together, whose rows may be `data`. What is not identified is refused."""
    columns, mass, rows = moments.columns, moments.masses.sum(), int(moments.counts.sum())
    if rows < 3:
        raise InputError(f"Effects cannot be estimated from {counted(rows, 'sample')}. Give more rows.")
    mean, covariance = mean_and_covariance(moments, moments.masses / mass)
    roles = np.repeat(np.arange(len(columns.schemas)), [schema.width for schema in columns.schemas])
    is_instrument, varies = roles == 3, varying(np.diag(covariance), mean)

    controls, cross = covariate_basis(columns, mean, covariance, mass, data)
    net = np.eye(len(mean)) - controls @ cross  # column j gives column j, net of the covariates
    left = covariance - cross.T @ cross  # the covariance of those
    scales = np.sqrt(np.where(varies, np.diag(covariance), np.inf))

    def orthonormal(chosen: Integers) -> Floats:
        standardised = np.eye(len(mean))[:, chosen] / scales[chosen]
        sizes, directions = np.linalg.eigh(standardised.T @ left @ standardised)
        real = sizes > _COLLINEAR
        return standardised @ directions[:, real] / np.sqrt(sizes[real] * mass)

    treatments, instruments = treatment_terms(columns), orthonormal(np.flatnonzero(is_instrument))
    names = listing(columns.features.names)
    if not len(treatments) or orthonormal(treatments).shape[1] < len(treatments):
        raise InputError(
            f"Among the treatments ({names}), one is constant, or is a combination of the other treatments and the "
            "covariates. Leave it out of one of them."
        )
    if instruments.shape[1] < len(treatments):
        raise InputError(
            f"The effects of {counted(len(treatments), 'treatment')} ({names}) are not identified by "
            f"{counted(instruments.shape[1], 'instrument')}, not counting any that the covariates explain. Add "
            "instruments. A column that only needs adjusting for belongs in the covariates."
        )
    variables = np.append(treatments, columns.features.width)
    effects, total = mass * instruments.T @ left[:, variables], mass * left[np.ix_(variables, variables)]
    form = ReducedForm(effects, total - effects.T @ effects, rows, controls.shape[1] + 1)
    if form.freedom < 1:
        raise InputError(
            f"{counted(rows, 'sample')} are too few for {rows - form.freedom} instruments and covariates, with the "
            "intercept. Use fewer."
        )
    if form.roots(slice(-1))[0] < 1e-14:
        raise InputError(f"The instruments have no effect at all on a treatment among {names}. Use other instruments.")
    return form, Partialling(mean, float(mass), controls / np.sqrt(mass), net @ instruments, net[:, variables])

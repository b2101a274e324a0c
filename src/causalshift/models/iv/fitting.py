"""An instrumental-variable fit, as a pure function from moments, and perhaps rows, to a frozen record."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from causalshift.base.arrays import Floats
from causalshift.base.errors import InputError
from causalshift.base.labels import Label
from causalshift.base.threads import blas_for
from causalshift.data.dataset import Dataset
from causalshift.data.partitions import Partitions
from causalshift.data.schema import Columns
from causalshift.models.iv.k_class import Overidentification, k_class, kappa_of, residual_sums
from causalshift.models.iv.reduced_form import ReducedForm, reduced_form, treatment_terms
from causalshift.models.iv.scores import ScoreCovariance, quadratic_form, score_covariance, solved
from causalshift.models.linear.moments import Moments


@dataclass(frozen=True)
class IVFit:
    """The result of a fit. A categorical treatment's first level is not among its p effects."""

    columns: Columns
    rows: dict[Label, int]
    form: Annotated[ReducedForm, "t=coef"]
    scores: Annotated[
        ScoreCovariance | None, "t=coef, z=form.instruments"
    ]  # None if all errors are taken to have one variance
    kappa: float
    coef: Annotated[Floats, "treatments"]
    covariate_coef: Annotated[Floats, "columns.covariates.width"]
    covariate_mean: Annotated[Floats, "columns.covariates.width"]
    intercept: float

    @property
    def freedom(self) -> int:
        """The degrees of freedom of a Wald statistic."""
        if self.scores is not None and self.scores.clusters is not None:
            return self.scores.clusters - 1
        return self.form.rows - self._parameters

    @property
    def covariance(self) -> Floats:
        """That of the effects (p, p)."""
        inverse = k_class(self.form, self.kappa)[1]
        if self.scores is None:
            return inverse * sum(residual_sums(self.form, self.coef)) / self.freedom
        influence = self.form.effects[:, :-1] @ inverse
        variance = self.scores.products[-1, :, -1] * self.scores.inflation(self.form.rows, self._parameters)
        return influence.T @ variance @ influence

    @property
    def overidentification(self) -> Overidentification | None:
        """Basmann's test or, with robust errors, Hansen's J after one reweighting."""
        form = self.form
        if self.scores is None:
            explained, unexplained = residual_sums(form, self.coef)
            return Overidentification.of(form.freedom * explained / unexplained, form)
        variance, first_stage = self.scores.products[-1, :, -1], form.effects[:, :-1]
        first_stage = first_stage / np.linalg.norm(first_stage, axis=0)
        total, weighted = form.effects @ np.append(-self.coef, 1), solved(variance, first_stage)
        left = total - first_stage @ solved(weighted.T @ first_stage, total @ weighted)
        return Overidentification.of(quadratic_form(variance, left), form)

    @property
    def _parameters(self) -> int:
        return self.form.controls + self.form.treatments

    @property
    def treatments(self) -> int:
        """The number of effects."""
        return len(treatment_terms(self.columns))


def fit_iv(moments: Moments, method: str, data: Dataset | Partitions | None) -> IVFit:
    """The fit from `moments`. With their rows as `data`, its errors are robust."""
    columns = moments.columns
    if not columns.instruments.width:
        raise InputError("IVRegression needs instruments=: variables that move X, and reach y only through X.")
    if columns.responses.width > 1:
        raise InputError("IVRegression takes one response. Fit one model for each.")
    with blas_for(columns.width):
        form, partialling = reduced_form(moments)
        kappa = kappa_of(method, form)
        coef = k_class(form, kappa)[0]
    residual = partialling.variables @ np.append(-coef, 1)  # the residual, as a combination of all columns
    covariates = slice(columns.width - columns.covariates.width, None)
    covariate_coef, intercept = _against_baselines(-residual[covariates], partialling.mean @ residual, columns)
    return IVFit(
        columns=columns,
        rows=moments.rows,
        form=form,
        scores=None if data is None else score_covariance(data, columns, form, partialling, coef),
        kappa=kappa,
        coef=coef,
        covariate_coef=covariate_coef,
        covariate_mean=partialling.mean[covariates],
        intercept=intercept,
    )


def _against_baselines(coef: Floats, intercept: float, columns: Columns) -> tuple[Floats, float]:
    """The same fit, with a coefficient of 0 for the first level of each categorical covariate."""
    coef = coef.copy()
    for levels, terms in zip(columns.covariates.levels, columns.covariates.slices, strict=True):
        if levels:
            intercept += coef[terms.start]
            coef[terms] -= coef[terms.start]
    return coef, float(intercept)

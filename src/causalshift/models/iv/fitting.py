"""An instrumental-variable fit, as a pure function from moments, and perhaps rows, to a frozen record."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from causalshift.base.arrays import Floats
from causalshift.base.errors import InputError
from causalshift.base.labels import Label
from causalshift.base.saved import Mark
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
    # None if all errors are taken to have one variance
    scores: Annotated[ScoreCovariance | None, "t=coef, z=form.instruments"]
    kappa: float
    coef: Annotated[Floats, "treatments", Mark.FINITE]
    covariate_coef: Annotated[Floats, "columns.covariates.width", Mark.FINITE]
    covariate_mean: Annotated[Floats, "columns.covariates.width", Mark.FINITE]
    intercept: Annotated[float, Mark.FINITE]

    @property
    def freedom(self) -> Floats:
        """The degrees of freedom (p,) of each effect's Wald statistic."""
        scores = self.scores
        if scores is not None and scores.small_sample is not None:
            return scores.small_sample.freedom
        clusters = None if scores is None else scores.clusters
        return np.full(len(self.coef), clusters - 1 if clusters else self._residual_freedom)

    @property
    def standard_errors(self) -> Floats:
        """Those of the effects (p,)."""
        scores, rows, inverse = self.scores, self.form.rows, k_class(self.form, self.kappa)[1]
        if scores is None:
            return np.sqrt(np.diag(inverse) * sum(residual_sums(self.form, self.coef)) / self._residual_freedom)
        if scores.small_sample is not None:
            return np.sqrt(scores.small_sample.variances)
        influence, clusters = self.form.effects[:, :-1] @ inverse, scores.clusters or rows  # HC1 or CR1
        factor = clusters / (clusters - 1) * (rows - 1) / self._residual_freedom
        return np.sqrt(factor * np.diag(influence.T @ scores.products[-1, :, -1] @ influence))

    @property
    def overidentification(self) -> Overidentification | None:
        """Basmann's test or, with robust errors, Hansen's J after one reweighting."""
        form, freedom = self.form, self.form.instruments - self.form.treatments
        if not freedom:
            return None
        if self.scores is None:
            explained, unexplained = residual_sums(form, self.coef)
            return Overidentification.of(form.freedom * explained / unexplained, freedom)
        variance, first_stage = self.scores.products[-1, :, -1], form.effects[:, :-1]
        first_stage = first_stage / np.linalg.norm(first_stage, axis=0)
        total, weighted = form.effects @ np.append(-self.coef, 1), solved(variance, first_stage)
        left = total - first_stage @ solved(weighted.T @ first_stage, total @ weighted)
        return Overidentification.of(self.scores.as_chi_squared(quadratic_form(variance, left), freedom), freedom)

    @property
    def _residual_freedom(self) -> int:
        return self.form.rows - self.form.controls - self.form.treatments

    @property
    def treatments(self) -> int:
        """The number of effects."""
        return len(treatment_terms(self.columns))

    def is_sound(self) -> bool:
        """Whether the reduced form determines the effects."""
        return bool(np.isfinite(k_class(self.form, self.kappa)[0]).all())


def fit_iv(moments: Moments, method: str, data: Dataset | Partitions | None, *, robust: bool) -> IVFit:
    """The fit from `moments`. Their rows are `data`, which `robust` errors need."""
    columns = moments.columns
    if not columns.instruments.width:
        raise InputError("IVRegression needs instruments=: variables that move X, and reach y only through X.")
    if columns.responses.width > 1:
        raise InputError("IVRegression takes one response. Fit one model for each.")
    with blas_for(columns.width):
        form, partialling = reduced_form(moments, data)
        kappa = kappa_of(method, form)
        coef, inverse = k_class(form, kappa)
    scores = None
    if robust and data is not None:
        scores = score_covariance(data, columns, form, partialling, coef, form.effects[:, :-1] @ inverse)
    residual = partialling.variables @ np.append(-coef, 1)  # the residual, as a combination of all columns
    covariates = slice(columns.width - columns.covariates.width, None)
    return IVFit(
        columns=columns,
        rows=moments.rows,
        form=form,
        scores=scores,
        kappa=kappa,
        coef=coef,
        covariate_coef=0 - residual[covariates],
        covariate_mean=partialling.mean[covariates],
        intercept=float(partialling.mean @ residual),
    )

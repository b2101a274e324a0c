"""Distributional instrumental variables."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd

from causalshift.data.arrays import Floats
from causalshift.data.dataset import Dataset, check_indexes, check_length, prepare
from causalshift.data.errors import InputError
from causalshift.data.inputs import to_matrix
from causalshift.data.matrix import Indicators, Matrix
from causalshift.data.schema import Schema
from causalshift.neural.div_record import InstrumentFit
from causalshift.neural.ensemble import Ensemble
from causalshift.neural.model import NeuralModel
from causalshift.probabilistic.distributions import Distribution


class DIV(NeuralModel[InstrumentFit]):
    """Distributional IV (Holovchak, Saengkyongam, Meinshausen and Shen, arXiv:2502.07641).

    Trains X̂ = g(Z, W, ε_X, ε_H) and Ŷ = f(X̂, W, ε_Y, ε_H) on the energy score of (X, y). Every prediction
    describes y under the intervention do(X = x), and not y among the rows where X happens to be x.

    Parameters
    ----------
    random_state, members, width, steps, learning_rate, verbose
        As in `Engression`. Members that reproduce the data clearly worse than the best are dropped.
    """

    __metadata_request__fit = {"environment": False, "instruments": True, "covariates": True}  # noqa: RUF012

    def __init__(
        self,
        random_state: Any = None,
        members: int = 4,
        width: int = 32,
        steps: int | None = None,
        learning_rate: float = 0.015,
        verbose: bool | None = None,
    ) -> None:
        self.random_state = random_state
        self.members = members
        self.width = width
        self.steps = steps
        self.learning_rate = learning_rate
        self.verbose = verbose

    def fit(
        self,
        X: Any,
        y: Any,
        *,
        instruments: Any = None,
        covariates: Any = None,
        environment: Any = None,
        sample_weight: Any = None,
    ) -> Self:
        """Fit to treatments X (n, p) and y (n,) or (n, k).

        Instruments and covariates may be numeric or categorical. `environment` is recorded, and has no effect.
        """
        if instruments is None:
            raise InputError("DIV needs instruments=: variables that move X and reach y only through X.")
        check_indexes(X=X, y=y, instruments=instruments, covariates=covariates)
        data = prepare(X, y, environment, sample_weight)
        rows = len(data) if sample_weight is None else len(sample_weight)
        outside, schema = _checked(instruments, "instruments", rows)[0], Schema()
        if covariates is not None:
            given, schema = _checked(covariates, "covariates", rows)
            outside = outside.beside(given)
        outside = replace(outside, length=len(data), index=data.X.index)
        return self._fit(replace(data, anchors=outside, columns=replace(data.columns, anchors=schema)))

    def _fit(self, data: Dataset) -> Self:
        """`data.anchors` holds the instruments and then the covariates, and its schema names the covariates."""
        from causalshift.neural.div_fit import fit_div

        effort, covariates = self._effort(data), data.columns.anchors
        data = replace(
            data, X=_treatments(data.X, data.columns.features), columns=replace(data.columns, anchors=Schema())
        )
        self._record = fit_div(data, covariates, effort)
        return self

    def _law(self, ensemble: Ensemble, X: Any, covariates: Any) -> Distribution:
        from causalshift.neural.sampling import Generated

        fit = self._fitted
        design = _treatments(self._checked_design(X), fit.columns.features)
        if covariates is None:
            return Generated(ensemble, design, fit.columns.flat, fit.pool)
        if not fit.covariates.width:
            raise InputError("This model was fitted without covariates. Leave them out, or fit again with them.")
        check_indexes(X=X, covariates=covariates)
        return Generated(
            ensemble,
            design.beside(_checked(covariates, "covariates", design.length, fit.covariates)[0]),
            fit.columns.flat,
        )

    def predict_distribution(self, X: Any, covariates: Any = None) -> Distribution:
        """The law of y under do(X = x): given `covariates`, or else over those of the training rows."""
        return self._law(self._fitted.ensemble, X, covariates)

    def quantile_effect(self, x1: Any, x0: Any, q: Any = 0.5, covariates: Any = None) -> Floats:
        """The q-quantile of y under do(X = x1), less that under do(X = x0).

        x1 and x0 are rows as for `predict`. If each is one value or one row, the rows' axis is left out.
        """
        single = np.ndim(x1) < 2 and np.ndim(x0) < 2

        def quantiles(x: Any) -> Floats:
            if np.ndim(x) < 2:
                rows = 1 if covariates is None else len(covariates)
                x = pd.DataFrame([np.atleast_1d(np.asarray(x, dtype=object)).tolist()] * rows)
                self.columns_.features.check_count("x", x.shape[1])
                x.columns = pd.Index(self.columns_.features.names)
                x.index = covariates.index if isinstance(covariates, pd.Series | pd.DataFrame) else x.index
            return self.predict_quantiles(x, q, covariates=covariates)

        effect = quantiles(x1) - quantiles(x0)
        return effect[0] if single and covariates is None else effect

    def member_spread(self, X: Any, covariates: Any = None) -> Floats:
        """The standard deviation of the interventional mean over the members; NaN if only one was kept.

        It shows where the data leave the answer open. It is no standard error: all members saw the same data.
        """
        ensemble = self._fitted.ensemble
        means = np.array(
            [self._law(replace(ensemble, members=one[None]), X, covariates).mean for one in ensemble.members]
        )
        return means.std(axis=0, ddof=1) if len(means) > 1 else np.full_like(means[0], np.nan)

    @property
    def mismatch_(self) -> float:
        """How far the generated (X, y) are from the observed: 0 for not at all, and at most 2."""
        return self._fitted.mismatch

    @property
    def mismatch_tolerance_(self) -> float:
        """The mismatch past which `fit` raises."""
        return self._fitted.tolerance

    @property
    def covariates_(self) -> Schema:
        return self._fitted.covariates


def _checked(values: Any, role: str, rows: int, known: Schema | None = None) -> tuple[Matrix, Schema]:
    matrix, schema = to_matrix(values, role, known)
    check_length(role, matrix.length, rows)
    matrix.check_finite(schema.term_names)
    return matrix, schema


def _treatments(matrix: Matrix, schema: Schema) -> Matrix:
    """A treatment with two categories becomes one 0/1 column."""
    for name, levels in zip(schema.names, schema.levels, strict=True):
        if levels and len(levels) > 2:
            raise InputError(
                f"The treatment {name!r} has {len(levels)} categories. DIV takes numbers or two categories."
            )
    return replace(matrix, parts=tuple(part.codes if isinstance(part, Indicators) else part for part in matrix.parts))

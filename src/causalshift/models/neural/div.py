"""Distributional instrumental variables."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from causalshift.base.arrays import Floats
from causalshift.base.errors import InputError
from causalshift.data.dataset import Dataset, covariate_rows
from causalshift.data.matrix import Indicators, Matrix
from causalshift.data.protocols import Fact, Outcome
from causalshift.data.schema import Schema
from causalshift.models.neural.bands import band
from causalshift.models.neural.model import NeuralRegressor
from causalshift.models.neural.network import Singles
from causalshift.models.neural.records import InstrumentFit
from causalshift.models.neural.scaling import Scaling
from causalshift.outcomes.distributions.base import Distribution, check_level
from causalshift.outcomes.distributions.sampled import TwoValued
from causalshift.outcomes.yes_no import NUMBER_OR_YES_NO, coding_facts, with_yes_last

if TYPE_CHECKING:
    from causalshift.models.neural.sampling import Generated


class DIV(NeuralRegressor[InstrumentFit]):
    """Distributional IV (Holovchak, Saengkyongam, Meinshausen and Shen, arXiv:2502.07641).

    Trains X̂ = g(Z, W, ε_X, ε_H) and Ŷ = f(X̂, W, ε_Y, ε_H) on the energy score of (X, y), for instruments Z and
    covariates W. Every prediction describes y under the intervention do(X = x), and not y among the rows where X
    happens to be x. Where a control function applies, it gives each treatment's mean effect, and the networks the rest.
    Effects are averages over all rows. With a two-valued treatment the data show them only for the rows whose treatment
    the instruments change, and `mean_band` allows for the others to differ.

    Parameters
    ----------
    random_state : int, optional
        The same seed gives the same fit on the same machine.
    members : int
        Pairs of generators to train. The best two are kept, and any others that reproduce the data about as well.
    width : int
        Units in each of the trunk's two layers.
    steps : int, optional
        The most mini-batch steps; by default they grow with the root of the number of rows.
    learning_rate : float
        Adam's largest step size.
    verbose : bool, optional
        Whether to show a progress bar; by default, in terminals and notebooks.

    Attributes
    ----------
    mismatch_ : float
        How far the generated (X, y) are from the observed, in standard deviations, for the worst member kept.
    mismatch_tolerance_ : float
        `fit` raises if every member's mismatch is past this.
    covariates_ : Schema
        The names and categories of the covariates.

    Examples
    --------
    >>> from causalshift import DIV
    >>> from causalshift.datasets import make_instrumental_system
    >>> X, y, Z = make_instrumental_system("linear").sample(2000, random_state=0)
    >>> model = DIV(random_state=0).fit(X, y, instruments=Z)
    >>> model.quantile_effect(1, 0, [0.25, 0.75]).shape
    (2,)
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
        """Fit the joint distribution of the treatments and the response, given the instruments and covariates.

        Parameters
        ----------
        X : array or frame of shape (n, p)
            The treatments. Each is numeric or has two categories.
        y : array or frame of shape (n,) or (n, k)
            One column with two values, such as 0 and 1, is binary: its draws are those values.
            Two labels, such as yes and no, become 1 and 0.
        instruments : array or frame of shape (n,) or (n, q)
            Numeric or categorical variables that move X, and reach y only through X.
        covariates : array or frame of shape (n,) or (n, r), optional
            Numeric or categorical variables to adjust for.
        environment : array or series of shape (n,), optional
            It is recorded, and has no effect on the fit.
        sample_weight : array of shape (n,), optional

        Returns
        -------
        self

        Raises
        ------
        InputError
            If the instruments move a treatment too weakly. `IVRegression` can still bound a linear effect.
        ConvergenceError
            If no member reproduces the observed data.
        """
        return self._fit_inputs(
            X, y, instruments=instruments, covariates=covariates, environment=environment, sample_weight=sample_weight
        )

    def fit_dataset(self, data: Dataset) -> Self:
        """Fit to rows that are already checked and that have instruments, and return the estimator."""
        if data.instruments is None:
            raise InputError("DIV needs instruments=: variables that move X and reach y only through X.")
        from causalshift.models.neural.div_fit import fit_div

        data = with_yes_last(data)
        settings = self._training_settings(data)
        self._record = fit_div(replace(data, X=_treatments(data.X, data.columns.features)), settings)
        return self

    def predict_distribution(self, X: Any, covariates: Any = None) -> Distribution:
        """Predict the distribution of y under do(X = x) for each row.

        Parameters
        ----------
        X : array or frame of shape (n, p)
            The values that the treatments are set to.
        covariates : array or frame of shape (n,) or (n, r), optional
            The covariates of each row. By default, draws are pooled over their distribution in training.

        Returns
        -------
        Distribution
            One for each of the n rows.
        """
        generated, ensemble = self._generated(self._standardised(X), X, covariates), self._fitted.ensemble
        if not ensemble.binary:
            return generated
        return TwoValued(generated.mean.ravel(), *self._two_values(), flat=self.columns_.flat)

    def mean_band(self, X: Any, level: float = 0.9, covariates: Any = None, baseline: Any = None) -> Floats:
        """Bound the mean of y under do(X = x), at each row by itself.

        `predict_interval` holds a single value of y; this band holds their mean, and narrows with more training rows.

        Parameters
        ----------
        X, covariates
            As for `predict_distribution`.
        level : float
            The probability that the band holds the true mean, strictly between 0 and 1.
        baseline : one row of shape (p,), or one value, optional
            With it, the band is for the effect: the mean at X less the mean at the baseline.

        Returns
        -------
        ndarray of shape (n, 2), or (n, k, 2) if y was 2-D
            The lower and upper ends.
        """
        fit, treatments = self._fitted, self._standardised(X)
        if not fit.resampled:
            raise InputError("This model was saved by version 0.1.0, which kept nothing to make bands from. Fit again.")
        needs_members = (
            fit.errors is None or treatments.shape[1] < fit.ensemble.network.inputs or treatments.shape[1] > 1
        )
        if needs_members and len(fit.ensemble.members) < 2:
            raise InputError("These bands come from how the members differ, and only one was kept. Raise members.")
        means, errors = self._means_and_errors(treatments, X, covariates)
        if baseline is not None:
            rows = self._as_rows(baseline, covariates)
            base_means, base_errors = self._means_and_errors(self._standardised(rows), rows, covariates)
            means, errors = means - base_means, errors - base_errors
        ends = band(means, errors, check_level(level))
        if fit.ensemble.binary and baseline is None:
            ends = ends.clip(*self._two_values())
        return ends[:, 0] if self.columns_.flat else ends

    def quantile_effect(self, x1: Any, x0: Any, q: Any = 0.5, covariates: Any = None) -> Floats:
        """Estimate the q-quantile of y under do(X = x1), less that under do(X = x0).

        Parameters
        ----------
        x1, x0 : array or frame of shape (n, p), or one row of shape (p,), or one value
            The two treatments to compare.
        q : float or sequence of float
            Levels strictly between 0 and 1.
        covariates : array or frame of shape (n,) or (n, r), optional
            As for `predict_distribution`. A single row of treatments is used for each of their rows.

        Returns
        -------
        ndarray of shape (n, len(q))
            The last axis is left out for a single q, and the first for single rows without covariates.
        """
        first = self.predict_quantiles(self._as_rows(x1, covariates), q, covariates=covariates)
        second = self.predict_quantiles(self._as_rows(x0, covariates), q, covariates=covariates)
        single = np.ndim(x1) < 2 and np.ndim(x0) < 2 and covariates is None
        return (first - second)[0] if single else first - second

    def member_spread(self, X: Any, covariates: Any = None) -> Floats:
        """Measure how much the members disagree on the interventional mean.

        A control function's part in the mean is common to them all, so for the whole uncertainty use `mean_band`.

        Parameters
        ----------
        X, covariates
            As for `predict_distribution`.

        Returns
        -------
        ndarray of shape (n,), or (n, k) if y was 2-D
            The standard deviation over the members, or NaN if only one was kept.
        """
        means = self._generated(self._standardised(X), X, covariates).member_means()
        spread = means.std(axis=-1, ddof=1) if means.shape[-1] > 1 else np.full(means.shape[:2], np.nan)
        return spread[:, 0] if self.columns_.flat else spread

    @property
    def outcome_(self) -> Outcome:
        """The kind of response: numbers, or two labels that count as 0 and 1."""
        return NUMBER_OR_YES_NO

    @property
    def mismatch_(self) -> float:
        """How far the generated (X, y) are from the observed, in standard deviations, for the worst member kept."""
        return self._fitted.mismatch

    @property
    def mismatch_tolerance_(self) -> float:
        """`fit` raises if every member's mismatch is past this."""
        return self._fitted.mismatch_tolerance

    @property
    def covariates_(self) -> Schema:
        """The names and categories of the training covariates, which are none if `fit` had none."""
        return self.columns_.covariates

    def _standardised(self, X: Any) -> Singles:
        """The treatments as the networks take them."""
        return self._fitted.ensemble.inputs.apply(_treatments(self._checked_design(X), self.columns_.features))

    def _generated(self, treatments: Singles, X: Any, covariates: Any) -> "Generated":
        """What the members draw at the standardised treatments of X."""
        from causalshift.models.neural.sampling import Generated

        fit, flat = self._fitted, self.columns_.flat
        if covariates is None:
            pool = fit.covariate_sample
            return Generated(fit.ensemble, treatments, flat=flat, pooled_over=pool, draws=fit.pooled_draws)
        inputs, count = fit.ensemble.inputs, treatments.shape[1]
        given = covariate_rows(self.columns_, X, covariates, len(treatments))
        given_inputs = Scaling(inputs.center[count:], inputs.scale[count:]).apply(given)
        return Generated(fit.ensemble, np.hstack([treatments, given_inputs]), flat=flat)

    def _means_and_errors(self, treatments: Singles, X: Any, covariates: Any) -> tuple[Floats, Floats]:
        """Each member's mean (n, k, members), and the control function's independent errors (n, k, count)."""
        fit, means = self._fitted, self._generated(treatments, X, covariates).member_means()
        if fit.errors is None:
            return means, np.zeros((*means.shape[:2], 0))
        return means, fit.errors.at(treatments) * fit.ensemble.outputs.scale[:, None]

    def _two_values(self) -> tuple[float, float]:
        """The lower and the higher value of a binary response."""
        outputs = self._fitted.ensemble.outputs
        return float(outputs.center[0]), float(outputs.center[0] + outputs.scale[0])

    def _as_rows(self, x: Any, covariates: Any) -> Any:
        """A table of treatments as it is; one value or one row as a frame, repeated for each row of covariates."""
        if np.ndim(x) >= 2:
            return x
        row = np.atleast_1d(np.asarray(x, dtype=object)).tolist()
        self.columns_.features.check_count("x", len(row))
        count = 1 if covariates is None else len(covariates)
        index = covariates.index if isinstance(covariates, pd.Series | pd.DataFrame) else None
        return pd.DataFrame([row] * count, index, list(self.columns_.features.names))

    def _facts(self) -> dict[str, Fact]:
        facts = coding_facts(self.columns_)
        if self._fitted.compliers is not None:
            meaning = (
                "about the share of rows whose treatment the instruments change. The effect is the average over all "
                "rows; for the others it is carried over from these, and the band allows for them to differ"
            )
            facts["compliers"] = Fact(round(self._fitted.compliers, 2), meaning)
        return facts | {
            "control_function": Fact(self._fitted.errors is not None, "whether one gave the mean effects"),
            "mismatch": Fact(self.mismatch_, "between generated and observed data, in the worst member kept"),
            "mismatch_tolerance": Fact(self.mismatch_tolerance_, "the most that is accepted of the best member"),
        }

    def feature_scales(self) -> Floats | None:
        """Return the training mean and standard deviation (2, p) of the treatments; half the range of a binary one."""
        inputs, features = self._fitted.ensemble.inputs, self.columns_.features
        treatment_of_term = [features.names.index(name) for name, _ in features.terms]
        return np.array([inputs.center, inputs.scale])[:, treatment_of_term]


def _treatments(matrix: Matrix, schema: Schema) -> Matrix:
    """X with one column for each treatment: one with two categories becomes 0/1, and one with more is refused."""
    for name, levels in zip(schema.names, schema.levels, strict=True):
        if levels and len(levels) > 2:
            raise InputError(
                f"The treatment {name!r} has {len(levels)} categories. DIV takes numbers or two categories."
            )
    return replace(matrix, parts=tuple(part.codes if isinstance(part, Indicators) else part for part in matrix.parts))

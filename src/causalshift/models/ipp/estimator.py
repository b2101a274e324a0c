"""Invariant probabilistic prediction with a linear Gaussian model."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any, Self

import numpy as np

from causalshift.base.arrays import EPSILON, Floats, Mask
from causalshift.base.errors import InputError, suggest
from causalshift.base.settings import check_choice, check_count, check_number, check_tunable
from causalshift.data.dataset import Dataset
from causalshift.data.equation import Equation
from causalshift.data.partitions import Partitions, prepare_parts
from causalshift.data.protocols import Summary
from causalshift.models.ipp.fitting import LocationScaleFit, fit_auto, fit_path
from causalshift.models.ipp.invariant_model import InvariantModel, PathPoint
from causalshift.models.ipp.problem import Problem, build_problem
from causalshift.models.linear.model import LinearModel
from causalshift.models.linear.moments import Moments
from causalshift.outcomes.distributions.base import Gaussian
from causalshift.outcomes.distributions.model import OWN_INTERVALS, Probabilistic
from causalshift.outcomes.distributions.scores import RULES

_RARE_LEVEL = 30  # rows below which a category would get a spread near 0


class IPP(InvariantModel[LocationScaleFit, Problem], Probabilistic, LinearModel[LocationScaleFit]):
    """Invariant probabilistic prediction (Henzi, Shen, Law and Bühlmann, arXiv:2309.10083).

    Fits y ~ N(β₀ + βᵀx, σ²) with log σ = η₀ + ηᵀx by minimising meanₑ Rₑ + λ·varₑ Rₑ, where Rₑ is the mean
    score in environment e. X may also be a Dask array or frame, whose rows then stay on their workers.

    Parameters
    ----------
    penalty : "auto" or float
        λ. "auto" takes the smallest at which Welch's test no longer rejects equal risks at 5%, and
        chooses by held-out environments where it rejects at all of them.
    scoring_rule : "log", "crps" or "scrps"
        The score whose mean is the risk.
    fit_intercept : bool
        False fixes both β₀ and η₀ at 0.
    alpha : float
        Adds α/2 times the squared length of the standardised β and η.
    scale_features : column names or positions, optional
        The columns that drive σ; by default all, but for categorical ones with a level of under 30 rows.
        An empty list gives a constant σ.
    restarts : "auto" or int
        Random starts in search of a lower minimum. "auto" uses them where the curvature leaves doubt.

    Attributes
    ----------
    coef_ : ndarray of shape (p,)
        β. `coef_names_` names the p.
    intercept_ : float
        β₀.
    scale_coef_ : ndarray of shape (p,)
        η.
    scale_intercept_ : float
        η₀.
    penalty_ : float
        The λ in use.
    risks_ : Series
        Rₑ, by environment.
    objective_ : float
        The objective at the fit, without the term in α.
    p_value_ : float
        Of Welch's test of equal risks.
    held_out_ : HeldOutRisks or None
        The risks that "auto" chose by, if it had to hold environments out.

    Examples
    --------
    >>> from causalshift import IPP
    >>> from causalshift.datasets import make_location_scale_system
    >>> X, y, environment = make_location_scale_system(0).sample(500, random_state=1)
    >>> model = IPP().fit(X, y, environment=environment)
    >>> model.predict_interval(X[:3], level=0.9).shape
    (3, 2)
    """

    def __init__(
        self,
        penalty: float | str = "auto",
        scoring_rule: str = "log",
        fit_intercept: bool = True,
        alpha: float = 0.0,
        scale_features: Sequence[str | int] | None = None,
        restarts: int | str = "auto",
    ) -> None:
        self.penalty = penalty
        self.scoring_rule = scoring_rule
        self.fit_intercept = fit_intercept
        self.alpha = alpha
        self.scale_features = scale_features
        self.restarts = restarts

    def fit_partitions(self, parts: Partitions) -> Self:
        """Fit to Dask partitions that stay on their workers, and return the estimator."""
        penalty = check_tunable("penalty", self.penalty)
        return self._fit_prepared(self._prepare(parts), penalty)

    def predict_distribution(self, X: Any) -> Gaussian:
        """Predict the normal distribution of y for each row.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n, p)
            A frame's columns are matched by name, and any others are ignored.

        Returns
        -------
        Gaussian
            One distribution for each of the n rows.
        """
        fit = self._fitted
        coef = np.column_stack([fit.coef, fit.scale_coef])
        intercept = np.append(fit.intercept, fit.scale_intercept)
        mean, log_scale = self._affine(X, coef, intercept).T
        std = np.exp(np.clip(log_scale, -301, 301))
        unusable = (np.abs(log_scale) > 300) | (std <= 2 * EPSILON * np.abs(mean))
        if unusable.any():
            raise InputError(
                f"Row {int(unusable.argmax())} (counting from 0) lies so far outside the training data that its "
                "predicted spread is 0 or infinite. Check its units, or fit with fewer scale_features."
            )
        return Gaussian(self._like_y(mean[:, None]), self._like_y(std[:, None]))

    def path_grid(self) -> Floats:
        """Return values of λ that span the useful range, from the pooled fit on."""
        return np.array([0.0, 1, 3, 10, 30, 70])

    def summary(self) -> Summary:
        """Return the fit in words and numbers, with the coefficients of the mean and of the log scale."""
        summary = super().summary()
        details = dict(summary.details)
        details["scale_coef"] = dict(zip(self.coef_names_, self.scale_coef_.tolist(), strict=True))
        details["scale_intercept"] = self.scale_intercept_
        details["risks"] = details.pop("risks")  # the longest entry goes last
        return replace(summary, intervals=OWN_INTERVALS, details=details)

    def _equation(self) -> Equation:
        return replace(super()._equation(), beside={"log scale": np.append(self.scale_intercept_, self.scale_coef_)})

    @property
    def scale_coef_(self) -> Floats:
        """The slopes η (p,) of the log of the standard deviation."""
        return self._fitted.scale_coef

    @property
    def scale_intercept_(self) -> float:
        """The intercept η₀ of the log of the standard deviation."""
        return self._fitted.scale_intercept

    def _prepare_inputs(self, X: Any, y: Any, **others: Any) -> Problem:
        return self._prepare(prepare_parts(X, y, outcome=self.outcome_, **others))

    def _prepare(self, data: Dataset | Partitions) -> Problem:
        check_choice("scoring_rule", self.scoring_rule, RULES)
        return build_problem(
            data,
            rule=self.scoring_rule,
            ridge=check_number("alpha", self.alpha),
            in_scale=partial(_scale_columns, wanted=self.scale_features),
            intercept=bool(self.fit_intercept),
        )

    def _restarts(self) -> int | None:
        return None if self.restarts == "auto" else check_count("restarts", self.restarts, 0)

    def _fit_at(self, training: Problem, penalty: float) -> LocationScaleFit:
        return fit_path(training, [penalty], self._restarts())[0]

    def _fit_auto(self, training: Problem) -> LocationScaleFit:
        return fit_auto(training, self._restarts())

    def _fit_path(self, training: Problem, rising: Sequence[float]) -> list[PathPoint[LocationScaleFit]]:
        return [PathPoint(fit, fit.coef, fit.intercept) for fit in fit_path(training, rising, self._restarts())]


def _scale_columns(moments: Moments, wanted: Sequence[str | int] | None) -> Mask:
    """Mark the numeric columns (p,) that drive the scale, given the `scale_features` setting."""
    features = moments.columns.features
    if wanted is None:
        sums = (moments.counts @ moments.means)[: features.width]  # for a category, its number of rows
        terms = zip(features.terms, sums, strict=True)
        rare = {name for (name, level), count in terms if level is not None and count < _RARE_LEVEL}
        wanted = [name for name in features.names if name not in rare]
    elif isinstance(wanted, str):
        wanted = [wanted]
    names, known = set(), set(features.names)
    for item in wanted:
        if isinstance(item, Integral) and not isinstance(item, bool) and 0 <= int(item) < len(features.names):
            item = features.names[int(item)]
        if item not in known:
            raise InputError(f"scale_features names {item!r}, which is no column of X. {suggest(item, features.names)}")
        names.add(item)
    return np.array([name in names for name, _ in features.terms])

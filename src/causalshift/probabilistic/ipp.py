"""Invariant probabilistic prediction with a linear Gaussian model."""

from collections.abc import Sequence
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np

from causalshift.data.arrays import EPSILON, Floats, Mask
from causalshift.data.dataset import Dataset
from causalshift.data.errors import InputError, suggest
from causalshift.data.partitions import Partitions
from causalshift.data.settings import check_choice, check_count, check_number
from causalshift.linear.model import LinearModel
from causalshift.linear.moments import Moments
from causalshift.probabilistic.distributions import Gaussian
from causalshift.probabilistic.fitting import LocationScaleFit, fit_auto, fit_path
from causalshift.probabilistic.invariant_model import InvariantModel
from causalshift.probabilistic.model import Probabilistic
from causalshift.probabilistic.problem import Problem, build_problem
from causalshift.probabilistic.scores import RULES

_RARE_LEVEL = 30


class IPP(InvariantModel[LocationScaleFit], Probabilistic, LinearModel[LocationScaleFit]):  # type: ignore[misc]
    """Invariant probabilistic prediction (Henzi, Shen, Law and Bühlmann, arXiv:2309.10083).

    Fits y ~ N(β₀ + βᵀx, σ²) with log σ = η₀ + ηᵀx by minimising meanₑ Rₑ + λ·varₑ Rₑ, where Rₑ is the mean
    score in environment e.

    Parameters
    ----------
    penalty : "auto" or a number
        λ. "auto" takes the smallest at which Welch's test no longer rejects equal risks at 5%, and
        chooses by held-out environments where it rejects at all of them.
    scoring_rule : "log", "crps" or "scrps"
    fit_intercept : bool
        False fixes both β₀ and η₀ at 0.
    alpha : float
        Adds α/2 times the squared length of the standardised β and η.
    scale_features : column names or positions, optional
        The columns that drive σ; by default all, but for categorical ones with a level of under 30 rows.
        An empty list gives a constant σ.
    restarts : "auto" or a whole number
        Random starts in search of a lower minimum. "auto" uses them where the curvature leaves doubt.
    """

    _reads_parts = True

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

    def _restarts(self) -> int | None:
        return None if self.restarts == "auto" else check_count("restarts", self.restarts, 0)

    def _prepare(self, data: Dataset | Partitions) -> Problem:
        check_choice("scoring_rule", self.scoring_rule, RULES)
        in_scale = partial(_chosen, wanted=self.scale_features)
        ridge = check_number("alpha", self.alpha)
        return build_problem(data, self.scoring_rule, ridge, in_scale, intercept=bool(self.fit_intercept))

    def _along(self, training: Problem, rising: list[float]) -> list[LocationScaleFit]:
        return fit_path(training, rising, self._restarts())

    def _auto(self, training: Problem) -> LocationScaleFit:
        return fit_auto(training, self._restarts())

    @property
    def scale_coef_(self) -> Floats:
        """η, (p,)."""
        return self._fitted.scale_coef

    @property
    def scale_intercept_(self) -> float:
        return self._fitted.scale_intercept

    def predict_distribution(self, X: Any) -> Gaussian:
        fit = self._fitted
        coef, intercept = np.column_stack([fit.coef, fit.scale_coef]), np.append(fit.intercept, fit.scale_intercept)
        mean, log_scale = self._affine(X, coef, intercept).T
        std = np.exp(np.clip(log_scale, -301, 301))
        unusable = (np.abs(log_scale) > 300) | (std <= 2 * EPSILON * np.abs(mean))
        if unusable.any():
            raise InputError(
                f"Row {int(unusable.argmax())} (counting from 0) lies so far outside the training data that its "
                "predicted spread is 0 or infinite. Check its units, or fit with fewer scale_features."
            )
        return Gaussian(self._like_y(mean[:, None]), self._like_y(std[:, None]))


def _chosen(moments: Moments, wanted: Sequence[str | int] | None) -> Mask:
    features = moments.columns.features
    if wanted is None:  # a level with a handful of rows would get a spread of 0
        rows = zip(features.terms, moments.counts @ moments.means, strict=False)
        rare = {name for (name, level), count in rows if level is not None and count < _RARE_LEVEL}
        wanted = [name for name in features.names if name not in rare]
    names, known = set(), set(features.names)
    for item in [wanted] if isinstance(wanted, str) else wanted:
        if isinstance(item, Integral) and not isinstance(item, bool) and 0 <= int(item) < len(features.names):
            item = features.names[int(item)]
        if item not in known:
            raise InputError(f"scale_features names {item!r}, which is no column of X. {suggest(item, features.names)}")
        names.add(item)
    return np.array([name in names for name, _ in features.terms])

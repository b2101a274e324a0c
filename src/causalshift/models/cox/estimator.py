"""Cox regression with the anchor penalty, as a scikit-learn estimator."""

from typing import Any, Self

import numpy as np
import pandas as pd

from causalshift.base.arrays import Floats
from causalshift.base.settings import check_choice, check_tunable
from causalshift.data.dataset import Dataset
from causalshift.data.equation import EXACT
from causalshift.data.partitions import Whole
from causalshift.models.cox.fitting import fit_cox
from causalshift.models.glm.estimators import AnchorGlm, check_gamma
from causalshift.models.glm.fitting import GlmFit, Unsaved, fit_glm
from causalshift.models.glm.solver import NewtonSolver
from causalshift.models.linear.statistics import statistics_of
from causalshift.outcomes.survival_model import SurvivalModel, baseline_of

# In years, months or days, since the unit of time is not known.
_USUAL_HORIZONS = np.array([1, 2, 3, 5, 6, 10, 12, 24, 30, 36, 60, 90, 120, 180, 365, 730, 1095, 1825, 3650])
_MOST_SHOWN = 8


class AnchorCox(SurvivalModel[GlmFit], AnchorGlm):
    """Fit Cox's proportional hazards model so that it withstands shifts between environments.

    At γ = 1 it is Cox regression. At any other γ it minimises the objective of `AnchorPoisson`, for the events as
    counts whose exposure is that fit's baseline cumulative hazard. Times may be censored on the right; competing risks
    and late entry are not handled. X may have gaps and new categories.

    Parameters
    ----------
    gamma : "auto" or a finite number, at least 0
        As in `AnchorClassifier`.
    alpha : "auto" or a number, at least 0
        The ridge on the coefficients of the standardised columns. "auto" maximises the marginal likelihood.
    ties : "efron" or "breslow"
        How tied event times are treated. Efron's method is the more accurate, and the default of R and lifelines.

    Attributes
    ----------
    coef_ : ndarray of shape (p,)
        The log hazard ratios, in the units of X. `coef_names_` names them.
    intercept_ : float
        What makes exp(X @ coef_ + intercept_) the hazard relative to `baseline_hazard_`.
    baseline_hazard_ : Series
        The cumulative hazard of an average training row, by time. It is linear between those times.
    gamma_, alpha_, held_out_
        As in `AnchorClassifier`.

    Examples
    --------
    >>> model = AnchorCox().fit(X, days, event=died, environment=hospital)
    >>> model.predict_risk(X_new, [365, 730])
    """

    def __init__(self, gamma: float | str = "auto", alpha: float | str = "auto", ties: str = "efron") -> None:
        super().__init__(gamma, alpha)
        self.ties = ties

    def fit(
        self,
        X: Any,
        y: Any,
        *,
        event: Any = None,
        environment: Any = None,
        sample_weight: Any = None,
        anchors: Any = None,
    ) -> Self:
        """Fit the model to rows with environments, anchors, or both.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n, p)
        y : array or series of shape (n,)
            The time to the event or to censoring. scikit-survival's structured array stands for `event` too.
        event : array or series of shape (n,)
            1 or True where the time ended in the event, and 0 or False where it was censored.
        environment : labels of shape (n,), optional
        sample_weight : array of shape (n,), optional
        anchors : array or frame of shape (n, q), optional
            Numeric or categorical variables along which shifts are expected.

        Returns
        -------
        self
        """
        others = {"environment": environment, "sample_weight": sample_weight, "anchors": anchors}
        return self._fit_inputs(X, y, event=event, **others)

    def fit_dataset(self, data: Dataset) -> Self:
        """Fit to rows that are already checked, and return the estimator."""
        check_choice("ties", self.ties, ("efron", "breslow"))
        gamma = check_gamma(self.gamma)
        cox = fit_cox(data, check_tunable("alpha", self.alpha), efron=self.ties == "efron")
        counts = cox.counts
        if gamma == 1:
            statistics, unsaved = statistics_of(counts), Unsaved(NewtonSolver(cox.problem))
            rows = counts.environments.rows
            self._record = GlmFit(counts.columns, rows, statistics, cox.line, 1.0, cox.alpha, None, unsaved)
        else:
            self._record = fit_glm(Whole(counts), self.outcome_, gamma, cox.alpha)
        return self

    @property
    def coef_(self) -> Floats:
        """The log hazard ratios (p,), in the units of X. `coef_names_` names the p."""
        return self._fitted.line.coef[:, 0]

    @property
    def intercept_(self) -> float:
        """The log of the hazard where X is 0, relative to `baseline_hazard_`."""
        return float(self._fitted.line.intercept[0])

    @property
    def baseline_hazard_(self) -> pd.Series:
        """The cumulative hazard of an average training row, by time. It is linear between those times."""
        baseline = baseline_of(self.columns_)
        points = pd.Series(baseline.values, pd.Index(baseline.times, name="time"), name="cumulative hazard")
        return points[~points.index.duplicated()]

    def _from_score(self) -> str:
        baseline = baseline_of(self.columns_)
        times = np.append(_USUAL_HORIZONS[baseline.end > _USUAL_HORIZONS][-_MOST_SHOWN:], baseline.end)
        values = np.interp(times, baseline.times, baseline.values)
        points = ", ".join(f"H({time:g}) = {EXACT(value)}" for time, value in zip(times, values, strict=True))
        return (
            f"The risk of the event by time t is 1 - exp(-H(t) × exp(score)), where {points}. "
            "baseline_hazard_ has H at other times."
        )

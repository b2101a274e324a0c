"""The blend for a time to event."""

from typing import Any, Self

from causalshift.base.arrays import Floats
from causalshift.data.dataset import Dataset, check_environments
from causalshift.estimators.blend_model import BlendFit, BlendModel
from causalshift.models.cox.time_course import as_counts_over_time
from causalshift.outcomes.survival_model import SurvivalModel
from causalshift.validation.cross_fit import CrossFit
from causalshift.validation.plan import FoldPlan


class BlendSurvival(SurvivalModel[BlendFit], BlendModel):
    """A mix of Cox, additive, kernel and tree models of the hazard, weighted on held-out environments.

    The predictors' effects may grow or fade over the follow-up, so hazards need not be proportional. Times may be
    censored on the right; competing risks and late entry are not handled.

    Parameters
    ----------
    random_state : int, optional
        The seed of the trees and the samples. Without one, a fit is still repeatable.
    shift, reference, ordered
        As for `BlendRegressor`.

    Attributes
    ----------
    weights_, weights_by_regime_, unstable_, caution_, label_plan_
        As for `BlendRegressor`.

    Examples
    --------
    >>> model = BlendSurvival().fit(X, days, event=died, environment=hospital)
    >>> model.predict_risk(X_new, [365, 730])
    """

    guarantee = "average"
    extra = None

    def __init__(
        self, random_state: Any = None, shift: float = 1, reference: Any = None, ordered: bool | str = "auto"
    ) -> None:
        self.random_state = random_state
        self.shift = shift
        self.reference = reference
        self.ordered = ordered

    def fit(self, X: Any, y: Any, *, event: Any = None, environment: Any = None, sample_weight: Any = None) -> Self:
        """Fit the members without each fold of environments, and weigh them.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n, p)
            It may have gaps, and a frame may have categorical columns.
        y : array or series of shape (n,)
            The time to the event or to censoring. scikit-survival's structured array stands for `event` too.
        event : array or series of shape (n,)
            1 or True where the time ended in the event, and 0 or False where it was censored.
        environment : labels of shape (n,)
            At least two.
        sample_weight : array of shape (n,), optional

        Returns
        -------
        self
        """
        others = {"environment": environment, "sample_weight": sample_weight, "ordered": self.ordered}
        return self._fit_inputs(X, y, event=event, **others)

    def cross_fit_dataset(self, data: Dataset, plan: FoldPlan | None = None) -> CrossFit:
        """Fit as `fit_dataset` does, on the folds of `plan` if one is given, and return held-out relative hazards."""
        check_environments(data.environments.counts)
        return super().cross_fit_dataset(as_counts_over_time(data), plan)

    def predict_mean(self, X: Any) -> Floats:
        """Predict the relative hazard (n, 1) of each row of X (n, p), on average over the follow-up."""
        return self._mixed(self._design(X))[0]

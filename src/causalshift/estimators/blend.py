"""The blend of numbers or counts, and the blend of classes."""

from collections.abc import Mapping
from typing import Any, Self

from causalshift.base.arrays import Floats, Mask
from causalshift.calibration.intervals import Intervals
from causalshift.data.protocols import Outcome
from causalshift.estimators.blend_model import BlendFit, BlendModel
from causalshift.outcomes.choice import numeric_outcome
from causalshift.outcomes.classifier import Classifier
from causalshift.outcomes.distributions.model import Probabilistic
from causalshift.outcomes.distributions.two_piece import TwoPiece
from causalshift.outcomes.regressor import Regressor, times_exposure


class BlendRegressor(Probabilistic, BlendModel, Regressor[BlendFit]):
    """A mix of linear, additive, kernel and tree models, weighted and calibrated on held-out environments.

    Parameters
    ----------
    shift : float, default 1
        How many times stronger, in variance, than the training shifts a new one may be. Members are then judged as
        if their errors in each environment's mean, and what unstable predictors cost them, were that much larger.
    reference : label, optional
        An environment that is not shifted. Disturbances are measured from it, and it does not stand for a new one.
    outcome : "continuous" or "count", default "continuous"
        Squared error, or the Poisson deviance.
    ordered : bool or "auto", default "auto"
        Whether the environments follow each other in time, so that later ones are held out from earlier ones.
        "auto" says so of dates and periods.
    random_state : int, optional
        The seed of the trees and the samples. Without one, a fit is still repeatable.
    guarantee : "average" or "each", default "average"
        What the intervals aim at; see `Calibrated`.
    bounds : "auto" or (low, high), default "auto"
        The range of y, with None for an open end. No prediction or interval leaves it. "auto" takes an end only where
        y piles up against it, and `adapt` drops such an end if labels lie beyond it.
    extra : dict, optional
        Your own scikit-learn estimators, by name, as further members. With another library's, the blend can be pickled,
        but not saved by `save`.

    Attributes
    ----------
    weights_ : Series
        The weight of each member in an ordinary row.
    weights_by_regime_ : DataFrame
        The same, also for far and for disturbed rows.
    unstable_ : list of str
        The predictors that are left aside in rows where they look disturbed.
    caution_ : str or None
        A sentence, if there were too few environments to learn the weights from.
    bounds_, promise_, highest_level_, coverage_, coverage_by_prediction_, label_plan_
        As for `Calibrated`.

    Examples
    --------
    >>> model = BlendRegressor().fit(X, y, environment=site)
    >>> model.predict(X_new), model.predict_interval(X_new, level=0.9)
    """

    def __init__(
        self,
        shift: float = 1,
        reference: Any = None,
        outcome: str = "continuous",
        ordered: bool | str = "auto",
        random_state: Any = None,
        guarantee: str = "average",
        bounds: Any = "auto",
        extra: Mapping[str, Any] | None = None,
    ) -> None:
        self.shift = shift
        self.reference = reference
        self.bounds = bounds
        self.outcome = outcome
        self.ordered = ordered
        self.random_state = random_state
        self.guarantee = guarantee
        self.extra = extra

    @property
    def outcome_(self) -> Outcome:
        """The kind of response."""
        return numeric_outcome(self.outcome)

    def fit(self, X: Any, y: Any, *, environment: Any = None, sample_weight: Any = None, exposure: Any = None) -> Self:
        """Fit the members without each fold of environments, weigh them and calibrate the mix.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n, p)
            It may have gaps, and a frame may have categorical columns.
        y : array of shape (n,) or, if continuous, (n, k)
        environment : labels of shape (n,)
            At least two.
        sample_weight : array of shape (n,), optional
        exposure : array of shape (n,), optional
            For counts, the time or size to which each row's mean is proportional.

        Returns
        -------
        self
        """
        return self._fit_inputs(
            X, y, environment=environment, sample_weight=sample_weight, exposure=exposure, ordered=self.ordered
        )

    def predict(self, X: Any, exposure: Any = None) -> Floats:
        """Predict the mean (n,) or (n, k) for each row of X (n, p); for a count, at the `exposure` (n,) or at 1."""
        mean = times_exposure(self._mixed(self._design(X))[0], exposure, self.outcome_)
        return self._like_y(self.calibration().bounds.clip(mean))

    def predict_mean(self, X: Any) -> Floats:
        """Predict the mean (n, k) for each row of X (n, p), at an exposure of 1."""
        return self.calibration().bounds.clip(self._mixed(self._design(X))[0])

    def predict_distribution(self, X: Any, exposure: Any = None) -> TwoPiece:
        """Predict the distribution of y for each row of X (n, p); for a count, at the `exposure` (n,) if given."""
        calibration = self.calibration()
        assert isinstance(calibration, Intervals)
        return calibration.distribution(self.forecast(X, exposure), flat=self.columns_.flat)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = self.outcome_.quadratic
        tags.target_tags.positive_only = self.outcome_.support[0] >= 0
        return tags


class BlendClassifier(BlendModel, Classifier[BlendFit]):
    """A mix of linear, additive, kernel and tree classifiers, weighted and calibrated on held-out environments.

    Parameters
    ----------
    shift : float, default 1
        How many times stronger, in variance, than the training shifts a new one may be. Members are then judged as
        if their errors in each environment's mean, and what unstable predictors cost them, were that much larger.
    reference : label, optional
        An environment that is not shifted. Disturbances are measured from it, and it does not stand for a new one.
    ordered : bool or "auto", default "auto"
        Whether the environments follow each other in time, so that later ones are held out from earlier ones.
        "auto" says so of dates and periods.
    random_state : int, optional
        The seed of the trees and the samples. Without one, a fit is still repeatable.
    guarantee : "average" or "each", default "average"
        What the class sets aim at; see `Calibrated`.
    extra : dict, optional
        Your own scikit-learn estimators, by name, as further members. With another library's, the blend can be pickled,
        but not saved by `save`.

    Attributes
    ----------
    weights_ : Series
        The weight of each member in an ordinary row.
    weights_by_regime_ : DataFrame
        The same, also for far and for disturbed rows.
    unstable_ : list of str
        The predictors that are left aside in rows where they look disturbed.
    caution_ : str or None
        A sentence, if there were too few environments to learn the weights from.
    promise_, highest_level_, coverage_, coverage_by_prediction_, label_plan_
        As for `Calibrated`.
    classes_ : ndarray of shape (K,)

    Examples
    --------
    >>> model = BlendClassifier().fit(X, diagnosis, environment=hospital)
    >>> model.predict_proba(X_new), model.predict_set(X_new, level=0.9)
    """

    def __init__(
        self,
        shift: float = 1,
        reference: Any = None,
        ordered: bool | str = "auto",
        random_state: Any = None,
        guarantee: str = "average",
        extra: Mapping[str, Any] | None = None,
    ) -> None:
        self.shift = shift
        self.reference = reference
        self.ordered = ordered
        self.random_state = random_state
        self.guarantee = guarantee
        self.extra = extra

    def fit(self, X: Any, y: Any, *, environment: Any = None, sample_weight: Any = None) -> Self:
        """Fit the members without each fold of environments, weigh them and calibrate the mix.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n, p)
            It may have gaps, and a frame may have categorical columns.
        y : array of shape (n,)
            Text, booleans or codes.
        environment : labels of shape (n,)
            At least two.
        sample_weight : array of shape (n,), optional

        Returns
        -------
        self
        """
        return self._fit_inputs(X, y, environment=environment, sample_weight=sample_weight, ordered=self.ordered)

    def predict_mean(self, X: Any) -> Floats:
        """Predict the calibrated probability (n, K) of each class, for each row of X (n, p)."""
        return self.forecast(X).mean

    def predict_set(self, X: Any, level: float = 0.9) -> Mask:
        """Mark, for each row of X (n, p), the classes (n, K) of a set that holds the true one at this `level`."""
        return self.sets_of(self.predict_mean(X), level)

"""The boosted regressor and classifier."""

from typing import Any, Self

from causalshift.base.arrays import Floats
from causalshift.data.protocols import Outcome
from causalshift.models.trees.model import BoostedFit, BoostedModel
from causalshift.outcomes.choice import numeric_outcome
from causalshift.outcomes.classifier import Classifier
from causalshift.outcomes.regressor import Regressor


class BoostedRegressor(BoostedModel, Regressor[BoostedFit]):
    """Boosted trees with the anchor penalty, for numbers or counts.

    The trees minimise L + (γ − 1)(L − L₀). L is the mean loss, and L₀ is what is left of it once each environment has
    its own intercept and each anchor its own slope. For squared error this is anchor regression's objective.

    Parameters
    ----------
    gamma : float or "auto", default "auto"
        1 is plain boosting, larger values guard against stronger shifts, and 0 ignores how the environments' levels
        differ. "auto" chooses on held-out environments, and is 1 with fewer than three.
    outcome : "continuous" or "count", default "continuous"
        Squared error, or the Poisson deviance with a log link.
    n_estimators : int or "auto", default "auto"
        The rounds of boosting. "auto" chooses up to 1,000 on held-out environments or, if there are none, rows.
    max_depth : int, optional
        The most levels of a tree. By default a tree has up to 31 leaves, at any depth.
    random_state : int, optional
        LightGBM's seed. These trees draw neither rows nor columns, so a fit is repeatable without it.
    learning_rate : float, default 0.1
        The share of its Newton step that each tree takes.

    Attributes
    ----------
    gamma_ : float
    n_estimators_ : int
    held_out_ : HeldOutRisks or None
        The risks by which γ was chosen.
    feature_importances_ : ndarray of shape (p,)

    Examples
    --------
    >>> model = BoostedRegressor(gamma=4).fit(X, y, environment=site)
    >>> model.predict(X_new)
    """

    def __init__(
        self,
        gamma: float | str = "auto",
        outcome: str = "continuous",
        n_estimators: int | str = "auto",
        max_depth: int | None = None,
        random_state: Any = None,
        learning_rate: float = 0.1,
    ) -> None:
        self.gamma = gamma
        self.outcome = outcome
        self.n_estimators = n_estimators
        self.max_depth = max_depth
        self.random_state = random_state
        self.learning_rate = learning_rate

    @property
    def outcome_(self) -> Outcome:
        """The kind of response."""
        return numeric_outcome(self.outcome)

    def fit(
        self,
        X: Any,
        y: Any,
        *,
        environment: Any = None,
        anchors: Any = None,
        sample_weight: Any = None,
        exposure: Any = None,
    ) -> Self:
        """Grow the trees.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n, p)
            It may have gaps, and a frame may have categorical columns.
        y : array of shape (n,) or, if continuous, (n, k)
        environment : array of shape (n,), optional
            The label of each row's environment.
        anchors : array or frame of shape (n, q), optional
            Numeric or categorical sources of shifts, besides or in place of the environments.
        sample_weight : array of shape (n,), optional
        exposure : array of shape (n,), optional
            For counts, the time or size to which each row's mean is proportional.

        Returns
        -------
        self
        """
        return self._fit_inputs(
            X, y, environment=environment, anchors=anchors, sample_weight=sample_weight, exposure=exposure
        )

    def predict(self, X: Any, exposure: Any = None) -> Floats:
        """Predict the mean of y.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n, p)
        exposure : float or array of shape (n,), optional
            For counts. By default it is 1.

        Returns
        -------
        ndarray of shape (n,) or (n, k), like y
        """
        return self._at_exposure(self.predict_mean(X), exposure)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = self.outcome_.quadratic
        tags.target_tags.positive_only = self.outcome_.support[0] >= 0
        return tags


class BoostedClassifier(BoostedModel, Classifier[BoostedFit]):
    """Boosted trees with the anchor penalty, for two or more classes.

    The trees minimise L + (γ − 1)(L − L₀). L is the mean log loss, and L₀ is what is left of it once each environment
    has its own intercepts and each anchor its own slopes.

    Parameters
    ----------
    gamma : float or "auto", default "auto"
        1 is plain boosting, larger values guard against stronger shifts, and 0 ignores how the environments' levels
        differ. "auto" chooses on held-out environments, and is 1 with fewer than three.
    n_estimators : int or "auto", default "auto"
        The rounds of boosting. "auto" chooses up to 1,000 on held-out environments or, if there are none, rows.
    max_depth : int, optional
        The most levels of a tree. By default a tree has up to 31 leaves, at any depth.
    random_state : int, optional
        LightGBM's seed. These trees draw neither rows nor columns, so a fit is repeatable without it.
    learning_rate : float, default 0.1
        The share of its Newton step that each tree takes.

    Attributes
    ----------
    gamma_ : float
    n_estimators_ : int
    held_out_ : HeldOutRisks or None
        The risks by which γ was chosen.
    feature_importances_ : ndarray of shape (p,)
    classes_ : ndarray of shape (K,)

    Examples
    --------
    >>> model = BoostedClassifier().fit(X, diagnosis, environment=hospital)
    >>> model.predict_proba(X_new)
    """

    def __init__(
        self,
        gamma: float | str = "auto",
        n_estimators: int | str = "auto",
        max_depth: int | None = None,
        random_state: Any = None,
        learning_rate: float = 0.1,
    ) -> None:
        self.gamma = gamma
        self.n_estimators = n_estimators
        self.max_depth = max_depth
        self.random_state = random_state
        self.learning_rate = learning_rate

    def fit(self, X: Any, y: Any, *, environment: Any = None, anchors: Any = None, sample_weight: Any = None) -> Self:
        """Grow the trees.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n, p)
            It may have gaps, and a frame may have categorical columns.
        y : array of shape (n,)
            Text, booleans or codes.
        environment : array of shape (n,), optional
            The label of each row's environment.
        anchors : array or frame of shape (n, q), optional
            Numeric or categorical sources of shifts, besides or in place of the environments.
        sample_weight : array of shape (n,), optional

        Returns
        -------
        self
        """
        return self._fit_inputs(X, y, environment=environment, anchors=anchors, sample_weight=sample_weight)

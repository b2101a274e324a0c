"""The constant, least squares and group DRO: baselines with nothing to tune."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Annotated, Any, Self

import numpy as np

from causalshift.base.arrays import Floats
from causalshift.base.labels import Label
from causalshift.base.threads import blas_for
from causalshift.data.dataset import Dataset, check_environments
from causalshift.data.partitions import Partitions
from causalshift.data.protocols import Fact
from causalshift.data.schema import Columns
from causalshift.models.linear.group_dro import group_dro
from causalshift.models.linear.grouping import compact_moments
from causalshift.models.linear.model import LinearModel
from causalshift.models.linear.moments import Moments, check_no_instruments, moments_of
from causalshift.models.linear.pooled import Pooled
from causalshift.models.linear.profile import ShiftClass
from causalshift.models.linear.statistics import TrainingStatistics
from causalshift.validation.reference import named_reference
from causalshift.validation.rule import HeldOutRisks


@dataclass(frozen=True)
class BaselineFit:
    """A linear predictor with no path."""

    columns: Columns
    rows: dict[Label, int]
    statistics: TrainingStatistics
    coef: Annotated[Floats, "p, k"]
    intercept: Annotated[Floats, "k"]
    reference: Label | None = None
    radius: float = 0.0
    held_out: HeldOutRisks | None = None

    @classmethod
    def of(cls, moments: Moments, line: Floats, reference: Label | None = None) -> "BaselineFit":
        """The record of `line`, which holds the intercept and then the slopes."""
        statistics = TrainingStatistics(moments, ShiftClass(reference=reference))
        return cls(moments.columns, moments.rows, statistics, line[1:, None], line[:1], reference)


class Baseline(LinearModel[BaselineFit]):
    """What the linear models without a path share."""

    def fit(self, X: Any, y: Any, *, environment: Any = None, sample_weight: Any = None) -> Self:
        """Fit the model to rows from one or more environments.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n, p)
        y : array or series of shape (n,)
        environment : labels of shape (n,), optional
        sample_weight : array of shape (n,), optional

        Returns
        -------
        self
        """
        return self._fit_inputs(X, y, environment=environment, sample_weight=sample_weight)

    def kept_in_training(self) -> list[Label]:
        """Return the reference's label, if the fit has one."""
        return [] if self._fitted.reference is None else [self._fitted.reference]


class MomentBaseline(Baseline):
    """A baseline that needs only each environment's means and covariances."""

    def fit_dataset(self, data: Dataset) -> Self:
        """Fit to rows that are already checked, and return the estimator."""
        return self.fit_moments(self._moments_of(data))

    def fit_partitions(self, parts: Partitions) -> Self:
        """Fit to Dask partitions, which stay on their workers, and return the estimator."""
        return self.fit_moments(moments_of(parts))

    def fit_moments(self, moments: Moments) -> Self:
        """Fit from `Moments` of one response in place of rows, and return the estimator."""
        check_no_instruments(moments)
        with blas_for(moments.columns.width):
            self._record = self._solve(moments)
        return self

    def _moments_of(self, data: Dataset) -> Moments:
        return compact_moments(data)

    @abstractmethod
    def _solve(self, moments: Moments) -> BaselineFit: ...


class Constant(MomentBaseline):
    """Predict the mean of y, whatever X is: the error that any useful model must beat.

    Attributes
    ----------
    intercept_ : float, or ndarray of shape (k,) if y was 2-D
        The weighted mean of y.
    coef_ : ndarray of shape (p,)
        Zeros.

    Examples
    --------
    >>> Constant().fit([[0], [1]], [2, 4]).predict([[9]])
    array([3.])
    """

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.regressor_tags.poor_score = tags.target_tags.multi_output = True
        return tags

    def fit_dataset(self, data: Dataset) -> Self:
        """Fit to rows that are already checked, and return the estimator."""
        if data.X.width <= len(data):
            return super().fit_dataset(data)
        data.check_finite()  # so many columns are not worth their moments
        means = np.average(data.y.take(), axis=0, weights=data.weights)
        self._record = self._predicting(means, data.columns, data.environments.rows, TrainingStatistics(None))
        return self

    def _solve(self, moments: Moments) -> BaselineFit:
        columns = moments.columns
        means = np.average(moments.means[:, columns.features.width :], axis=0, weights=moments.masses)
        return self._predicting(means[: columns.responses.width], columns, moments.rows, TrainingStatistics(moments))

    @staticmethod
    def _predicting(
        means: Floats, columns: Columns, rows: dict[Label, int], statistics: TrainingStatistics
    ) -> BaselineFit:
        return BaselineFit(columns, rows, statistics, np.zeros((columns.features.width, len(means))), means)


class LeastSquares(MomentBaseline):
    """Fit least squares to all rows, or to the rows of one environment.

    Parameters
    ----------
    reference : label, optional
        The only environment to fit to. By default all rows are pooled.

    Attributes
    ----------
    coef_ : ndarray of shape (p,)
    intercept_ : float
    reference_ : label or None

    Examples
    --------
    >>> LeastSquares().fit([[0], [1], [2]], [1, 3, 5]).coef_
    array([2.])
    """

    def __init__(self, reference: Any = None) -> None:
        self.reference = reference

    @property
    def reference_(self) -> Label | None:
        """The label of the environment that was fitted to, or None for all."""
        return self._fitted.reference

    def _facts(self) -> dict[str, Fact]:
        if self.reference_ is None:
            return {}
        return {"reference": Fact(self.reference_, "the only environment whose rows were fitted")}

    def _moments_of(self, data: Dataset) -> Moments:
        return compact_moments(data, self.reference)

    def _solve(self, moments: Moments) -> BaselineFit:
        weights, label = moments.masses, None
        if self.reference is not None:
            place = named_reference(self.reference, moments.labels)
            weights, label = np.eye(1, len(weights), place)[0], moments.labels[place]
        pooled = Pooled.of(moments, weights)
        return BaselineFit.of(moments, pooled.through_center(pooled.slopes), label)


class GroupDRO(MomentBaseline):
    """Minimise the largest mean squared error over the training environments.

    It guards against any mixture of those environments, and makes no causal assumption.

    Attributes
    ----------
    coef_ : ndarray of shape (p,)
    intercept_ : float

    Examples
    --------
    >>> model = GroupDRO().fit(X, y, environment=site)
    """

    def _moments_of(self, data: Dataset) -> Moments:
        return moments_of(data)  # each environment's own covariance is needed, however many there are

    def _solve(self, moments: Moments) -> BaselineFit:
        check_environments(moments.counts)
        return BaselineFit.of(moments, group_dro(moments))

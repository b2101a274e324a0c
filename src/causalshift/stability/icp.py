"""`InvariantCausalPrediction`."""

import warnings
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.exceptions import NotFittedError

from causalshift.base.arrays import Floats
from causalshift.base.errors import InputError
from causalshift.base.settings import check_count
from causalshift.data.dataset import prepare
from causalshift.data.gaps import has_gaps
from causalshift.data.scikit import BaseEstimator
from causalshift.data.screening import warn_of_wild_response
from causalshift.models.linear.moments import Moments, moments_of
from causalshift.outcomes.choice import choose_outcome
from causalshift.outcomes.distributions.base import check_level
from causalshift.stability.icp_search import InvariantSets, find_invariant_sets
from causalshift.stability.icp_wording import verdict

_MOST_PREDICTORS = 20  # a million sets, which take about 1 GB


class InvariantCausalPrediction(BaseEstimator):
    """Name direct causes of y: the predictors in every set whose regression is the same in all environments.

    The method is that of Peters, Bühlmann and Meinshausen (2016). A false cause is named with probability at most
    `level`, if y is linear in its causes with normal noise, they are all among the predictors searched, and no
    environment acts on y itself. A predictor that is not named may still be a cause.

    Parameters
    ----------
    level : float
        The level of each set's test, and so the bound on the chance of naming any false cause.
    max_predictors : int
        All 2ᵏ sets of k predictors are tested. A table with more than this many is first screened by forward
        selection, and the bound then grows by the chance that screening drops a cause. At most 20.
    outcome : str
        What y is. Only a continuous y is taken. "auto" recognises classes by text or two values, and warns of
        what may be counts.

    Examples
    --------
    >>> icp = InvariantCausalPrediction().fit(X, y, environment=site)
    >>> icp.causes_, icp.verdict_
    """

    __metadata_request__fit = {"environment": True}  # noqa: RUF012
    _record: InvariantSets

    def __init__(self, level: float = 0.05, *, max_predictors: int = 12, outcome: str = "auto") -> None:
        self.level = level
        self.max_predictors = max_predictors
        self.outcome = outcome

    def fit(self, X: Any, y: Any, *, environment: Any = None) -> Self:
        """Test the sets of predictors, and return the estimator.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n, p)
            Without missing values. A categorical column enters or leaves a set as a whole.
        y : array or series of shape (n,)
        environment : labels of shape (n,)
            At least two different ones.
        """
        outcome = choose_outcome(self.outcome, y)
        if not outcome.quadratic:
            raise InputError(
                f"Invariant causal prediction needs a continuous target: the spread of {outcome.words.target} changes "
                "with the mean, so its tests would reject the true causes. Judge the predictors by their stability "
                "(StableSelector)."
            )
        data = prepare(X, y, outcome=outcome, environment=environment, gaps=True)
        if has_gaps(data.X):
            raise InputError(
                "Invariant causal prediction needs complete rows, since filling gaps would make the true causes fail "
                "its tests. Leave out the columns that have gaps or, if the gaps fall at random, the rows "
                "(--drop-missing)."
            )
        warn_of_wild_response(data)
        if self.outcome == "auto" and _may_be_counts(data.y.take()):
            warnings.warn(
                "y holds only whole numbers from 0 up. If they are counts, their spread changes with their mean, and "
                'a false cause is named more often than the level allows. If not, set outcome="continuous".',
                stacklevel=2,
            )
        return self.fit_moments(moments_of(data))

    def fit_moments(self, moments: Moments) -> Self:
        """Test the sets from the unweighted `moments` of a continuous y in place of rows, and return the estimator."""
        level, most = check_level(self.level, 0.05), check_count("max_predictors", self.max_predictors)
        if most > _MOST_PREDICTORS:
            raise InputError(f"max_predictors must be at most {_MOST_PREDICTORS}: each one more doubles the work.")
        self._record = find_invariant_sets(moments, level, most)
        return self

    @property
    def causes_(self) -> list[str]:
        """The names of the causes found, in the order of X.

        They are those of `intersection_` with a p-value of at most a tenth of `level`. None is named if Chow's test
        finds that the slopes of every accepted set differ between environments.
        """
        return self._fitted.names(self._fitted.causes)

    @property
    def intersection_(self) -> list[str]:
        """The paper's estimate: the predictors in every accepted set. Curves and hidden causes mislead it more."""
        return self._fitted.names(self._fitted.intersection)

    @property
    def accepted_sets_(self) -> list[frozenset[str]]:
        """The sets of predictors whose residuals have one mean and variance in all environments, smallest first."""
        return sorted((frozenset(self._fitted.names(members)) for members in self._fitted.accepted), key=len)

    @property
    def p_values_(self) -> pd.Series:
        """For each predictor, the largest p-value of a set without it. It is 1 if not searched, or no set passes."""
        return pd.Series(self._fitted.p_values, pd.Index(self._fitted.features.names, name="predictor"), name="p-value")

    @property
    def intervals_(self) -> pd.DataFrame:
        """The `lower` and `upper` end of each causal coefficient, over all accepted sets.

        Each covers with probability 1 − 1.5·level or more. A category has a row "column=level" for each level but its
        first, with which they are compared. The ends are NaN if the predictor was not searched, or no set passes.
        """
        features = self._fitted.features
        table = pd.DataFrame(
            self._fitted.intervals, pd.Index(features.term_names, name="predictor"), ["lower", "upper"]
        )
        return table[~features.baselines]

    @property
    def effects_(self) -> pd.DataFrame:
        """The rows of `intervals_` that belong to `causes_`."""
        features = self._fitted.features
        return self.intervals_[np.repeat(self._fitted.causes, features.widths)[~features.baselines]]

    @property
    def searched_(self) -> list[str]:
        """The predictors whose sets were tested: all, or those that screening kept."""
        return self._fitted.names(self._fitted.searched)

    @property
    def verdict_(self) -> str:
        """The finding in a few sentences, with the reason if no cause is named."""
        return verdict(self._fitted)

    @property
    def _fitted(self) -> InvariantSets:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError("This InvariantCausalPrediction is not fitted yet. Call fit first.")
        return self._record

    def __sklearn_is_fitted__(self) -> bool:
        return "_record" in vars(self)


def _may_be_counts(y: Floats) -> bool:
    return bool(y.min() >= 0 and (y == np.floor(y)).all())

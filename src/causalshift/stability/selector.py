"""The scikit-learn selector that drops unstable predictors."""

from dataclasses import dataclass
from typing import Any, Self

import narwhals as nw
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.feature_selection import SelectorMixin
from sklearn.utils.validation import check_is_fitted

from causalshift.base.arrays import Mask
from causalshift.base.settings import check_count, check_number
from causalshift.data.dataset import check_environments, prepare
from causalshift.data.estimator import check_roles_apply
from causalshift.data.frames import column_keys
from causalshift.data.inputs import to_matrix
from causalshift.data.schema import Schema
from causalshift.data.scikit import BaseEstimator
from causalshift.models.cox.fitting import fit_cox
from causalshift.outcomes.choice import choose_outcome
from causalshift.stability.sample import draw_sample
from causalshift.stability.search import SIGNIFICANCE
from causalshift.stability.verdicts import MOST_PREDICTORS, MOST_ROWS, UNSTABLE, Verdicts, judge


@dataclass(frozen=True)
class _Selection:
    features: Schema
    verdicts: Verdicts


class StableSelector(SelectorMixin, BaseEstimator):
    """Find the predictors whose link to y the environments disturb, and keep the others.

    Where an environment shifts a cause, y follows. Where it shifts a consequence of y, such as a sensor's reading, y
    stays where it is, and a model that relies on that predictor goes wrong. Each predictor's effect comes from an
    additive regression within environments, on a set that a stepwise search finds. It is unstable if y clearly fails
    to follow its shifts in mean and variance, or if it vanishes or reverses within some environment.

    Parameters
    ----------
    level : float
        The significance level of each predictor's tests. It is approximate, since the search sees the same rows.
    outcome : {"auto", "continuous", "count", "classes"}
        "auto" means counts if there is an exposure, classes for text, boolean and two-valued y, and otherwise
        measurements.
    max_predictors : int
        Of more predictors, those most correlated with y are examined.
    max_rows : int
        Of more rows, equally many are drawn from each environment.

    Attributes
    ----------
    table_ : DataFrame
    slopes_ : DataFrame
    n_features_in_ : int
    feature_names_in_ : ndarray
    """

    __metadata_request__fit = {"environment": True}  # noqa: RUF012

    def __init__(
        self,
        level: float = SIGNIFICANCE,
        *,
        outcome: str = "auto",
        max_predictors: int = MOST_PREDICTORS,
        max_rows: int = MOST_ROWS,
    ) -> None:
        self.level = level
        self.outcome = outcome
        self.max_predictors = max_predictors
        self.max_rows = max_rows

    def fit(
        self,
        X: Any,
        y: Any,
        *,
        environment: Any = None,
        sample_weight: Any = None,
        exposure: Any = None,
        event: Any = None,
    ) -> Self:
        """Give each predictor its verdict.

        Parameters
        ----------
        X : array, sparse matrix or frame (n, p)
            It may have gaps and categories.
        y : array (n,) or (n, k)
            One or several measurements, counts, or classes.
        environment : array (n,)
            A label for each row, of at least two environments.
        sample_weight : array (n,), optional
        exposure : array (n,), optional
            What multiplies the mean of a count, such as the time at risk.
        event : array (n,), optional
            With it, y is a time to event: 1 marks the event, and 0 a censored time.

        Returns
        -------
        self
        """
        level = check_number("level", self.level, 1)
        most_predictors = check_count("max_predictors", self.max_predictors)
        most_rows = check_count("max_rows", self.max_rows, 100)
        outcome = choose_outcome(self.outcome, y, exposure, event)
        check_roles_apply(outcome, exposure=exposure, event=event)
        given = {"environment": environment, "sample_weight": sample_weight, "exposure": exposure, "event": event}
        data = prepare(X, y, outcome=outcome, gaps=True, **given)
        data.check_finite(gaps=True)
        check_environments(data.environments.counts)
        if outcome.censored:
            data = fit_cox(data).counts
        features = data.columns.features
        verdicts = judge(draw_sample(data, outcome, most_rows, most_predictors), features.names, level)
        self._selection = _Selection(features, verdicts)
        return self

    def transform(self, X: Any) -> Any:
        """Return X (n, p) without its unstable predictors. A frame stays one, and is matched by column name."""
        features, kept = self._fitted.features, self.get_support(indices=True)
        to_matrix(X, "X", features, gaps=True)  # refuses other columns than those of the fit
        frame = nw.from_native(X, eager_only=True, pass_through=True)
        if not isinstance(frame, nw.DataFrame):
            return (X.tocsr() if sparse.issparse(X) else np.asarray(X))[:, kept]
        if features.named:
            places = {name: place for place, name in enumerate(column_keys(frame, "X"))}
            kept = np.array([places.get(features.names[j], j) for j in kept], int)
        return frame[:, kept.tolist()].to_native()

    @property
    def table_(self) -> pd.DataFrame:
        """One row for each predictor, in the order of X.

        `verdict` is "stable", "unstable" or "untested", and `reason` says why in a few words. `environments` is a
        tuple of those that disturb an unstable predictor. `carry-over`, with its `standard error`, is the share of the
        predictor's shifts that y follows: 1 for a cause and 0 for a consequence. A small `p-value` speaks against its
        being stable.
        """
        return self._fitted.verdicts.table.copy()

    @property
    def slopes_(self) -> pd.DataFrame:
        """Predictors × environments: 1 where the effect is as overall, 0 where it vanishes, and NaN if unknown."""
        return self._fitted.verdicts.slopes.copy()

    @property
    def n_features_in_(self) -> int:
        """The number of columns of X, a categorical one counting once."""
        return len(self._fitted.features.names)

    @property
    def feature_names_in_(self) -> np.ndarray:
        """The names of X's columns, if it had any."""
        if not self._fitted.features.named:
            raise AttributeError("The selector was fitted without column names.")
        return np.array(self._fitted.features.names, dtype=object)

    @property
    def _fitted(self) -> _Selection:
        check_is_fitted(self)
        return self._selection

    def _get_support_mask(self) -> Mask:
        return (self._fitted.verdicts.table["verdict"] != UNSTABLE).to_numpy(copy=True)

    def __sklearn_is_fitted__(self) -> bool:
        return "_selection" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = tags.target_tags.required = True
        return tags

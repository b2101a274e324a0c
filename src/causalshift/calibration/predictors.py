"""The predictors that adapting and diagnosing look at, each as one column on a common scale."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from scipy.special import ndtri

from causalshift.base.arrays import Floats, Integers
from causalshift.base.disclosure import FEWEST_ROWS, microaggregated
from causalshift.data.matrix import MISSING, Indicators, Matrix
from causalshift.data.predictor_columns import most_related, predictor_values
from causalshift.data.ranks import LEVELS, RankTransform
from causalshift.data.schema import Schema
from causalshift.models.trees.design import TreeDesign, levels_of

MOST_WATCHED = 200
_LARGEST_SCORE = 10.0
_CELLS_TO_CHOOSE = 5_000_000


@dataclass(frozen=True)
class Predictors:
    """Some of X's columns, with their distribution in training."""

    positions: Annotated[Integers, "n < q"]  # among the model's predictors, a categorical one counting once
    levels: Annotated[Integers, "n"]  # the number of categories, or 0 for a number
    ranks: RankTransform  # to normal scores
    deviations: Annotated[Floats, "n"]  # past the outer quantiles, a normal score grows by 1 for each of these
    largest_score: float  # at which normal scores are clipped

    def values(self, X: Matrix) -> Floats:
        """These columns (n, p) of X, with a code for a category and NaN for a gap."""
        return predictor_values(X, self.positions)

    def blurred(self, X: Matrix) -> Floats:
        """The `values` (n, p), with each number replaced by the mean of five neighbouring ones."""
        values = self.values(X)
        for j in np.flatnonzero(self.levels == 0):
            values[:, j] = microaggregated(values[:, j])
        return values

    def design(self, values: Floats) -> TreeDesign:
        """The `values` (n, p) as trees are grown on them."""
        parts = [
            Indicators(np.nan_to_num(column, nan=MISSING).astype(int), count) if count else column
            for column, count in zip(values.T, self.levels, strict=True)
        ]
        return TreeDesign(Matrix(tuple(parts), len(values)))

    def normal_scores(self, values: Floats) -> Floats:
        """The `values` (n, p) on a scale that was standard normal in training. Gaps and categories give NaN."""
        quantiles = self.ranks.quantiles
        with np.errstate(over="ignore"):
            beyond = (values - values.clip(quantiles[:, 0], quantiles[:, -1])) / self.deviations
        scores = (self.ranks.apply(values) + beyond).clip(-self.largest_score, self.largest_score)
        return np.where(self.levels == 0, scores, np.nan)

    def is_sound(self) -> bool:
        """Whether each predictor has its quantiles."""
        return len(self.ranks.quantiles) == len(self.positions) and bool((self.levels >= 0).all())


def choose_predictors(X: Matrix, features: Schema, scores: Floats) -> Predictors:
    """The columns that vary and have five values or, of many, those most correlated with the raw scores (n, s)."""
    positions = np.arange(len(features.names))
    if len(positions) > MOST_WATCHED:
        rows = np.arange(0, X.length, X.length * X.width // _CELLS_TO_CHOOSE + 1)
        positions = np.sort(most_related(X.take(rows), scores[rows], features, MOST_WATCHED))
    values = predictor_values(X, positions)
    varies = np.fmax.reduce(values, axis=0) > np.fmin.reduce(values, axis=0)
    varies &= (~np.isnan(values)).sum(axis=0) >= FEWEST_ROWS
    positions, values = positions[varies], values[:, varies]
    ranks = RankTransform.fit(values, ndtri(LEVELS))
    # A column that is mostly one value has no range between its quantiles, and a long tail inflates its deviation.
    by_range = np.ptp(ranks.quantiles, axis=1) / np.ptp(ranks.scores)
    deviations = np.where(by_range > 0, by_range, np.nanstd(values, axis=0))
    return Predictors(positions, levels_of(features)[positions], ranks, deviations, _LARGEST_SCORE)

"""The predictors that adapting and diagnosing look at, each as one column on a common scale."""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
from scipy.special import ndtri

from causalshift.base.arrays import Floats, Integers
from causalshift.base.disclosure import FEWEST_ROWS, microaggregated
from causalshift.data.column_statistics import column_statistics
from causalshift.data.matrix import MISSING, Indicators, Matrix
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


def most_related(terms: Floats, scores: Floats, features: Schema, most: int) -> Integers:
    """The positions of the `most` predictors whose `terms`, the dense rows of X, correlate most with scores (n, s)."""
    if len(features.names) <= most:
        return np.arange(len(features.names))
    centred = np.nan_to_num(terms - column_statistics(terms).mean)
    related = np.abs(centred.T @ (scores - scores.mean(axis=0))).max(axis=1)
    related /= np.maximum(np.linalg.norm(centred, axis=0), 1e-300)
    starts = [terms.start for terms in features.slices]
    return np.argsort(-np.maximum.reduceat(related, starts), kind="stable")[:most]


def predictor_values(X: Matrix, positions: Integers) -> Floats:
    """Some predictors (n, p), with a code for a category and NaN for a gap. The other columns are not read."""
    values, starts = np.empty((X.length, len(positions)), order="F"), _part_starts(X)
    owners = np.searchsorted(starts, positions, "right") - 1
    for owner in np.unique(owners):
        part, wanted = X.parts[owner], owners == owner
        if isinstance(part, Indicators):
            part = np.where(part.codes < 0, np.nan, part.codes)
        elif part.ndim == 2 and wanted.sum() < part.shape[1]:
            part = part[:, positions[wanted] - starts[owner]]
        values[:, wanted] = replace(X, parts=(part,)).take()
    return values


def with_predictor(X: Matrix, position: int, values: Floats) -> Matrix:
    """A copy of a few rows of X with other values (n,) for one predictor, which are codes for a category."""
    parts = list(X.copy().parts)
    starts = _part_starts(X)
    owner = np.searchsorted(starts, position, "right") - 1
    if isinstance(parts[owner], Indicators):
        parts[owner] = replace(parts[owner], codes=np.nan_to_num(values, nan=MISSING).astype(int))
    else:
        parts[owner][:, position - starts[owner]] = values
    return Matrix(tuple(parts), X.length)


def _part_starts(X: Matrix) -> Integers:
    """The position of each part's first predictor."""
    counts = [1 if isinstance(part, Indicators) else width for part, width in zip(X.parts, X.widths, strict=True)]
    return np.cumsum([0, *counts])[:-1]

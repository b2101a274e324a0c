"""How each predictor behaves in an ordinary environment, and how far a batch is from that."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

import numpy as np

from causalshift.base.arrays import Floats, Integers, Mask
from causalshift.base.disclosure import FEWEST_ROWS
from causalshift.base.saved import Inherited
from causalshift.calibration.predictors import Predictors

# The statistics of a column in a batch. The last two are of what the other columns do not explain in it.
MISSING, TIED, MEAN, SPREAD, RELATIVE_MEAN, RELATIVE_SPREAD = STATISTICS = range(6)
_LEAST_DEVIATIONS = np.array([0.05, 0.05, 0.1, 0.1, 0.1, 0.1])[:, None]  # between environments
_CHANCE = 3  # times the sampling variance, which the variance between a few like environments seldom passes
_LEAST_SPREAD = 0.05  # in normal scores, so that its log is finite
_SMALL_BATCH = 10
_MOST_ENVIRONMENTS = 60
_LEAST_EIGENVALUE = 0.03


@dataclass(frozen=True)
class BatchBaseline:
    """The arrays are (len(STATISTICS), p), over the held-out environments, unless stated."""

    predictors: Annotated[Predictors, Inherited("predictors")]
    # of the normal scores, rounded so that no single row shows in them
    correlations: Annotated[Floats, "predictors.positions, predictors.positions"]
    shares: Annotated[Floats, "c"]  # of the categories of each categorical predictor in turn
    center: Annotated[Floats, "r, predictors.positions"]
    deviation: Annotated[Floats, "r, predictors.positions"]
    low: Annotated[Floats, "r, predictors.positions"]
    high: Annotated[Floats, "r, predictors.positions"]
    # what a statistic varies by in batches of n rows of one environment, times n
    row_variance: Annotated[Floats, "r, predictors.positions"]
    environments: int

    def z_scores(self, values: Floats, faulty: Mask) -> tuple[Floats, Floats]:
        """A batch's statistics, and by how many standard deviations each is odd; 0 within the training range.

        Columns that are known to be `faulty` (p,) are not used to explain the others.
        """
        found = _statistics(self.predictors, values, self._precision(faulty) if faulty.any() else self._full_precision)
        sampling = self.row_variance / len(values)
        # Few environments understate how far the next one can differ.
        variance = self.deviation**2 * (1 + 4 / (self.environments - 1)) + _LEAST_DEVIATIONS**2 + sampling
        odd = (found - self.center) / np.sqrt(variance)
        odd[np.isnan(odd) | ((found >= self.low) & (found <= self.high))] = 0
        # A share is bounded by 0, so however the environments vary, under half their fewest gaps is a binomial test.
        fewest = self.low[MISSING] / 2
        scarce = found[MISSING] < fewest
        binomial = (found[MISSING] - fewest)[scarce] / np.sqrt(fewest[scarce] / len(values))
        odd[MISSING, scarce] = np.minimum(odd[MISSING, scarce], binomial)
        odd[TIED] = np.maximum(odd[TIED], 0)
        if len(values) < FEWEST_ROWS:
            odd[[TIED, SPREAD, RELATIVE_SPREAD]] = 0
        return found, odd

    def shifted(self, rows: float) -> Mask:
        """Which columns (p,) differed in level or spread between training environments of about so many `rows`."""
        beyond_chance = self.deviation**2 - _CHANCE * self.row_variance / rows
        return (beyond_chance > _LEAST_DEVIATIONS**2)[[MEAN, SPREAD]].any(axis=0)

    def plausible(self, values: Floats, column: int, faulty: Mask, rng: np.random.Generator) -> Floats:
        """Values (n,) that a column might have had, given each row's other columns but the `faulty` ones (p,)."""
        predictors = self.predictors
        if count := predictors.levels[column]:
            shares = self.shares[predictors.levels[:column].sum() :][:count]
            return rng.choice(count, len(values), p=shares / shares.sum()).astype(float)
        precision = self._precision(faulty & (np.arange(len(faulty)) != column))[column]
        scores = np.nan_to_num(predictors.normal_scores(values))
        scores[:, column] = 0
        drawn = -scores @ precision / precision[column] + rng.normal(size=len(values)) / np.sqrt(precision[column])
        return predictors.ranks.invert(column, drawn)

    @cached_property
    def _full_precision(self) -> Floats:
        return _precision(self.correlations)

    def _precision(self, faulty: Mask) -> Floats:
        return _precision(_uncorrelated(self.correlations, faulty))

    def is_sound(self) -> bool:
        """Whether every statistic and category is there, from two environments or more."""
        complete = len(self.center) == len(STATISTICS) and len(self.shares) == self.predictors.levels.sum()
        return complete and self.environments >= 2


def learn_baseline(predictors: Predictors, values: Floats, members: list[Integers]) -> BatchBaseline | None:
    """The baseline of the `values` (n, p). `members` has each environment's rows, in random order."""
    large = [rows for rows in members if len(rows) >= FEWEST_ROWS]
    if len(large) < 2:  # runs of environments then stand in for single ones
        large = np.array_split(np.concatenate(members), max(len(values) // FEWEST_ROWS, 1))
    members = large[:_MOST_ENVIRONMENTS]
    if len(members) < 2 or not values.shape[1]:
        return None
    correlations = _rounded_correlations(predictors.normal_scores(values))
    precision = _precision(correlations)
    by_environment = np.array([_statistics(predictors, values[rows], precision) for rows in members])
    for own, rows in zip(by_environment, members, strict=True):
        own[MEAN:, (~np.isnan(values[rows])).sum(axis=0) < FEWEST_ROWS] = np.nan
    found = np.ma.masked_invalid(by_environment)
    repeats = _MOST_ENVIRONMENTS // 2 // len(members) + 1
    small = [
        _statistics(predictors, values[rows[start : start + _SMALL_BATCH]], precision) - whole
        for rows, whole in zip(members, by_environment, strict=True)
        for start in range(0, min(repeats * _SMALL_BATCH, len(rows) - FEWEST_ROWS + 1), _SMALL_BATCH)
    ]
    counts = [
        np.bincount(column[~np.isnan(column)].astype(int), minlength=levels) / len(column)
        for column, levels in zip(values.T, predictors.levels, strict=True)
        if levels
    ]
    return BatchBaseline(
        predictors=predictors,
        correlations=correlations,
        shares=np.concatenate([np.empty(0), *counts]),
        center=found.mean(axis=0).filled(np.nan),
        deviation=found.std(axis=0, ddof=1).filled(np.nan),
        low=found.min(axis=0).filled(np.nan),
        high=found.max(axis=0).filled(np.nan),
        row_variance=_SMALL_BATCH * (np.ma.masked_invalid(small) ** 2).mean(axis=0).filled(0),
        environments=len(members),
    )


def _statistics(predictors: Predictors, values: Floats, precision: Floats) -> Floats:
    """Each of `STATISTICS` (rows) of each column. NaN where it does not apply, as to a category."""
    scores, present = predictors.normal_scores(values), ~np.isnan(values)
    unexplained = np.nan_to_num(scores) @ precision / np.sqrt(np.diag(precision)) + 0 * scores
    found = [1 - present.mean(axis=0), _longest_runs(np.sort(values, axis=0)) / np.maximum(present.sum(axis=0), 1)]
    counts = np.where(present.any(axis=0) & (predictors.levels == 0), present.sum(axis=0), np.nan)
    for each in (scores, unexplained):
        means = np.nansum(each, axis=0) / counts
        found += [means, np.log(np.sqrt(np.nansum((each - means) ** 2, axis=0) / counts) + _LEAST_SPREAD)]
    return np.array(found)


def _longest_runs(ordered: Floats) -> Floats:
    """In each sorted column, how many rows repeat its commonest value."""
    places = np.arange(len(ordered))[:, None]
    starts = np.vstack([np.ones((1, ordered.shape[1]), bool), ordered[1:] != ordered[:-1]])
    return (places - np.maximum.accumulate(np.where(starts, places, 0), axis=0)).max(axis=0)


def _rounded_correlations(scores: Floats) -> Floats:
    rare = len(scores) - 1 - _longest_runs(np.sort(np.nan_to_num(scores), axis=0)) < 2 * FEWEST_ROWS
    centred = np.nan_to_num(scores) - np.nan_to_num(scores).mean(axis=0)
    centred /= np.maximum(np.linalg.norm(centred, axis=0), 1e-300)
    step = max(0.01, 2 * FEWEST_ROWS / len(scores))
    return _uncorrelated(np.round(centred.T @ centred / step) * step, rare)


def _uncorrelated(correlations: Floats, columns: Mask) -> Floats:
    """The same correlations, but 0 between these `columns` and any other."""
    result = correlations * ~columns * ~columns[:, None]
    np.fill_diagonal(result, 1)
    return result


def _precision(correlations: Floats) -> Floats:
    sizes, directions = np.linalg.eigh(correlations)
    return directions / np.maximum(sizes, _LEAST_EIGENVALUE) @ directions.T

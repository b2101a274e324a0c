"""How each environment disturbs the unstable columns, so that its rows can be given a stronger or no disturbance."""

from dataclasses import dataclass

import numpy as np

from causalshift.base.arrays import Floats, Integers, means_by_code
from causalshift.base.labels import Label
from causalshift.data.altered import altered
from causalshift.data.column_statistics import column_statistics
from causalshift.data.dataset import Dataset
from causalshift.data.matrix import Matrix
from causalshift.data.predictor_columns import most_related, predictor_values
from causalshift.data.protocols import Outcome
from causalshift.stability.search import unstable_predictors

_MOST_EXPLAINING = 40  # stable columns that an unstable one is regressed on
_CELLS_TO_CHOOSE = 5_000_000


@dataclass(frozen=True)
class Disturbance:
    """The departures of unstable columns from their usual offset, gain and noise. The arrays are (n, u).

    In each environment such a column is an offset, plus a gain times what y and the stable columns predict of it, plus
    noise. Amplifying a departure leaves y as it is, since the column is no cause of y.
    """

    positions: Integers  # (u,) of the unstable numeric predictors
    values: Floats  # with NaN for a gap
    shifts: Floats  # what the offset and the gain add to each value
    extra_noise: Floats  # the standard deviation that the row's environment adds
    undisturbed: Floats  # the values with the usual offset, gain and noise

    def amplified(self, data: Dataset, rows: Integers, strengths: Floats, rng: np.random.Generator) -> Matrix:
        """Some `rows` of the data's X, with their disturbances `strengths` (r,) times as large. None is below 1."""
        strengths = strengths[:, None]
        noise = np.sqrt(strengths**2 - 1) * self.extra_noise[rows] * rng.normal(size=self.values[rows].shape)
        return self.replaced(data, rows, self.values[rows] + (strengths - 1) * self.shifts[rows] + noise)

    def replaced(self, data: Dataset, rows: Integers, values: Floats) -> Matrix:
        """Some `rows` of the data's X, with other values (r, u) in the unstable columns."""
        X = data.X.subset(rows)
        for position, column in zip(self.positions, values.T, strict=True):
            X = altered(X, data.columns.features, position, column)
        return X


def find_disturbance(data: Dataset, outcome: Outcome, reference: Label | None) -> Disturbance | None:
    """The disturbance of these rows, or None if no numeric predictor is unstable."""
    features, y = data.columns.features, data.y.take()
    numeric = np.flatnonzero([levels is None for levels in features.levels])
    positions = np.intersect1d(unstable_predictors(data, outcome), numeric)
    if not len(positions):
        return None
    few = np.arange(0, len(data), len(data) * data.X.width // _CELLS_TO_CHOOSE + 1)
    related = most_related(data.X.take(few), y[few], features, _MOST_EXPLAINING)
    stable = predictor_values(data.X, np.setdiff1d(np.intersect1d(related, numeric), positions))
    design = np.hstack([y, stable])
    statistics = column_statistics(design)
    design = np.nan_to_num((design - statistics.mean) / np.where(statistics.deviation > 0, statistics.deviation, 1))
    codes, labels = data.environments.codes, data.environments.labels
    usual = None if reference is None else labels.index(reference)
    values = predictor_values(data.X, positions)
    parts = np.stack([_departures(column, design, codes, usual) for column in values.T], axis=-1)
    return Disturbance(positions, values, *parts)


def _departures(values: Floats, design: Floats, codes: Integers, reference: int | None) -> Floats:
    """One column's shifts, extra noise and undisturbed values (3, n). The reference, or else the median, is usual."""
    present = (~np.isnan(values)).astype(float)
    filled = np.nan_to_num(values)

    def means(column: Floats) -> Floats:
        return means_by_code(codes, column, present)

    def usual(by_environment: Floats) -> float:
        if reference is not None and np.isfinite(by_environment[reference]):
            return float(by_environment[reference])
        return float(np.nanmedian(by_environment))

    def within(column: Floats) -> Floats:
        return np.nan_to_num(column - means(column)[codes]) * present

    predicted = design @ np.linalg.lstsq(np.column_stack([within(each) for each in design.T]), within(filled))[0]
    spreads = means(within(predicted) ** 2)
    prior = 5 * np.nanmean(spreads) / np.bincount(codes) + np.finfo(float).tiny  # five rows' worth, for a gain of 1
    gains = (means(within(predicted) * within(filled)) + prior) / (spreads + prior)
    offsets = means(filled) - gains * means(predicted)
    fitted = offsets[codes] + gains[codes] * predicted
    variances = means((filled - np.nan_to_num(fitted)) ** 2)
    least = usual(variances) if reference is not None else float(np.nanquantile(variances, 0.25))
    ordinary = usual(offsets) + usual(gains) * predicted
    calming = np.sqrt(np.minimum(least / np.maximum(variances, np.finfo(float).tiny), 1))[codes]
    extra_noise = np.sqrt(np.maximum(variances - least, 0))[codes]
    return np.array(
        [np.nan_to_num(fitted - ordinary), np.nan_to_num(extra_noise), ordinary + calming * (values - fitted)]
    )

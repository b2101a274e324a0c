"""How far a row lies from the training rows, by the Mahalanobis distance."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from scipy.linalg import solve_triangular

from causalshift.base.arrays import Floats, Integers
from causalshift.base.disclosure import group_quantiles
from causalshift.base.saved import Mark
from causalshift.data.column_statistics import column_statistics
from causalshift.data.matrix import Matrix
from causalshift.data.predictor_columns import most_related, predictor_values
from causalshift.data.schema import Schema

_MOST_COLUMNS = 40
_ROWS_PER_COLUMN = 10  # so that the covariance is steady, and gives no row away
_FEWEST_VALUES = 10  # a flag or a short scale cannot leave its range, and its rare values would swamp the distance
_RIDGE = 0.02  # on the correlations, so that a near copy of a column may differ from it a little
_USUAL = 0.95  # the share of the training rows that have a novelty below 1


@dataclass(frozen=True)
class Novelty:
    """Squared Mahalanobis distances, in units of the one that a twentieth of the training rows pass.

    The first `leading` predictors have one distance. The others have a second, given those.
    """

    positions: Annotated[Integers, "c < q"]
    leading: int
    center: Annotated[Floats, "c", Mark.FINITE]  # also stands in for a gap
    whitening: Annotated[Floats, "c, c", Mark.FINITE]  # upper triangular
    usual: Annotated[Floats, "2"]

    def of(self, X: Matrix) -> Floats:
        """Both distances (n, 2) of each row."""
        return self.of_values(predictor_values(X, self.positions))

    def of_values(self, values: Floats) -> Floats:
        """The same, from the values (n, c) of the predictors at `positions`."""
        with np.errstate(over="ignore", invalid="ignore"):
            squares = (np.nan_to_num(values - self.center) @ self.whitening) ** 2
        leading, others = np.split(np.nan_to_num(squares, nan=np.inf), [self.leading], axis=1)
        return np.column_stack([leading.sum(axis=1), others.sum(axis=1)]) / self.usual

    def is_sound(self) -> bool:
        """Whether the leading predictors are among its own, and the units are distances."""
        return bool(0 <= self.leading <= len(self.positions) and (self.usual > 0).all())

    @classmethod
    def fit(cls, X: Matrix, features: Schema, y: Floats, others: Integers | None = None) -> "Novelty":
        """Measure the training rows X, in the measurements that are most related to y (n, k), and in `others`."""
        others = np.empty(0, int) if others is None else others
        ranked = most_related(X.take(), y, features, 3 * _MOST_COLUMNS)
        numeric = np.array([j for j in ranked if features.levels[j] is None and j not in others], int)
        measured = np.array([_is_measurement(column) for column in predictor_values(X, numeric).T], bool)
        leading = np.sort(numeric[measured][: min(_MOST_COLUMNS, X.length // _ROWS_PER_COLUMN)])
        positions = np.append(leading, others)
        return cls.of_sample(predictor_values(X, positions), positions, len(leading))

    @classmethod
    def of_sample(cls, values: Floats, positions: Integers, leading: int) -> "Novelty":
        """Measure the training rows' values (n, c) of the predictors at `positions`."""
        if not len(positions):
            return cls(positions, 0, np.empty(0), np.empty((0, 0)), np.ones(2))
        statistics = column_statistics(values)
        scales = np.where(statistics.deviation > 0, statistics.deviation, 1)
        standardised = np.nan_to_num((values - statistics.mean) / scales)
        identity = np.eye(len(positions))
        root = np.linalg.cholesky(standardised.T @ standardised / len(values) + _RIDGE * identity)
        whitening = solve_triangular(root, identity, lower=True).T / scales[:, None]
        distances = cls(positions, leading, statistics.mean, whitening, np.ones(2)).of_values(values)
        usual = np.array([group_quantiles(each, _USUAL) or 1.0 for each in distances.T])
        return cls(positions, leading, statistics.mean, whitening, usual)


def _is_measurement(values: Floats) -> bool:
    present = values[~np.isnan(values)]
    return 2 * len(present) > len(values) and len(np.unique(present)) > _FEWEST_VALUES

"""Predictors with gaps, as a network takes them."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from causalshift.base.arrays import Floats, Integers
from causalshift.data.gaps import column_means, fill_gaps, has_gaps, without_rare_columns
from causalshift.data.matrix import Matrix
from causalshift.data.schema import Schema
from causalshift.models.neural.network import Singles
from causalshift.models.neural.scaling import Scaling


@dataclass(frozen=True)
class Inputs:
    """Standardised columns with their mean in each gap, and then a 0/1 mark for each that had gaps in training."""

    scaling: Scaling
    marked: Annotated[Integers, "n < p"]

    @classmethod
    def of(cls, X: Matrix, schema: Schema, weights: Floats | None) -> "Inputs":
        """Measure the training columns. A category's indicators share one mark."""
        if not has_gaps(X):
            return cls(Scaling.of(X), np.zeros(0, int))
        X = without_rare_columns(X)
        scaling = Scaling.of(fill_gaps(X, column_means(X, weights)))
        first_of_column = schema.baselines | ~schema.is_level
        return cls(scaling, np.flatnonzero(np.isnan(scaling.apply(X)).any(axis=0) & first_of_column))

    @property
    def width(self) -> int:
        """The number of inputs."""
        return len(self.scaling.center) + len(self.marked)

    def apply(self, X: Matrix) -> Singles:
        """The inputs (n, width), as a copy."""
        x = self.scaling.apply(X)
        missing = np.isnan(x)
        x[missing] = 0
        return np.hstack([x, missing[:, self.marked]]) if len(self.marked) else x

"""Columns on the scale that the networks work in."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from causalshift.base.arrays import Floats, varying
from causalshift.base.disclosure import group_medians
from causalshift.base.errors import InputError
from causalshift.base.threads import blocks
from causalshift.data.column_statistics import column_statistics
from causalshift.data.matrix import Matrix
from causalshift.models.neural.network import Singles

_FEWEST_ROWS = 10


@dataclass(frozen=True)
class Scaling:
    """The centre and the scale of each column."""

    center: Annotated[Floats, "p"]
    scale: Annotated[Floats, "p"]  # 0 for a constant column, which the network then never sees

    @classmethod
    def of(cls, matrix: Matrix, *, robust: bool = False) -> "Scaling":
        """Measure each column's mean and standard deviation or, if `robust`, its median and mean distance from it."""
        if matrix.length < _FEWEST_ROWS:
            raise InputError(f"A network cannot be fitted to {matrix.length} sample(s). Use a linear method.")
        if robust:
            values = matrix.take()
            center = group_medians(values)
            scale = np.abs(values - center).mean(axis=0) * np.sqrt(np.pi / 2)  # a normal column's standard deviation
        else:
            statistics = column_statistics(matrix)
            center, scale = statistics.mean, statistics.deviation
        return cls(center, np.where(varying(scale**2, center), scale, 0))

    def apply(self, matrix: Matrix) -> Singles:
        """A copy of the rows in single precision, standardised as the first columns are."""
        center, scale = self.center[: matrix.width], self.scale[: matrix.width]
        result = np.empty((matrix.length, matrix.width), np.float32)
        for rows in blocks(0, matrix.length, matrix.block_rows):
            with np.errstate(over="ignore"):  # such a row is refused when it is predicted
                result[rows] = (matrix.take(rows) - center) / np.where(scale > 0, scale, np.inf)
        return result

"""Values that lie far outside a model's training data, as after a change of units."""

from collections import Counter
from typing import Any

import numpy as np

from causalshift.data.inputs import to_matrix
from causalshift.data.threads import blocks
from causalshift.linear.moments import Moments
from causalshift.linear.objective import pool, spread_of_means

FAR = 20  # standard deviations; by Chebyshev's inequality, at most one training row in FAR² lay so far out


class FarValues:
    """Counts, by numeric column, the far rows of batches that have clearly more than training can have had."""

    def __init__(self, moments: Moments) -> None:
        self._schema, weights = moments.columns.features, moments.masses / moments.masses.sum()
        mean, within = pool(moments, weights)
        reach = FAR * np.sqrt(np.diag(within + spread_of_means(moments, weights, mean))) + 1e-9 * np.abs(mean)
        self._mean, self._reach = mean[: self._schema.width], reach[: self._schema.width]
        self.counts: Counter[str] = Counter()

    def see(self, X: Any) -> None:
        design = to_matrix(X, "X", self._schema)[0]
        counts = np.zeros(design.width, int)
        for rows in blocks(0, design.length, design.block_rows):
            counts += (np.abs(design.take(rows) - self._mean) > self._reach).sum(axis=0)
        for (name, level), count in zip(self._schema.terms, counts.tolist(), strict=True):
            if level is None and count > 4 * design.length / FAR**2:
                self.counts[name] += count

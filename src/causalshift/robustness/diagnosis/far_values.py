"""Values that lie far outside a model's training data, as after a change of units."""

from collections import Counter
from typing import Any

import numpy as np

from causalshift.base.threads import blocks
from causalshift.core.inputs import to_matrix
from causalshift.core.schema import Schema
from causalshift.linear.profile import ShiftProfile

FAR = 20  # standard deviations; by Chebyshev's inequality, at most one training row in FAR² lay so far out


class FarValues:
    """Counts, by numeric column, the far rows of batches that have clearly more than training can have had."""

    def __init__(self, profile: ShiftProfile, features: Schema) -> None:
        self._schema = features
        self._mean = profile.mean[: features.width]
        self._reach = FAR * profile.spread[: features.width] + 1e-9 * np.abs(self._mean)
        self.counts: Counter[str] = Counter()

    def see(self, X: Any) -> None:
        """Count the far values of one batch."""
        design = to_matrix(X, "X", self._schema)[0]
        counts = np.zeros(design.width, int)
        for rows in blocks(0, design.length, design.block_rows):
            counts += (np.abs(design.take(rows) - self._mean) > self._reach).sum(axis=0)
        for (name, level), count in zip(self._schema.terms, counts.tolist(), strict=True):
            if level is None and count > 4 * design.length / FAR**2:
                self.counts[name] += count

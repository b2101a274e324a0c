"""Rows that are held back from training."""

from dataclasses import dataclass

import numpy as np

from causalshift.base.arrays import Floats, Integers, shares_by_code
from causalshift.data.sampling import sample_rows

_MOST_VALIDATION_ROWS = 2048  # they must fit in one block of steps


@dataclass(frozen=True)
class Validation:
    """The positions of the validation rows, and the weight of each in the mean loss."""

    rows: Integers
    weights: Floats  # summing to 1

    @classmethod
    def split(cls, count: int, weights: Floats | None, rng: np.random.Generator) -> tuple[Integers, "Validation"]:
        """Training rows, and a tenth of the rows (a fifth of a small table) to validate on."""
        order = rng.permutation(count)
        wanted = max(count // 10, min(count // 5, 500), 1)
        held = order[: min(wanted, _MOST_VALIDATION_ROWS)]
        shares = np.ones(len(held)) if weights is None else weights[held]
        return order[len(held) :], cls(held, shares / shares.sum())

    @classmethod
    def balanced(
        cls, rows: Integers, codes: Integers, weights: Floats | None, *, share: float, rng: np.random.Generator
    ) -> "Validation":
        """Hold back up to a `share` of each environment's `rows`, with environments counting equally."""
        own = codes[rows]
        counts = np.bincount(own)
        fewest = np.where(counts > 1, 1, 0)
        most = max(_MOST_VALIDATION_ROWS // int(np.count_nonzero(counts)), 1)
        quota = np.minimum(np.maximum(np.floor(counts * share), fewest), most)
        held = rows[sample_rows(own, quota / np.maximum(counts, 1), rng)][:_MOST_VALIDATION_ROWS]
        shares = shares_by_code(codes[held], None if weights is None else weights[held])
        return cls(held, shares / shares.sum())

    def excess(self, losses: Floats, others: Floats) -> tuple[float, float]:
        """How much higher the mean of `losses` is, and the standard error of that."""
        gaps = losses - others
        mean = float(self.weights @ gaps)
        return mean, float(np.linalg.norm(self.weights * (gaps - mean)))

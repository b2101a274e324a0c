"""Which rows go into each mini-batch, and with what importance."""

import numpy as np

from causalshift.base.arrays import Floats, Integers, totals
from causalshift.models.ipp.invariance import risk_weights
from causalshift.models.neural.network import Singles

_TRACKING = 2.0  # how far one block's gap in risk moves an environment's weight


class Batches:
    """Draws from `rows` in proportion to `weights`, which has an entry for every row of the data."""

    def __init__(self, rows: Integers, weights: Floats | None = None) -> None:
        self.rows = rows
        self._cumulative = None if weights is None else np.cumsum(weights[rows])

    def draw(self, rng: np.random.Generator, shape: tuple[int, int]) -> tuple[Integers, Singles]:
        """Draw rows (steps, batch size), with the importance of each one's loss."""
        if self._cumulative is None:
            picks = rng.integers(len(self.rows), size=shape)
        else:
            picks = np.searchsorted(self._cumulative, rng.random(shape) * self._cumulative[-1])
        return self.rows[picks], np.ones(shape, np.float32)

    def observe(self, rows: Integers, losses: np.ndarray) -> None:
        """Take note of a block's losses. Only batches that adapt do anything with them."""


class BalancedBatches(Batches):
    """Gives every environment an equal part of each batch, and weighs it by the objective's derivative.

    The variance of one batch's risks is mostly noise, and would overstate the penalty. The weights follow
    running risks instead, more slowly the larger λ is.
    """

    def __init__(self, rows: Integers, codes: Integers, weights: Floats | None, penalty: float = 0.0) -> None:
        self._codes, self._penalty = codes, penalty
        by_environment = rows[np.argsort(codes[rows], kind="stable")]
        super().__init__(by_environment, np.ones(len(codes)) if weights is None else weights)
        self._present, starts = np.unique(codes[self.rows], return_index=True)
        assert self._cumulative is not None
        self._edges = np.append(0, self._cumulative)[np.append(starts, len(rows))]
        self.importance = np.ones(int(codes.max()) + 1)

    def draw(self, rng: np.random.Generator, shape: tuple[int, int]) -> tuple[Integers, Singles]:
        """Draw rows (steps, batch size) from the environments in turn, each with its environment's importance."""
        assert self._cumulative is not None
        turn = np.resize(rng.permutation(len(self._present)), shape)
        points = self._edges[turn] + rng.random(shape) * np.diff(self._edges)[turn]
        rows = self.rows[np.minimum(np.searchsorted(self._cumulative, points, "right"), len(self.rows) - 1)]
        return rows, self.importance[self._codes[rows]].astype(np.float32)

    def observe(self, rows: Integers, losses: np.ndarray) -> None:
        """Move each environment's importance towards what this block's risks call for."""
        codes = self._codes[rows.ravel()]
        counts = totals(codes, None)
        seen = np.flatnonzero(counts)
        risks = totals(codes, losses.ravel())[seen] / counts[seen]
        pace = min(0.3, _TRACKING / (1 + 2 * self._penalty)) * min(1, np.sqrt(counts[seen].mean() / 100))
        self.importance[seen] += pace * (len(seen) * risk_weights(risks, self._penalty) - self.importance[seen])

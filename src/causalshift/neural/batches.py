"""Which rows go into each mini-batch, and with what importance."""

import numpy as np

from causalshift.data.arrays import Floats, Integers, totals
from causalshift.neural.network import Singles
from causalshift.probabilistic.invariance import risk_weights

_TRACKING = 2.0  # how far one block's gap in risk moves an environment's weight


class Batches:
    """Draws rows in proportion to their weights."""

    def __init__(self, rows: Integers, weights: Floats | None = None) -> None:
        self.rows = rows
        self._cumulative = None if weights is None else np.cumsum(weights[rows])

    def draw(self, rng: np.random.Generator, shape: tuple[int, int]) -> tuple[Integers, Singles]:
        """Rows, and the importance of each one's loss."""
        if self._cumulative is None:
            picks = rng.integers(len(self.rows), size=shape)
        else:
            picks = np.searchsorted(self._cumulative, rng.random(shape) * self._cumulative[-1])
        return self.rows[picks], np.ones(shape, np.float32)

    def observe(self, rows: Integers, losses: np.ndarray) -> None:
        """Hears the losses of each block, for the kinds of batches that adapt."""


class Balancing(Batches):
    """Gives every environment an equal part of each batch, and weighs it by the objective's derivative.

    The variance of one batch's risks is mostly noise, and would overstate the penalty. The weights follow
    running risks instead, more slowly the larger λ is.
    """

    def __init__(self, rows: Integers, codes: Integers, weights: Floats | None, penalty: float = 0.0) -> None:
        self._codes, self._penalty = codes, penalty
        super().__init__(
            rows[np.argsort(codes[rows], kind="stable")], np.ones(len(codes)) if weights is None else weights
        )
        self._present, starts = np.unique(codes[self.rows], return_index=True)
        assert self._cumulative is not None
        self._edges = np.append(0, self._cumulative)[np.append(starts, len(rows))]
        self.importance = np.ones(int(codes.max()) + 1)

    def draw(self, rng: np.random.Generator, shape: tuple[int, int]) -> tuple[Integers, Singles]:
        assert self._cumulative is not None
        turn = np.resize(rng.permutation(len(self._present)), shape)
        points = self._edges[turn] + rng.random(shape) * np.diff(self._edges)[turn]
        rows = self.rows[np.minimum(np.searchsorted(self._cumulative, points, "right"), len(self.rows) - 1)]
        return rows, self.importance[self._codes[rows]].astype(np.float32)

    def observe(self, rows: Integers, losses: np.ndarray) -> None:
        codes = self._codes[rows.ravel()]
        counts = totals(codes, None)
        seen = np.flatnonzero(counts)
        risks = totals(codes, losses.ravel())[seen] / counts[seen]
        pace = min(0.3, _TRACKING / (1 + 2 * self._penalty)) * min(1, np.sqrt(counts[seen].mean() / 100))
        self.importance[seen] += pace * (len(seen) * risk_weights(risks, self._penalty) - self.importance[seen])

"""Evaluating a forest exactly, with its splits as comparisons of small integers, many of which fit in one vector."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from causalshift.base.arrays import Floats, Integers
from causalshift.base.threads import blocks, map_ranges

_BLOCK_ROWS = 2048  # more spread the cost of reading a split; fewer stay in the processor's cache
_BLOCK_CELLS = 1_000_000  # bounds the memory of a block of a wide table
_VECTOR_BYTES = 64

Unsigned = NDArray[np.unsignedinteger]


@dataclass(frozen=True, eq=False)
class BinnedForest:
    """The S splits of a `Forest`, on the q predictors that they use.

    A predictor's edges are its distinct thresholds or, for a categorical one, its codes. A value's bin is the number of
    edges below it. So a bin decides every split as the value does, and a category's bin is its code. A gap's bin is the
    largest integer of the type, which is the narrowest unsigned one that holds all bins and nodes.

    Attributes
    ----------
    features : ndarray of shape (q,)
    edges, edge_starts : ndarrays, the second of shape (q + 1,)
        The increasing edges of one predictor after another.
    columns : ndarray of shape (S,)
        Each split's predictor, as a position in `features`.
    shifts, bounds : ndarrays of shape (S,)
        A number goes left if bin + shift < bound. A shift of 1 wraps a gap's bin round to 0, and so sends it left.
        A categorical split has the bound 0.
    set_starts : ndarray of shape (S + 1,)
        Where each split's words start in `category_sets`.
    left, right : ndarrays of shape (S,)
        Positions among the tree's nodes, which are its splits and then its leaves.
    sizes, category_sets
        As in the `Forest`.
    """

    features: Integers
    edges: Floats
    edge_starts: Integers
    columns: Integers
    shifts: Unsigned
    bounds: Unsigned
    set_starts: Integers
    left: Unsigned
    right: Unsigned
    sizes: Integers
    category_sets: NDArray[np.uint32]

    def sum_trees(self, values: Any, leaf_values: Floats, width: int, threads: int | None) -> Floats:
        """The sums (n, width) of the `leaf_values` (S + T,) that the rows of `values` (n, p) reach.

        Tree t adds to column t mod `width`. There are at most so many `threads`, or as many as are allowed.
        """
        result = np.zeros((values.shape[0], width))
        if not len(self.sizes):
            return result
        from causalshift.models.trees.kernels import add_trees, find_bins  # only a model with trees pays for Numba

        leaf_values = np.require(leaf_values, float, ["C", "W"])  # Numba would compile again for another kind of array
        splits = self.columns, self.shifts, self.bounds, self.set_starts, self.category_sets
        trees = self.sizes, *splits, self.left, self.right
        block_rows = min(_BLOCK_ROWS, _BLOCK_CELLS // (len(self.features) + width) + 1)

        def fill(start: int, stop: int) -> None:
            for block in blocks(start, stop, block_rows):
                used = values[block][:, self.features]
                columns = np.require((used.toarray() if sparse.issparse(used) else used).T, float, ["C", "W"])
                room = _whole_vectors(len(columns) + 1, columns.shape[1], self.left.dtype)
                nodes, bins, sums = room[0], room[1:], np.zeros((width, columns.shape[1]))
                find_bins(self.edges, self.edge_starts, columns, bins)
                add_trees(trees, bins, leaf_values, nodes, sums)
                result[block] = sums.T

        map_ranges(fill, len(result), len(self.sizes), threads or len(result))
        return result


def _whole_vectors(count: int, length: int, dtype: np.dtype) -> Unsigned:
    """So many rows of at least `length` zeros, padded and aligned so that no vector straddles two cache lines."""
    row_bytes = -(-length // _VECTOR_BYTES) * _VECTOR_BYTES * dtype.itemsize
    memory = np.zeros(count * row_bytes + _VECTOR_BYTES, np.uint8)
    start = -memory.ctypes.data % _VECTOR_BYTES
    return memory[start : start + count * row_bytes].view(dtype).reshape(count, -1)

"""The compiled loops that send a block of rows through trees. Importing this module imports Numba, which is slow.

The innermost loops run over rows and have no branch, so the compiler turns them into vector instructions, as in
Lucchese et al. (2016), "Exploiting CPU SIMD extensions to speed-up document scoring with tree ensembles".

Numba checks no index, and widens every integer to 64 bits. The casts to `narrow` undo the widening, so that a vector
holds more rows. An unsigned index spares the test for a negative one.
"""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np

from causalshift.base.arrays import Floats, Integers
from causalshift.models.trees.binned_splits import BinnedSplits


def _compiled(function: Callable[..., None]) -> Any:
    try:
        return numba.njit(function, nogil=True, cache=True)
    except RuntimeError:  # Numba can write to no folder, so each process compiles for itself
        return numba.njit(function, nogil=True)


@_compiled
def find_bins(splits: BinnedSplits, columns: Floats, bins: Integers) -> None:
    """Fill `bins` (q, n) with those of the values (q, n) in the columns that the splits use."""
    for j in range(len(columns)):
        column, found = columns[j], bins[j]
        edges = splits.edges[splits.edge_starts[j] : splits.edge_starts[j + 1]]
        found[:] = 0
        candidates = len(edges) + 1
        while candidates > 1:  # a binary search, with all rows in step
            half = candidates // 2
            for row in range(len(column)):
                found[row] += half * (edges[np.uintp(found[row] + half - 1)] < column[row])
            candidates -= half
        for row in range(len(column)):
            found[row] = -1 if np.isnan(column[row]) else found[row]


@_compiled
def add_trees(splits: BinnedSplits, bins: Integers, leaf_values: Floats, nodes: Integers, sums: Floats) -> None:
    """Add to row t mod s of `sums` (s, n) the values of the leaves in tree t of n rows with these `bins` (q, n).

    `nodes` (n,) is room for each row's place in the tree. All rows start at the root. Each split in turn moves the rows
    that stand at it to a child, which is a later split or a leaf. So after the last split every row is at its leaf.
    """
    narrow, rows, first = bins.dtype.type, len(nodes), 0
    for tree, size in enumerate(splits.sizes):
        for row in range(rows):
            nodes[row] = 0 if size else -1
        for split in range(first, first + size):
            here, j = narrow(split - first), np.uintp(splits.columns[split])
            left, right = splits.left[split], splits.right[split]
            for word in range(splits.set_starts[split + 1] - splits.set_starts[split]):
                bits = splits.category_sets[splits.set_starts[split] + word]
                for row in range(rows if bits else 0):
                    in_word = narrow(bins[j, row] >> 5) == narrow(word)
                    in_set = np.uint32(bits >> np.uint32(bins[j, row] & 31)) & 1 != 0
                    nodes[row] = left if (nodes[row] == here) & in_word & in_set else nodes[row]
            lowest, highest = splits.lowest[split], splits.highest[split]
            for row in range(rows):
                child = left if (lowest <= bins[j, row]) & (bins[j, row] <= highest) else right
                nodes[row] = child if nodes[row] == here else nodes[row]
        score, first_leaf = tree % len(sums), first + tree
        for row in range(rows):
            sums[score, row] += leaf_values[np.uintp(first_leaf - 1 - nodes[row])]
        first += size
